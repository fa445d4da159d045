// Kernels that read a cost for the simplex. Part of kernels.cpp.
#pragma once

#include "simd/level/common.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

template <class T>
void bound(const T* cost, Size count, CostBounds& bounds) {
  using Batch = xsimd::batch<T>;
  constexpr Size kStep = Batch::size;
  const Batch infinity(static_cast<T>(kInfinity));
  Batch lowest = infinity;
  Batch highest = -infinity;
  typename Batch::batch_bool_type forbidden(false);
  typename Batch::batch_bool_type valid(true);
  const auto cover = [&](Batch value) {
    const auto finite = value < infinity;
    lowest = xsimd::min(lowest, value);
    highest = xsimd::max(highest, xsimd::select(finite, value, -infinity));
    forbidden = forbidden | ~finite;
    valid = valid & (value > -infinity);
  };

  Size k = 0;
  for (; k + kStep <= count; k += kStep) cover(Batch::load_unaligned(cost + k));
  for (; k < count; ++k) cover(Batch(cost[k]));

  bounds.lowest = lesser(bounds.lowest, xsimd::reduce_min(lowest));
  bounds.highest = -lesser(-bounds.highest, -xsimd::reduce_max(highest));
  bounds.has_forbidden |= xsimd::any(forbidden);
  bounds.has_invalid |= !xsimd::all(valid);
}

void widen(const float* from, Index count, double* to) {
  for (Index k = 0; k < count; ++k) to[k] = from[k];
}

Index find(const Index* items, Index value) {
  using Indices = xsimd::batch<Index>;
  constexpr Index kStep = Indices::size;
  const Indices wanted(value);
  for (Index k = 0;; k += 2 * kStep) {
    const auto first = Indices::load_unaligned(items + k) == wanted;
    const auto second = Indices::load_unaligned(items + k + kStep) == wanted;
    if (xsimd::any(first | second)) {
      return k + __builtin_ctzll(first.mask() | (second.mask() << kStep));
    }
  }
}

RowMinima row_minima(const double* cost, const double* g, Index count, int rank, double bound) {
  constexpr int kParts = kLanes / kWidth;
  Doubles minima[kParts];
  for (Doubles& part : minima) part = Doubles(kInfinity);

  Index j = 0;
  for (; j + kLanes <= count; j += kLanes) {
    for (int r = 0; r < kParts; ++r) {
      minima[r] = xsimd::min(minima[r], difference(cost, g, j + r * kWidth));
    }
  }
  alignas(64) double lanes[kLanes];
  for (int r = 0; r < kParts; ++r) {
    if (j + kWidth <= count) {
      minima[r] = xsimd::min(minima[r], difference(cost, g, j));
      j += kWidth;
    }
    minima[r].store_aligned(lanes + r * kWidth);
  }
  double least = kInfinity;
  for (; j < count; ++j) {
    const double value = cost[j] - g[j];
    lanes[j % kLanes] = lesser(lanes[j % kLanes], value);
    least = lesser(least, value);
  }
  Doubles overall = minima[0];
  for (const Doubles& part : minima) overall = xsimd::min(overall, part);
  least = lesser(least, xsimd::reduce_min(overall));
  if (!(least < bound)) return {least, least};

  // The cutoff is the greatest lane minimum that fewer than `rank` others undercut.
  Doubles undercut[kParts];
  for (int r = 0; r < kParts; ++r) {
    minima[r] = Doubles::load_aligned(lanes + r * kWidth);
    undercut[r] = Doubles(0);
  }
  for (const double lane : lanes) {
    for (int r = 0; r < kParts; ++r) {
      undercut[r] = xsimd::select(Doubles(lane) < minima[r], undercut[r] + 1, undercut[r]);
    }
  }
  Doubles cutoff(least);
  for (int r = 0; r < kParts; ++r) {
    cutoff = xsimd::max(cutoff, xsimd::select(undercut[r] < Doubles(rank), minima[r], cutoff));
  }
  return {least, xsimd::reduce_max(cutoff)};
}

Index row_select(const double* cost, const double* g, Index count, double cutoff, Index* found,
                 double f, Index row, double* columns, const double* upcoming) {
  constexpr Index kChunk = 64;
  using Bits = xsimd::batch<std::uint64_t>;
  const Doubles tag = xsimd::bitwise_cast<double>(Bits(static_cast<std::uint64_t>(row)));
  const Doubles kept = xsimd::bitwise_cast<double>(Bits(~kTagMask));
  const auto tagged = [&](Doubles value) {
    return (xsimd::min(value - f, Doubles(kTaggedLimit)) & kept) | tag;
  };
  const Index whole = count - count % kWidth;
  Index size = 0;
  for (Index first = 0; first < whole; first += kChunk) {
    const Index last = first + kChunk < whole ? first + kChunk : whole;
    std::uint64_t selected = 0;
    for (Index j = first; j < last; j += kWidth) {
      __builtin_prefetch(upcoming + j, 0, 2);
      const Doubles value = difference(cost, g, j);
      selected |= (value <= Doubles(cutoff)).mask() << (j - first);
      xsimd::min(Doubles::load_unaligned(columns + j), tagged(value)).store_unaligned(columns + j);
    }
    for (; selected != 0; selected &= selected - 1)
      found[size++] = first + __builtin_ctzll(selected);
  }
  for (Index j = whole; j < count; ++j) {
    const double value = cost[j] - g[j];
    found[size] = j;
    size += static_cast<Index>(value <= cutoff);
    columns[j] = lesser(columns[j], tagged(Doubles(value)).get(0));
  }
  return size;
}

void lower_to(const double* cost, double f, Index count, double* least) {
  for (Index j = 0; j < count; ++j) least[j] = lesser(least[j], cost[j] - f);
}

[[gnu::always_inline]] inline Doubles mean_of(const Doubles* values, const double* weights,
                                              double ceiling) {
  Doubles sum(0);
  Doubles mass(0);
  for (int k = 0; k < kBlendRows; ++k) {
    const auto counted = values[k] <= Doubles(ceiling);
    sum = xsimd::select(counted, xsimd::fma(values[k], Doubles(weights[k]), sum), sum);
    mass = xsimd::select(counted, mass + weights[k], mass);
  }
  return sum / mass;
}

void blend(const double* const* rows, const double* weights, double ceiling, Index count,
           double* mean) {
  Index j = 0;
  for (; j + kWidth <= count; j += kWidth) {
    Doubles values[kBlendRows];
    for (int k = 0; k < kBlendRows; ++k) values[k] = Doubles::load_unaligned(rows[k] + j);
    mean_of(values, weights, ceiling).store_unaligned(mean + j);
  }
  for (; j < count; ++j) {
    Doubles values[kBlendRows];
    for (int k = 0; k < kBlendRows; ++k) values[k] = Doubles(rows[k][j]);
    mean[j] = mean_of(values, weights, ceiling).get(0);
  }
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
