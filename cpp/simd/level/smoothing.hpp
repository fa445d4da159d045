// Kernels of the simplex's first guess. Part of kernels.cpp.
#pragma once

#include "simd/level/common.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

template <int Rows>
void scale_some_rows(const float* kernel, Index pitch, const float* a, const float* v, float* u,
                     float* col_sums) {
  Floats sums[Rows];
  for (Floats& sum : sums) sum = Floats(1e-20F);
  for (Index j = 0; j < pitch; j += Floats::size) {
    const Floats scaling = Floats::load_unaligned(v + j);
    for (int r = 0; r < Rows; ++r)
      sums[r] = xsimd::fma(Floats::load_unaligned(kernel + r * pitch + j), scaling, sums[r]);
  }
  for (int r = 0; r < Rows; ++r) sums[r] = Floats(u[r] = a[r] / xsimd::reduce_add(sums[r]));
  for (Index j = 0; j < pitch; j += Floats::size) {
    Floats sum = Floats::load_unaligned(kernel + j) * sums[0];
    for (int r = 1; r < Rows; ++r)
      sum = xsimd::fma(Floats::load_unaligned(kernel + r * pitch + j), sums[r], sum);
    (sum + Floats::load_unaligned(col_sums + j)).store_unaligned(col_sums + j);
  }
}

void scale_rows(const float* kernel, Index rows, Index pitch, const float* a, const float* v,
                float* u, float* col_sums) {
  constexpr int kRows = 8;
  Size i = 0;
  for (; i + kRows <= rows; i += kRows)
    scale_some_rows<kRows>(kernel + i * pitch, pitch, a + i, v, u + i, col_sums);
  for (; i < rows; ++i) scale_some_rows<1>(kernel + i * pitch, pitch, a + i, v, u + i, col_sums);
}

Size sharpen(float* kernel, Index rows, Index pitch, const float* v, const float* w,
             float threshold) {
  // Keeps the squares, and their products with scalings, clear of the slow subnormal range.
  const Floats least(1e-10F);
  Floats count(0);
  for (float* row = kernel; row < kernel + Size{rows} * pitch; row += pitch) {
    const auto scaled = [&](Index j) {
      return Floats::load_unaligned(row + j) *
             (Floats::load_unaligned(v + j) * Floats::load_unaligned(w + j));
    };
    Floats greatest(1e-30F);
    for (Index j = 0; j < pitch; j += Floats::size) greatest = xsimd::max(greatest, scaled(j));
    const float inverse = 1 / xsimd::reduce_max(greatest);
    for (Index j = 0; j < pitch; j += Floats::size) {
      const Floats value = scaled(j) * inverse;
      const Floats square = xsimd::select(value < least, Floats(0), value * value);
      square.store_unaligned(row + j);
      count = xsimd::select(square > Floats(threshold), count + 1, count);
    }
  }
  return static_cast<Size>(xsimd::reduce_add(count));
}

void rescale(const float* target, const float* sums, float momentum, float limit, Size count,
             float* velocity, float* log_v, float* v) {
  for (Size k = 0; k < count; k += Floats::size) {
    const Size left = count - k;
    const Floats now = load(log_v + k, left);
    const Floats wanted = xsimd::log(load(target + k, left) / load(sums + k, left));
    const Floats step = momentum * load(velocity + k, left) + (wanted - now);
    const Floats next = xsimd::clip(now + step, Floats(-limit), Floats(limit));
    store(next - now, velocity + k, left);
    store(next, log_v + k, left);
    store(xsimd::exp(next), v + k, left);
  }
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
