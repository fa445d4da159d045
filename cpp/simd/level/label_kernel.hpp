// A kernel that many examples share, and its products with a vector in each lane of a register.
// Part of kernels.cpp.
#pragma once

#include "simd/level/label_masses.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

// Smaller numbers are flushed to zero.
template <class Real>
constexpr Real kSmallest = static_cast<Real>(sizeof(Real) == 4 ? 1e-37 : 1e-306);

// The kernel and the scalings are each raised by this many bits, to use the range above 1 too.
template <class Real>
constexpr Real kHeadroom = sizeof(Real) == 4 ? 40 : 330;

template <class Real>
[[gnu::always_inline]] inline xsimd::batch<Real> raised_exp(xsimd::batch<Real> exponent) {
  return exp2_or_zero(exponent * static_cast<Real>(1 / kLn2) + kHeadroom<Real>);
}

template <class Real>
Real lane_kernel(const Real* costs, Index j, Index labels, double lowest, double epsilon,
                 Real* kernel) {
  using Batch = xsimd::batch<Real>;
  const Size size = padded(labels);
  Real* const row = kernel + j / kLabelBlock * kLabelBlock * size + j % kLabelBlock * kLabelBlock;
  const Batch lanes = lane_numbers<Real>();
  Batch total(1);
  for (Size i = 0; i < size; i += Batch::size) {
    const Batch saving = static_cast<Real>(lowest) - Batch::load_unaligned(costs + i);
    const Batch entry = raised_exp(xsimd::min(saving, Batch(0)) * static_cast<Real>(1 / epsilon));
    entry.store_unaligned(row + i / kLabelBlock * kLabelBlock * kLabelBlock + i % kLabelBlock);
    total += xsimd::select(lanes + static_cast<Real>(i) < Batch(static_cast<Real>(labels)), entry,
                           Batch(0));
  }
  return static_cast<Real>(-__builtin_log(xsimd::reduce_add(total)));
}

// `out[i] = sum_j kernel[j, i] in[j]`, or `out[j] = sum_i kernel[j, i] in[i]` if `ToColumns`.
template <bool ToColumns, class Real>
void lane_product(const Real* kernel, Size size, const xsimd::batch<Real>* in,
                  xsimd::batch<Real>* out) {
  using Batch = xsimd::batch<Real>;
  constexpr int kSums = kRegisters / 2;
  constexpr Size kOutStep = ToColumns ? kLabelBlock : 1;
  constexpr Size kInStep = ToColumns ? 1 : kLabelBlock;
  const Size out_stride = ToColumns ? size : kLabelBlock;
  const Size in_stride = ToColumns ? kLabelBlock : size;
  for (Size first = 0; first < size; first += kSums) {
    const Size within = first % kLabelBlock;
    const Real* const band = kernel + (first - within) * out_stride + within * kOutStep;
    Batch sums[kSums];
    for (Batch& sum : sums) sum = Batch(0);
    for (Size block = 0; block < size; block += kLabelBlock) {
#pragma GCC unroll 1
      for (Size k = 0; k < kLabelBlock; ++k) {
        const Real* const entries = band + block * in_stride + k * kInStep;
#pragma GCC unroll 16
        for (int r = 0; r < kSums; ++r)
          sums[r] = xsimd::fma(Batch(entries[r * kOutStep]), in[block + k], sums[r]);
      }
    }
#pragma GCC unroll 16
    for (int r = 0; r < kSums; ++r) out[first + r] = sums[r];
  }
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
