// The threads that work on one problem: a block, or the whole grid.
#pragma once

#include <array>

#include "device.cuh"
#include "sinkhorn/problem.hpp"

namespace kantor::cuda {

inline constexpr int kWarp = 32;

// The most values that one reduction combines.
inline constexpr int kMostTerms = 16;

// Reductions take turns at two areas, so that one barrier each is enough.
inline constexpr int kSharedBytes = 2 * (kMostThreads / kWarp) * kMostTerms * sizeof(double);

constexpr Size reduction_doubles(int blocks) { return Size{2} * blocks * kMostTerms; }

KANTOR_DEVICE int lane() { return thread_index() % kWarp; }

// Element i of every loop goes to the same thread, so loops need no barrier between them.
// Reductions combine in a fixed order, and give every thread the same bits.
class Group {
 public:
  // A grid needs `reduction_doubles` of global scratch space.
  KANTOR_DEVICE Group(bool is_grid, double* scratch) : is_grid_(is_grid), scratch_(scratch) {}

  KANTOR_DEVICE int rank() const {
    return thread_index() + (is_grid_ ? block_index() * block_size() : 0);
  }
  KANTOR_DEVICE int size() const { return block_size() * (is_grid_ ? block_count() : 1); }

  KANTOR_DEVICE void sync() const {
    if (is_grid_) {
      sync_grid();
    } else {
      sync_block();
    }
  }

  template <class Body>
  KANTOR_DEVICE void each(Index count, Body body) const {
    KANTOR_NO_UNROLL
    for (Index i = rank(); i < count; i += size()) body(i);
  }

  template <int K, class Body>
  KANTOR_DEVICE std::array<double, K> sums(Index count, Body body) {
    static_assert(K <= kMostTerms);
    std::array<double, K> terms{};
    each(count, [&](Index i) { body(i, terms.data()); });
    // The copy lets the loop above keep its sums in registers.
    std::array<double, K> totals = terms;
    reduce(totals.data(), K, false);
    return totals;
  }

  template <class Value>
  KANTOR_DEVICE double maximum(Index count, Value value) {
    double greatest = -kInfinity;
    each(count, [&](Index i) { greatest = sinkhorn::greater(greatest, value(i)); });
    reduce(&greatest, 1, true);
    return greatest;
  }

 private:
  KANTOR_DEVICE static double combine(double first, double second, bool is_maximum) {
    return is_maximum ? std::fmax(first, second) : first + second;
  }

  KANTOR_DEVICE static double across_warp(double value, bool is_maximum) {
    for (int mask = kWarp / 2; mask > 0; mask /= 2)
      value = combine(value, shuffle_xor(value, mask), is_maximum);
    return value;
  }

  KANTOR_OUTLINED void reduce(double* values, int count, bool is_maximum) {
    turn_ = 1 - turn_;
    const int warps = block_size() / kWarp;
    double* const by_warp = shared_memory() + turn_ * warps * kMostTerms;
    KANTOR_NO_UNROLL
    for (int k = 0; k < count; ++k) {
      const double value = across_warp(values[k], is_maximum);
      if (lane() == 0) by_warp[k * warps + thread_index() / kWarp] = value;
    }
    sync_block();
    const auto across_block = [&](int k) {
      double value = by_warp[k * warps];
      for (int warp = 1; warp < warps; ++warp)
        value = combine(value, by_warp[k * warps + warp], is_maximum);
      return value;
    };
    if (!is_grid_) {
      KANTOR_NO_UNROLL
      for (int k = 0; k < count; ++k) values[k] = across_block(k);
      return;
    }

    const int blocks = block_count();
    double* const by_block = scratch_ + turn_ * blocks * kMostTerms;
    if (thread_index() < count)
      by_block[thread_index() * blocks + block_index()] = across_block(thread_index());
    sync_grid();
    KANTOR_NO_UNROLL
    for (int k = 0; k < count; ++k) {
      double value = is_maximum ? -kInfinity : 0;
      for (int block = lane(); block < blocks; block += kWarp)
        value = combine(value, by_block[k * blocks + block], is_maximum);
      values[k] = across_warp(value, is_maximum);
    }
  }

  bool is_grid_;
  double* scratch_;
  int turn_ = 0;
};

}  // namespace kantor::cuda
