// What the kernels of one instruction set share. Part of kernels.cpp.
#pragma once

#include <xsimd/xsimd.hpp>

#include "simd/kernels.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

using Doubles = xsimd::batch<double>;
using Floats = xsimd::batch<float>;
constexpr int kWidth = Doubles::size;

#if XSIMD_WITH_AVX512F || XSIMD_WITH_NEON64
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

double lesser(double first, double second) { return second < first ? second : first; }

Doubles difference(const double* cost, const double* g, Index j) {
  return Doubles::load_unaligned(cost + j) - Doubles::load_unaligned(g + j);
}

// A last, partial register is padded with ones, so all elements round alike. Without masks it goes
// through a copy, and waits for that to be written.
template <class Real>
[[gnu::always_inline]] inline xsimd::batch<Real> load(const Real* from, Size left) {
  using Batch = xsimd::batch<Real>;
  if (left >= Size{Batch::size}) return Batch::load_unaligned(from);
#if XSIMD_WITH_AVX512F
  const auto mask = static_cast<__mmask16>(left > 0 ? (1U << left) - 1 : 0);
  if constexpr (sizeof(Real) == sizeof(float)) {
    return _mm512_mask_loadu_ps(Batch(1), mask, from);
  } else {
    return _mm512_mask_loadu_pd(Batch(1), static_cast<__mmask8>(mask), from);
  }
#else
  alignas(64) Real copy[Batch::size];
  for (Size k = 0; k < Size{Batch::size}; ++k) copy[k] = k < left ? from[k] : 1;
  return Batch::load_aligned(copy);
#endif
}

template <class Real>
[[gnu::always_inline]] inline void store(xsimd::batch<Real> value, Real* to, Size left) {
  if (left >= Size{value.size}) {
    value.store_unaligned(to);
    return;
  }
  alignas(64) Real copy[value.size];
  value.store_aligned(copy);
  for (Size k = 0; k < left; ++k) to[k] = copy[k];
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
