// What the totals of the two sides mean for a problem. It is constexpr so that kernels can use it.
#pragma once

#include "core/types.hpp"

namespace kantor {

struct WeightOptions {
  // Move only this much. Negative to move everything.
  double mass = -1;

  // Scale each side to total 1.
  bool normalise = false;

  // The totals need not agree: the marginals are penalties.
  bool is_relaxed = false;

  // Totals that differ by no more than this, relatively, are taken to be equal.
  double total_tolerance = 0;

  // The relative error of one weight.
  double rounding = 0;
};

struct Totals {
  Status status = Status::ok;

  // Where they agree up to rounding they are made equal, and the columns are to be rescaled.
  double a = 0;
  double b = 0;

  // How much is to move; less than a side's total only in partial transport. Negative if the
  // marginals are relaxed.
  double moved = -1;

  // The relative error of the weights, counting any difference between their totals.
  double rounding = 0;

  // Masses are to be divided by this in the end. Dividing first would disturb exact ties.
  double divisor = 1;

  constexpr bool is_partial() const { return moved >= 0 && (moved < a || moved < b); }
};

constexpr Totals reconcile(double a, double b, const WeightOptions& options) {
  // Beyond this a mismatch of totals says no more about the error of single weights.
  const auto bounded = [](double rounding) {
    return rounding < 16 * kEpsilon ? 16 * kEpsilon : rounding < 1e-5 ? rounding : 1e-5;
  };
  Totals totals{.a = a, .b = b, .rounding = bounded(options.rounding)};
  const double lesser = a < b ? a : b;
  const double greater = a < b ? b : a;
  if (!(a > 0 && b > 0 && greater < kInfinity)) {
    totals.status = Status::invalid_weights;
  } else if (options.normalise) {
    totals.moved = totals.divisor = totals.b = a;
  } else if (options.mass >= 0) {
    // A side whose total is within rounding of the mass moves whole.
    if (options.mass > lesser * (1 + options.total_tolerance)) totals.status = Status::excess_mass;
    totals.moved = options.mass < lesser * (1 - totals.rounding) ? options.mass : lesser;
    if (totals.moved >= a * (1 - totals.rounding)) totals.a = totals.moved;
    if (totals.moved >= b * (1 - totals.rounding)) totals.b = totals.moved;
  } else if (!options.is_relaxed) {
    const double mismatch = (greater - lesser) / greater;
    if (mismatch > options.total_tolerance) totals.status = Status::unequal_totals;
    totals.rounding = bounded(totals.rounding + mismatch);
    totals.moved = totals.b = a;
  }
  return totals;
}

}  // namespace kantor
