// W1 between two distributions over labels in a row. Part of kernels.cpp.
#pragma once

#include "simd/level/label_masses.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

template <std::size_t Shift>
struct EarlierLane {
  static constexpr std::uint64_t get(std::size_t lane, std::size_t /*lanes*/) {
    return lane < Shift ? 0 : lane - Shift;
  }
};

struct LastLane {
  static constexpr std::uint64_t get(std::size_t /*lane*/, std::size_t lanes) { return lanes - 1; }
};

template <class Choice>
[[gnu::always_inline]] inline Doubles from_lanes(Doubles values) {
  return xsimd::swizzle(values,
                        xsimd::make_batch_constant<std::uint64_t, Choice, Doubles::arch_type>());
}

template <std::size_t Shift = 1>
[[gnu::always_inline]] inline Doubles sums_within(Doubles values) {
  if constexpr (Shift < Doubles::size) {
    const auto has_earlier = lane_numbers<double>() >= Doubles(Shift);
    return sums_within<2 * Shift>(
        values + xsimd::select(has_earlier, from_lanes<EarlierLane<Shift>>(values), Doubles(0)));
  } else {
    return values;
  }
}

// Returns the sum up to each lane, with all that came before, and adds the whole to `before`.
[[gnu::always_inline]] inline Doubles running_sums(Doubles values, Doubles& before) {
  const Doubles within = sums_within(values);
  const Doubles sums = before + within;
  before += from_lanes<LastLane>(within);
  return sums;
}

template <class Real>
[[gnu::always_inline]] inline Doubles widened(const Real* values) {
#if XSIMD_WITH_AVX512F
  // xsimd converts through memory, in two halves that the processor cannot forward to one load.
  if constexpr (sizeof(Real) == 4) return _mm512_maskz_cvtps_pd(0xff, _mm256_loadu_ps(values));
#endif
  return Doubles::load_unaligned(values);
}

// Each gap is crossed by the surplus on its left, and the potential falls or rises by its length.
// The sums are in doubles: a small loss is what is left of masses that nearly cancel.
template <class Real>
double cumulate(Index labels, const Real* masses, const double* gaps, double scale, double* demands,
                Real* gradient) {
  const Size size = padded(labels);
  Doubles supplied(0), demanded(0), least(0);
  for (Size i = 0; i < size; i += kWidth) {
    supplied += widened(masses + i);
    demanded += Doubles::load_unaligned(demands + i);
    least = xsimd::min(least, Doubles::load_unaligned(demands + i));
  }
  const double total = xsimd::reduce_add(supplied);
  const double unit = total / xsimd::reduce_add(demanded);
  if (!__builtin_isnormal(unit) || xsimd::reduce_min(least) < 0) return __builtin_nan("");

  // Two short loops overlap their turns better than one long one.
  double* const f = demands;
  Doubles surplus(0), fallen(0), loss(0), means(0);
  for (Size i = 0; i < size; i += kWidth) {
    const Doubles excess = widened(masses + i) - unit * Doubles::load_unaligned(demands + i);
    const Doubles flow = running_sums(excess, surplus);
    const Doubles fall = xsimd::copysign(Doubles::load_unaligned(gaps + i), flow);
    loss = xsimd::fma(flow, fall, loss);
    fall.store_unaligned(f + i);
  }
  for (Size i = 0; i < size; i += kWidth) {
    const Doubles fall = Doubles::load_unaligned(f + i);
    const Doubles level = fall - running_sums(fall, fallen);
    means = xsimd::fma(widened(masses + i), level, means);
    level.store_unaligned(f + i);
  }
  const double mean = xsimd::reduce_add(means) / total;
  for (Size i = 0; i < labels; ++i)
    gradient[i] = masses[i] * static_cast<Real>((f[i] - mean) * scale);
  return xsimd::reduce_add(loss);
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
