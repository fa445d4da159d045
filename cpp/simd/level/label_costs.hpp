// Costs between label embeddings. Part of kernels.cpp.
#pragma once

#include "simd/level/gibbs.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

template <class Real>
[[gnu::always_inline]] inline xsimd::batch<Real> raised(const EmbeddingMetric& metric,
                                                        xsimd::batch<Real> sum) {
  using Batch = xsimd::batch<Real>;
  const auto unit = static_cast<Real>(metric.unit);
  if (metric.power == 2 && !metric.cityblock) return sum * unit * unit;
  const Batch distance = (metric.cityblock ? sum : xsimd::sqrt(sum)) * unit;
  if (metric.power == 1) return distance;
  const Batch power = xsimd::log(distance) * static_cast<Real>(metric.power / kLn2);
  return xsimd::select(distance > Batch(0), exp2_or_zero(power), Batch(0));
}

// Sums differences, not products, so that near labels keep their digits.
template <class Real, int Points, bool IsCityblock>
void embedding_block(const EmbeddingMetric& metric, const Real* tile, const Real* points, Real* out,
                     Size pitch) {
  using Batch = xsimd::batch<Real>;
  for (Size first = 0; first < kLabelTile; first += 2 * Batch::size) {
    Batch sums[Points][2];
    for (auto& pair : sums) pair[0] = pair[1] = Batch(0);
    for (Size dim = 0; dim < metric.dims; ++dim) {
#pragma GCC unroll 8
      for (int r = 0; r < Points; ++r) {
        for (int half = 0; half < 2; ++half) {
          const Batch gap =
              Batch::load_unaligned(tile + dim * kLabelTile + first + half * Batch::size) -
              points[r * metric.dims + dim];
          Batch& sum = sums[r][half];
          sum = IsCityblock ? sum + xsimd::abs(gap) : xsimd::fma(gap, gap, sum);
        }
      }
    }
#pragma GCC unroll 8
    for (int r = 0; r < Points; ++r) {
      for (int half = 0; half < 2; ++half)
        sums[r][half].store_unaligned(out + r * pitch + first + half * Batch::size);
    }
  }
  for (int r = 0; r < Points; ++r) {
    for (Real* sums = out + r * pitch; sums < out + r * pitch + kLabelTile; sums += Batch::size)
      raised(metric, Batch::load_unaligned(sums)).store_unaligned(sums);
  }
}

template <class Real>
void embedding_costs(const EmbeddingMetric& metric, const Real* tile, const Real* points,
                     Size count, Real* out, Size pitch) {
  constexpr int kPoints = kRegisters / 4;
  const auto several = metric.cityblock ? embedding_block<Real, kPoints, true>
                                        : embedding_block<Real, kPoints, false>;
  const auto one =
      metric.cityblock ? embedding_block<Real, 1, true> : embedding_block<Real, 1, false>;
  Size r = 0;
  for (; r + kPoints <= count; r += kPoints)
    several(metric, tile, points + r * metric.dims, out + r * pitch, pitch);
  for (; r < count; ++r) one(metric, tile, points + r * metric.dims, out + r * pitch, pitch);
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
