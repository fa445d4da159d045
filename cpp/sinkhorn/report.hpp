// From the iteration's units to the caller's.
#pragma once

#include <cmath>

#include "sinkhorn/dual.hpp"

namespace kantor::sinkhorn {

// The derivative of the objective in one weight, in units of epsilon and less the part that comes
// through T. `potential` is the node's, measured from the cap in partial transport.
KANTOR_SHARED inline double weight_slope(double potential, double log_ratio, double softness) {
  const double earned = softness > 0 ? -std::expm1(log_ratio) / softness : potential;
  return log_ratio == 0 ? earned - 1 : earned - std::exp(log_ratio);
}

// Writes the results. The dual has just been measured, without offsets, and got `score`.
template <class Engine>
KANTOR_OUTLINED void report(Dual<Engine>& dual, const Score& score, std::int64_t iterations,
                            const Results& results) {
  Engine& engine = dual.engine;
  const Marginals& marginals = dual.marginals;
  const RowLaw& law = dual.law;
  const double epsilon = dual.epsilon;
  const double unit = marginals.unit;
  const double scale = std::exp(dual.log_scale);
  dual.set_row_scalings();

  const auto row_potential = [&](Index i) {
    if (dual.lse[i] > kLogOfNothing / 2) return law.log_ratio(dual.lse[i]) - dual.lse[i];
    return law.softness > 0 ? kLogOfVanishing / law.softness : 0;
  };
  const auto by_rows = engine.template sums<3>(dual.rows, [&](Index i, double* terms) {
    const double mass = dual.row_mass(i);
    results.row_sums[i] = unit * mass;
    terms[0] += mass;
    terms[1] += mass > 0 ? mass * dual.row_means[i] : 0;
    terms[2] += mass > 0 ? mass * row_potential(i) : 0;
  });

  // The constant that moves from g to f. A relaxed problem has none to spare.
  const double cap = dual.is_partial() ? dual.highest_potential() : 0;
  double shift = cap / 2;
  if (!dual.is_partial() && !dual.is_relaxed()) {
    const auto by_cols = engine.template sums<1>(
        dual.cols, [&](Index j, double* terms) { terms[0] += marginals.b[j] * dual.y[j]; });
    shift = (by_cols[0] - by_rows[2]) / 2;
  }

  const double gauge = dual.is_partial() ? 0 : shift;
  const double through_unit = (by_rows[0] + 1) / 2;
  const double log_unit = std::log(unit);
  const double row_softness = epsilon / dual.settings.relax_a;
  engine.each(dual.rows, [&](Index i) {
    results.f[i] = epsilon * (row_potential(i) + shift);
    results.k[i] = dual.k[i] + log_unit;
    results.row_gradient[i] = epsilon * (weight_slope(row_potential(i) + gauge,
                                                      law.log_ratio(dual.lse[i]), row_softness) +
                                         through_unit / marginals.total_a);
  });
  engine.each(dual.cols, [&](Index j) {
    const double log_ratio =
        dual.is_partial() ? lesser(dual.y[j] + dual.col_lse[j], 0) : dual.relaxed_log_ratio(j);
    const double potential = dual.col_softness > 0 ? -log_ratio / dual.col_softness : dual.y[j];
    results.g[j] = epsilon * (potential - shift);
    results.h[j] = dual.h[j];
    results.col_sums[j] = unit * scale * dual.sums[j];
    results.col_gradient[j] =
        epsilon * (weight_slope(dual.y[j] - cap - gauge, log_ratio, dual.col_softness) +
                   through_unit / marginals.total_b);
  });
  // The dual is rounded in units of epsilon, and the cost is not. Where epsilon dwarfs the costs,
  // the penalties vanish in that rounding, which could then exceed the whole objective.
  const double rounding = kEpsilon * (32 + (dual.rows + dual.cols) / 4.0);
  const bool is_all_cost =
      std::abs(by_rows[1]) < 3e-8 && std::abs(score.value - by_rows[1]) < rounding;
  const double objective = is_all_cost ? by_rows[1] : score.value;
  engine.each(1, [&](Index) {
    *results.cost = unit * (epsilon * by_rows[1]);
    *results.objective = unit * (epsilon * objective);
    *results.marginal_error = scale * score.error;
    *results.iterations = iterations;
  });
}

}  // namespace kantor::sinkhorn
