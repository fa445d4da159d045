// The part of an engine that is the same for every cost on the CPU.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/team.hpp"
#include "simd/kernels.hpp"
#include "sinkhorn/problem.hpp"

namespace kantor::sinkhorn {

// Memory, loops and progress. The interface is described in problem.hpp.
class HostEngine {
 public:
  HostEngine(Index rows, Index cols, std::function<bool()> is_feasible, Team& team)
      : team_(team), rows_(rows), cols_(cols), is_feasible_(std::move(is_feasible)) {}

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }

  double* allocate(Size count) {
    if (std::ssize(free_) < count) {
      const Size size = std::max(count, 6 * Size{rows()} + 48 * Size{cols()});
      free_ = {blocks_.emplace_back(new double[size]).get(), static_cast<std::size_t>(size)};
    }
    return std::exchange(free_, free_.subspan(count)).data();
  }

  template <class Body>
  void each(Index count, Body body) const {
    for (Index i = 0; i < count; ++i) body(i);
  }

  // Inlined, or summed in the result, the terms would be kept in memory.
  template <int K, class Body>
  [[gnu::noinline]] std::array<double, K> sums(Index count, Body body) const {
    double terms[K] = {};
    for (Index i = 0; i < count; ++i) body(i, terms);
    return std::to_array(terms);
  }

  template <class Value>
  [[gnu::noinline]] double maximum(Index count, Value value) const {
    double result = -kInfinity;
    for (Index i = 0; i < count; ++i) result = greater(result, value(i));
    return result;
  }

  static void exp(double* values, Index count) { simd::kernels().f64.exponentiate(values, count); }
  void set_epsilon(double epsilon) { epsilon_ = epsilon; }
  bool is_feasible() const { return is_feasible_(); }

  bool count_step() const {
    team_.watch().count_steps(1);
    team_.watch().poll();
    return true;
  }

 protected:
  Team& team_;
  double epsilon_ = 0;

 private:
  Index rows_;
  Index cols_;
  std::function<bool()> is_feasible_;
  std::vector<std::unique_ptr<double[]>> blocks_;
  std::span<double> free_;
};

}  // namespace kantor::sinkhorn
