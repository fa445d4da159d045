// From logits to masses, and back for a gradient. Part of kernels.cpp.
#pragma once

#include "simd/level/gibbs.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

// Sums run in the working precision over this many labels, and in doubles beyond.
constexpr Size kLabelRun = 1024;

// A logit this far below the greatest has no mass. It is finite, so its product with zero is zero.
constexpr double kLeastLogit = -1e20;

// The exponential of a greater logit is left to the general solver.
constexpr double kMostLogit = 50;

template <class Real>
[[gnu::always_inline]] inline xsimd::batch<Real> exp_or_zero(xsimd::batch<Real> exponent) {
  return exp2_or_zero(exponent * static_cast<Real>(1 / kLn2));
}

template <class Real>
[[gnu::always_inline]] inline xsimd::batch<Real> lane_numbers() {
  using Batch = xsimd::batch<Real>;
  alignas(64) Real numbers[Batch::size];
  for (Size k = 0; k < Size{Batch::size}; ++k) numbers[k] = static_cast<Real>(k);
  return Batch::load_aligned(numbers);
}

constexpr Size run_end(Size first, Size size) {
  return first + kLabelRun < size ? first + kLabelRun : size;
}

template <class Real, class Term>
[[gnu::always_inline]] inline double sum_over(Size size, Term term) {
  using Batch = xsimd::batch<Real>;
  double total = 0;
  for (Size first = 0; first < size; first += kLabelRun) {
    Batch sum(0);
    for (Size i = first; i < run_end(first, size); i += Batch::size) sum += term(i);
    total += xsimd::reduce_add(sum);
  }
  return total;
}

template <class Real>
void softmax(Real top, Size size, Real* masses, Real* log_masses) {
  using Batch = xsimd::batch<Real>;
  const double total = sum_over<Real>(size, [&](Size i) {
    const Batch logit = xsimd::max(Batch::load_unaligned(log_masses + i) - top, Batch(kLeastLogit));
    const Batch mass = exp_or_zero(logit);
    logit.store_unaligned(log_masses + i);
    mass.store_unaligned(masses + i);
    return mass;
  });
  const auto share = static_cast<Real>(1 / total);
  const auto log_total = static_cast<Real>(__builtin_log(total));
  for (Size i = 0; i < size; i += Batch::size) {
    (Batch::load_unaligned(masses + i) * share).store_unaligned(masses + i);
    (Batch::load_unaligned(log_masses + i) - log_total).store_unaligned(log_masses + i);
  }
}

template <class Real>
bool activate(Link link, const Real* logits, Index count, Real* masses, Real* log_masses) {
  using Batch = xsimd::batch<Real>;
  constexpr Real kEndless = static_cast<Real>(kInfinity);
  const Size size = padded(count);
  for (Size i = size - 16; i < size; ++i) log_masses[i] = -kEndless;
  __builtin_memcpy(log_masses, logits, count * sizeof(Real));

  Batch highest(-kEndless);
  typename Batch::batch_bool_type is_valid(true);
  for (Size i = 0; i < size; i += Batch::size) {
    const Batch logit = Batch::load_unaligned(log_masses + i);
    highest = xsimd::max(highest, logit);
    is_valid = is_valid & (logit < Batch(kEndless));
  }
  const Real top = xsimd::reduce_max(highest);
  if (!xsimd::all(is_valid) || top == -kEndless) return false;

  if (link == Link::softmax) {
    softmax(top, size, masses, log_masses);
    return true;
  }
  for (Size i = 0; i < size; i += Batch::size) {
    Batch logit = xsimd::max(Batch::load_unaligned(log_masses + i), Batch(kLeastLogit));
    if (link == Link::sigmoid)
      logit = xsimd::min(logit, Batch(0)) - xsimd::log1p(exp_or_zero(-xsimd::abs(logit)));
    logit.store_unaligned(log_masses + i);
    exp_or_zero(logit).store_unaligned(masses + i);
  }
  return link == Link::sigmoid || top < kMostLogit;
}

template <class Real>
double pull_back(const Real* masses, Real* f, Size size) {
  using Batch = xsimd::batch<Real>;
  const double mean = sum_over<Real>(size, [&](Size i) {
    return Batch::load_unaligned(masses + i) * Batch::load_unaligned(f + i);
  });
  // The rounding of the mean would be all of the gradient at a label with nearly all the mass.
  const auto centred = [&](Size i) {
    return Batch::load_unaligned(f + i) - static_cast<Real>(mean);
  };
  const auto rest = static_cast<Real>(
      sum_over<Real>(size, [&](Size i) { return Batch::load_unaligned(masses + i) * centred(i); }));
  for (Size i = 0; i < size; i += Batch::size)
    (Batch::load_unaligned(masses + i) * (centred(i) - rest)).store_unaligned(f + i);
  return mean;
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
