// The relaxed loss, from potentials that are right up to a constant.
#pragma once

#include "labels/examples.hpp"

namespace kantor::labels {

// The constant to add to the target's potentials, so that the labels send as much as the columns
// demand; and that mass, which is NaN if underflow or overflow could have distorted it.
struct Balance {
  double shift = 0;
  double mass = 1;
};

// Takes the two totals as they are before the shift.
inline Balance balance_totals(double sent, double demanded, double penalty_a, double penalty_b) {
  constexpr double kMostMass = 1e20;
  const double shift = std::log(demanded / sent) / (1 / penalty_a + 1 / penalty_b);
  const bool is_in_range = sent > 1 / kMostMass && sent < kMostMass;
  return {shift, is_in_range ? sent * std::exp(shift / penalty_a) : kUnsolved};
}

// The dual: what each side withholds, at its penalty, less epsilon times the plan's mass. The
// potentials in `prediction.f`, with which the labels would send all they have, become the
// gradient.
template <class Real>
double relaxed_loss(Prediction<Real>& prediction, std::span<const double> demands,
                    std::span<const double> g, Balance balance, const Smoothing& smoothing) {
  const auto [epsilon, tolerance, relax_a, relax_b] = smoothing;
  // Near the end of the range, the exponentials of the kernels level off.
  if (!(balance.mass < std::numeric_limits<Real>::max() / 1024)) return kUnsolved;
  double loss = kernels<Real>().withhold(
      prediction.link, prediction.masses.data(), prediction.log_masses.data(), prediction.size,
      balance.shift - epsilon, relax_a + epsilon, relax_a, prediction.f.data());
  for (Size j = 0; j < std::ssize(demands); ++j) {
    const double price = g[j] + balance.shift;
    loss += demands[j] * (relax_b < kInfinity ? -relax_b * std::expm1(-price / relax_b) : price);
  }
  return loss - epsilon * balance.mass;
}

}  // namespace kantor::labels
