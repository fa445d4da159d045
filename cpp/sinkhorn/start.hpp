// Where the entropic iteration starts: its first potentials, and its first epsilon.
#pragma once

#include <cmath>

#include "core/hash.hpp"
#include "sinkhorn/dual.hpp"

namespace kantor::sinkhorn {

// The size of the part of the cost that no potentials can absorb.
template <class Engine>
KANTOR_SHARED double sample_spread(Engine& engine, double epsilon) {
  constexpr Index kSamples = 16;
  const auto sample = engine.template sums<2>(kSamples, [&](Index k, double* terms) {
    const Index rows[] = {pick(0, k, engine.rows()), pick(1, k, engine.rows())};
    const Index cols[] = {pick(2, k, engine.cols()), pick(3, k, engine.cols())};
    const double exchange = std::abs(engine.cost(rows[0], cols[0]) - engine.cost(rows[0], cols[1]) -
                                     engine.cost(rows[1], cols[0]) + engine.cost(rows[1], cols[1]));
    if (!(exchange > 0 && exchange < kPenalty * epsilon)) return;
    terms[0] += exchange;
    terms[1] += 1;
  });
  return sample[1] > 0 ? sample[0] / sample[1] : epsilon;
}

// The error at which a stage of annealing from `first` ends. Mass that is left out of place has
// ever farther to go, in epsilons, as the stages pass. So the more there are, the tighter each is.
KANTOR_SHARED inline double stage_goal(const Settings& settings, double first) {
  const double goal = 1e-2 * lesser(std::pow(8 * settings.epsilon / first, 1.5), 1);
  return greater(settings.tolerance, goal);
}

// The standard deviation of `y` under the column weights.
template <class Engine>
KANTOR_SHARED double deviation_of_potentials(Dual<Engine>& dual) {
  const auto moments = dual.engine.template sums<2>(dual.cols, [&](Index j, double* terms) {
    const double share = dual.marginals.b[j] / dual.marginals.total_b;
    terms[0] += share * dual.y[j];
    terms[1] += share * dual.y[j] * dual.y[j];
  });
  return std::sqrt(greater(moments[1] - moments[0] * moments[0], 0));
}

// Sets `y` to the first potentials, in units of the final epsilon, and returns the first epsilon.
// `given`, if not null, holds column potentials in the units of the cost.
template <class Engine>
KANTOR_OUTLINED double choose_start(Dual<Engine>& dual, const double* given, double spread) {
  Engine& engine = dual.engine;
  const double epsilon = dual.settings.epsilon;
  double* const y = dual.y;
  const auto clear = [&] { engine.each(dual.cols, [&](Index j) { y[j] = 0; }); };
  dual.set_epsilon(epsilon);
  if (dual.settings.is_symmetric) {
    clear();
    return epsilon;
  }
  if (given != nullptr) {
    engine.each(dual.cols, [&](Index j) {
      y[j] = std::abs(given[j] / epsilon) < 1e15 ? given[j] / epsilon : 0;
    });
    // The caller's potentials hold half each of the multiplier of the mass, and `y` all of it.
    const double other_half = dual.is_partial() ? dual.highest_potential() : 0;
    engine.each(dual.cols, [&](Index j) { y[j] += other_half; });
    if (dual.evaluate().error < 0.6) return epsilon;
  }

  // The mean row is the answer at infinite epsilon, and is blind to a translation. But if every
  // row has about as cheap a column, the two sides overlap, and their potentials are nearly flat.
  const double range_of_minima = engine.mean_row(kPenalty * epsilon, y);
  const bool sides_overlap = range_of_minima < 0.7 * deviation_of_potentials(dual);
  engine.each(dual.cols, [&](Index j) { y[j] = sides_overlap ? 0 : y[j] / epsilon; });

  // Down to about this epsilon, acceleration alone converges quickly.
  const double warm = spread / 16;
  if (warm <= 3 * epsilon || dual.settings.has_kernel) return epsilon;
  if (sides_overlap && dual.rows == dual.cols) {
    // Where the points pair off, flat potentials are the answer and annealing would lose it.
    if (dual.evaluate().error <= stage_goal(dual.settings, warm)) return epsilon;
    clear();
  }
  return warm;
}

}  // namespace kantor::sinkhorn
