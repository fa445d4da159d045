// Targets of one class, which leave one plan. Part of kernels.cpp.
#pragma once

#include "simd/level/label_masses.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

// The same steps as `softmax` and `pull_back`, with an example in each lane.
template <class Real>
void forced_block(Size labels, Size count, double epsilon, double scale, Real* costs, Real* values,
                  Real* losses) {
  using Batch = xsimd::batch<Real>;
  constexpr Size kStep = kClassBlock / Batch::size;
  const Batch zero(0), endless(static_cast<Real>(kInfinity));
  const Size end = labels * kStep;
  for (Size lane = 0; lane < count; lane += Batch::size) {
    auto* const f = reinterpret_cast<Batch*>(costs + lane);
    auto* const value = reinterpret_cast<Batch*>(values + lane);
    Batch top = -endless;
    typename Batch::batch_bool_type is_valid(true);
    for (Size i = 0; i < end; i += kStep) {
      top = xsimd::max(top, value[i]);
      is_valid = is_valid & (value[i] < endless);
    }

    // Light masses are summed apart, so that they are not rounded against the greatest.
    Batch heavy(0), light(0), mean(0);
    for (Size i = 0; i < end; i += kStep) {
      const Batch logit = xsimd::max(value[i] - top, Batch(kLeastLogit));
      value[i] = exp_or_zero(logit);
      heavy += xsimd::select(logit < zero, zero, value[i]);
      light += xsimd::select(logit < zero, value[i], zero);
      f[i] = xsimd::fma(logit, Batch(static_cast<Real>(epsilon)), f[i]);
      mean = xsimd::fma(value[i], f[i], mean);
    }
    const Batch share = 1 / (heavy + light);
    mean *= share;

    Batch rest(0);
    for (Size i = 0; i < end; i += kStep) rest = xsimd::fma(value[i], f[i] - mean, rest);
    rest *= share;
    const Batch weight = share * static_cast<Real>(scale);
    for (Size i = 0; i < end; i += kStep) value[i] *= weight * (f[i] - mean - rest);

    Batch loss = mean + rest;
    if (epsilon > 0) loss -= static_cast<Real>(epsilon) * xsimd::log1p(heavy - 1 + light);
    xsimd::select(is_valid & (top > -endless), loss, Batch(static_cast<Real>(__builtin_nan(""))))
        .store_aligned(losses + lane);
  }
}

// The same again, fused, along the caller's row. Its last register overlaps the one before.
template <class Real>
double forced_row(Size labels, double epsilon, double scale, const Real* costs, const Real* logits,
                  Real* work, Real* gradient) {
  using Batch = xsimd::batch<Real>;
  constexpr Size kLanes = Batch::size;
  const Size last = labels - kLanes;
  const Size whole = (labels - 1) / kLanes;
  auto* const masses = reinterpret_cast<Batch*>(work);
  auto* const f = masses + whole + 1;

  Batch highest = Batch::load_unaligned(logits + last);
  typename Batch::batch_bool_type is_valid = highest < Batch(static_cast<Real>(kInfinity));
  for (Size k = 0; k < whole; ++k) {
    const Batch logit = Batch::load_unaligned(logits + k * kLanes);
    highest = xsimd::max(highest, logit);
    is_valid = is_valid & (logit < Batch(static_cast<Real>(kInfinity)));
  }
  const Real top = xsimd::reduce_max(highest);
  if (!xsimd::all(is_valid) || top == -kInfinity) return __builtin_nan("");

  Batch totals(0), means(0);
  const auto weigh = [&](Size k, Size i, Batch counted) {
    const Batch logit = xsimd::max(Batch::load_unaligned(logits + i) - top, Batch(kLeastLogit));
    totals += masses[k] = exp_or_zero(logit) * counted;
    f[k] = xsimd::fma(logit, Batch(static_cast<Real>(epsilon)), Batch::load_unaligned(costs + i));
    means = xsimd::fma(masses[k], f[k], means);
  };
  for (Size k = 0; k < whole; ++k) weigh(k, k * kLanes, Batch(1));
  const Batch repeated(static_cast<Real>(whole * kLanes - last));
  weigh(whole, last, xsimd::select(lane_numbers<Real>() < repeated, Batch(0), Batch(1)));
  const Real total = xsimd::reduce_add(totals);
  const Real share = 1 / total;
  const Real mean = xsimd::reduce_add(means) * share;

  Batch rests(0);
  for (Size k = 0; k <= whole; ++k) rests = xsimd::fma(masses[k], f[k] - mean, rests);
  const Real rest = xsimd::reduce_add(rests) * share;
  const Real weight = share * static_cast<Real>(scale);
  const auto slopes = [&](Size k) { return masses[k] * weight * (f[k] - mean - rest); };
  slopes(whole).store_unaligned(gradient + last);
  for (Size k = 0; k < whole; ++k) slopes(k).store_unaligned(gradient + k * kLanes);
  return double{mean} + rest - (epsilon > 0 ? epsilon * __builtin_log(total) : 0);
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
