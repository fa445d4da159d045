// The gradient of the entropic plan's cost, by implicit differentiation.
#pragma once

#include <cmath>

#include "sinkhorn/hessian.hpp"

namespace kantor::sinkhorn {

// With these, the gradient of <P, C> in C is `P[i, j] * (1 + s[i] + t[j] - C[i, j] / epsilon)`.
struct Adjoint {
  double* s;
  double* t;
  double* row_gradient;  // in the weights
  double* col_gradient;
};

// Differentiating the conditions on the marginals gives a linear system for (s, t):
//
//   s[i] = (1 - slope[i]) * mean over row i of (C / epsilon - t)
//   (1 + col_softness) * t[j] = mean over column j of (C / epsilon - s)
//
// where the columns at the cap of a partial problem share one unknown and one equation. Eliminating
// s leaves the Hessian of the dual. As epsilon falls t tends to the potentials, so the solve starts
// there and finds only the difference, which is what the gradient is sensitive to.
//
// `h` holds the column scalings of the converged solve.
template <class Engine>
KANTOR_OUTLINED Status differentiate(Engine& engine, const Marginals& marginals,
                                     const Settings& settings, const double* h,
                                     const Adjoint& adjoint) {
  Dual<Engine> dual(engine, marginals, settings);
  Hessian<Engine> hessian(dual);
  const Index rows = dual.rows;
  const Index cols = dual.cols;
  const RowLaw& law = dual.law;
  double* const s = adjoint.s;
  double* const t = adjoint.t;
  const double tolerance = settings.tolerance > 0 ? settings.tolerance : 1e-6;

  dual.set_epsilon(settings.epsilon);
  const auto evaluate_at_solution = [&] {
    engine.each(cols, [&](Index j) { dual.y[j] = marginals.b[j] > 0 ? h[j] - dual.log_b[j] : 0; });
    dual.evaluate();
  };

  // Relaxed marginals leave a nearly null direction, which magnifies rounding by relax / epsilon.
  if (tolerance < 1e-5 || dual.is_relaxed()) engine.refine();
  // Until the columns without an allowed pair are known, an evaluation shifts the potentials.
  if (dual.is_relaxed()) evaluate_at_solution();

  const auto solve_rows_then_average_columns = [&] {
    engine.row_moments(dual.h, t, law, dual.lse, dual.row_means, nullptr);
    engine.each(rows, [&](Index i) { s[i] = (1 - law.slope(dual.lse[i])) * dual.row_means[i]; });
    dual.set_row_scalings();
    engine.column_moments(dual.k, s, dual.col_lse, dual.col_means);
  };

  std::int64_t spent = 0;
  for (bool is_solved = false; !is_solved;) {
    evaluate_at_solution();
    hessian.prepare(8 * engine.precision(), 0);
    engine.each(cols, [&](Index j) { t[j] = dual.y[j]; });
    solve_rows_then_average_columns();
    const auto totals = engine.template sums<2>(cols, [&](Index j, double* terms) {
      const double mean = dual.col_means[j] - (1 + dual.col_softness) * t[j];
      terms[0] += hessian.rhs[j] = dual.sums[j] > 0 ? dual.sums[j] * mean : 0;
      terms[1] += dual.sums[j];
    });
    if (!dual.is_relaxed() && !dual.is_partial()) {
      // Constants are in the null space, so rounding must leave no part along them.
      engine.each(cols, [&](Index j) { hessian.rhs[j] -= totals[0] / totals[1] * dual.sums[j]; });
    }
    is_solved = hessian.solve(tolerance, greater(tolerance, 1e-12) / 10,
                              50 * std::int64_t{cols} + 1000, spent);
    if (!is_solved && !engine.refine()) return Status::not_converged;
  }
  engine.each(cols, [&](Index j) { t[j] += hessian.solution[j]; });
  solve_rows_then_average_columns();

  // A weight scales its row or column of the plan, and T, which a relaxed plan feels.
  const double cap = dual.is_partial() ? dual.highest_potential() : 0;
  const double capped_t =
      engine.maximum(cols, [&](Index j) { return hessian.capped[j] > 0 ? t[j] : -kInfinity; });
  const double common = capped_t > -kInfinity ? capped_t : 0;
  // An empty node's ratio can overflow, and must stay a number when multiplied by zero.
  const auto finite_exp = [](double exponent) { return std::exp(lesser(exponent, 709)); };
  const auto ratio = [&](Index i) { return finite_exp(law.log_ratio(dual.lse[i])); };
  const double through_unit = engine.template sums<1>(rows, [&](Index i, double* terms) {
    if (marginals.a[i] > 0)
      terms[0] -= law.softness * marginals.a[i] * ratio(i) * dual.row_means[i] / 2;
  })[0];
  engine.each(rows, [&](Index i) {
    adjoint.row_gradient[i] =
        settings.epsilon * (ratio(i) * dual.row_means[i] + through_unit / marginals.total_a);
  });
  engine.each(cols, [&](Index j) {
    const double log_ratio = dual.is_partial()
                                 ? lesser(cap + dual.col_lse[j], 0)
                                 : dual.col_softness / (1 + dual.col_softness) * dual.col_lse[j];
    adjoint.col_gradient[j] =
        settings.epsilon *
        (finite_exp(log_ratio) * (dual.col_means[j] - common) + through_unit / marginals.total_b);
  });
  return Status::ok;
}

}  // namespace kantor::sinkhorn
