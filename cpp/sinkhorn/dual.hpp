// The concave function that the iteration maximises.
#pragma once

#include <cmath>

#include "sinkhorn/problem.hpp"

namespace kantor::sinkhorn {

// The dual objective at one point.
struct Score {
  double value = 0;
  double error = 0;      // at least the L1 marginal error, over the plan's mass if that is under 1
  double imbalance = 0;  // that marginal error alone
  double log_mass = 0;   // of the plan
  double noise = 0;      // of the value

  // When a relaxed plan moves almost nothing, the value is a constant less a multiple of the mass,
  // and only the mass has digits to compare.
  bool is_faint = false;

  KANTOR_SHARED double gain_over(const Score& other) const {
    return is_faint && other.is_faint ? other.log_mass - log_mass : value - other.value;
  }
};

// The dual as a function of the column potentials `y` alone, the rows being always at their best.
// Balanced, relaxed and partial transport differ only here.
template <class Engine>
class Dual {
 public:
  KANTOR_SHARED Dual(Engine& engine, const Marginals& marginals, const Settings& settings)
      : engine(engine),
        marginals(marginals),
        settings(settings),
        rows(engine.rows()),
        cols(engine.cols()),
        log_a(engine.allocate(rows)),
        lse(engine.allocate(rows)),
        k(engine.allocate(rows)),
        row_means(engine.allocate(rows)),
        log_b(engine.allocate(cols)),
        log_demand(engine.allocate(cols)),
        y(engine.allocate(cols)),
        h(engine.allocate(cols)),
        col_lse(engine.allocate(cols)),
        col_means(engine.allocate(cols)),
        sums(engine.allocate(cols)),
        targets(engine.allocate(cols)),
        step(engine.allocate(cols)),
        law{marginals.a, log_a, 0, is_partial()} {
    engine.each(rows, [&](Index i) { log_a[i] = std::log(marginals.a[i]); });
    engine.each(cols, [&](Index j) {
      log_demand[j] = log_b[j] = std::log(marginals.b[j]);
      col_lse[j] = 0;
    });
  }

  KANTOR_SHARED bool is_partial() const { return marginals.moved >= 0; }
  KANTOR_SHARED bool is_relaxed() const { return law.softness > 0 || col_softness > 0; }
  KANTOR_SHARED bool has_hard_columns() const { return col_softness == 0 && !is_partial(); }

  KANTOR_SHARED void set_epsilon(double value) {
    epsilon = value;
    law.softness = epsilon / (epsilon + settings.relax_a);
    col_softness = epsilon / settings.relax_b;
    engine.set_epsilon(epsilon);
  }

  // Scores `y`, and leaves in `step` what one Sinkhorn sweep would add to it.
  KANTOR_OUTLINED Score evaluate() {
    set_scalings();
    double resolution = engine.evaluate(h, law, lse, sums);
    if (is_partial() && relevel()) resolution = engine.evaluate(h, law, lse, sums);
    if (is_relaxed()) resolution += rebalance();
    read_columns(resolution);
    if (set_targets(resolution)) {
      // A column that matters was lost to underflow.
      sum_columns_exactly();
      set_targets(-kInfinity);
    }
    return score(engine.precision());
  }

  // The same to the precision of the results, and with `row_means` of `C / epsilon - offset`.
  KANTOR_OUTLINED Score measure(const double* offset) {
    set_scalings();
    // The engine scales its sums by the row masses that it last saw, which may have been far off.
    for (int pass = 0; pass < 2; ++pass) {
      engine.row_moments(h, offset, law, lse, row_means, sums);
      if (law.softness == 0 || std::abs(log_row_mass() - log_mass_) < 50) break;
    }
    const double resolution = engine.maximum(cols, [&](Index j) { return sums[j]; }) - 600;
    read_columns(resolution);
    set_targets(resolution);
    return score(kEpsilon);
  }

  // Takes the Sinkhorn step, for empty and negligible columns too.
  KANTOR_OUTLINED void settle_columns() {
    if (has_unresolved_columns_) {
      sum_columns_exactly();
      set_targets(-kInfinity);
    }
    engine.each(cols, [&](Index j) { y[j] = best_potential(j); });
  }

  KANTOR_OUTLINED void set_row_scalings() {
    engine.each(rows, [&](Index i) {
      k[i] = lse[i] > kLogOfNothing / 2 ? log_a[i] + law.log_ratio(lse[i]) - lse[i] : -kInfinity;
    });
  }

  // How many times heavier than T a relaxed plan is, if at all. Its errors grow in proportion.
  KANTOR_SHARED double heaviness() const { return std::exp(lesser(greater(log_mass_, 0), 50)); }

  KANTOR_SHARED double row_mass(Index i) const {
    const double ratio = law.is_hard() ? 1 : std::exp(law.log_ratio(lse[i]));
    return marginals.a[i] > 0 ? marginals.a[i] * ratio : 0;
  }

  // The log of what a relaxed column asks for, over its weight.
  KANTOR_SHARED double relaxed_log_ratio(Index j) const {
    const bool is_cut_off = col_softness > 0 && log_demand[j] < log_b[j];
    return is_cut_off ? -kLogOfVanishing : -col_softness * y[j];
  }

  // In partial transport, the multiplier of the mass constraint.
  KANTOR_OUTLINED double highest_potential() {
    return engine.maximum(cols, [&](Index j) { return marginals.b[j] > 0 ? y[j] : -kInfinity; });
  }

  Engine& engine;
  const Marginals& marginals;
  const Settings& settings;
  const Index rows;
  const Index cols;

  double* const log_a;
  double* const lse;
  double* const k;
  double* const row_means;
  double* const log_b;
  double* const log_demand;  // as `log_b`, but -inf once a column is known to have no allowed pair
  double* const y;
  double* const h;
  double* const col_lse;
  double* const col_means;

  // The column sums and what optimality asks of them, both over `exp(log_scale)`.
  double* const sums;
  double* const targets;
  double log_scale = 0;

  double* const step;

  double epsilon = 0;
  RowLaw law;
  double col_softness = 0;  // epsilon / relax

  // A node that must send or receive has no allowed pair.
  bool is_stranded = false;

 private:
  // Where a constant in `y` is free it is kept near zero, or it could drift and cost digits.
  KANTOR_OUTLINED void set_scalings() {
    double drift = 0;
    if (!is_relaxed() && !is_partial() && !settings.is_symmetric) {
      drift = engine.template sums<1>(
          cols, [&](Index j, double* terms) { terms[0] += marginals.b[j] * y[j]; })[0];
    }
    engine.each(cols, [&](Index j) { h[j] = (y[j] -= drift) + log_b[j]; });
  }

  template <class Term>
  KANTOR_SHARED double log_sum_exp(Index count, Term term) {
    const double top = greater(engine.maximum(count, term), kLogOfNothing);
    const auto sum = engine.template sums<1>(
        count, [&](Index i, double* terms) { terms[0] += std::exp(term(i) - top); });
    return top + std::log(sum[0]);
  }

  KANTOR_OUTLINED double log_row_mass() {
    return log_sum_exp(rows, [&](Index i) { return log_a[i] + law.log_ratio(lse[i]); });
  }

  // Adds the best constant to `y`, the direction in which plain sweeps are slowest when the
  // marginals are nearly hard (Sejourne, Vialard and Peyre 2022). Returns the change in log mass.
  KANTOR_OUTLINED double rebalance() {
    const double sent = log_row_mass();
    const double wanted =
        log_sum_exp(cols, [&](Index j) { return log_demand[j] - col_softness * y[j]; });
    if (settings.is_symmetric || !(lesser(sent, wanted) > kLogOfNothing * 1e-100)) return 0;
    const double shift = (wanted - sent) / (law.softness + col_softness);
    engine.each(rows, [&](Index i) { lse[i] += shift; });
    engine.each(cols, [&](Index j) {
      y[j] += shift;
      h[j] += shift;
      sums[j] += law.softness * shift;
    });
    return law.softness * shift;
  }

  // `sums` holds logs at this point. An empty column keeps what was last found exactly.
  KANTOR_SHARED void read_columns(double resolution) {
    engine.each(cols, [&](Index j) {
      if (marginals.b[j] > 0) col_lse[j] = greater(sums[j], resolution) - h[j];
    });
  }

  KANTOR_SHARED void sum_columns_exactly() {
    set_row_scalings();
    engine.column_moments(k, nullptr, col_lse, col_means);
  }

  // The potential that is best for a column while the rows' stay as they are.
  KANTOR_SHARED double best_potential(Index j) const {
    const double free = -col_lse[j] / (1 + col_softness);
    if (is_partial()) return lesser(free, cap_);
    return col_lse[j] > kLogOfNothing / 2 ? free : y[j];
  }

  // The least level at which `sum(weights * min(1, exp(level + logs)))` is the mass to move. That
  // sum is concave and piecewise linear in `exp(level)`: Newton's method, kept in a bracket.
  KANTOR_OUTLINED double fill_level(Index count, const double* weights, double total,
                                    const double* logs, double level) {
    const auto live = [&](Index k) { return weights[k] > 0 && logs[k] > kLogOfNothing / 2; };
    double high = engine.maximum(count, [&](Index k) { return live(k) ? -logs[k] : -kInfinity; });
    double low = std::log(marginals.moved / total) -
                 engine.maximum(count, [&](Index k) { return live(k) ? logs[k] : -kInfinity; });
    if (high == -kInfinity) {
      is_stranded = true;
      return level;
    }
    level = lesser(greater(level, low), high);
    for (int attempt = 0; attempt < 200 && low < high; ++attempt) {
      const auto taken = engine.template sums<2>(count, [&](Index k, double* terms) {
        const double excess = level + logs[k];
        terms[0] += excess >= 0 ? weights[k] : 0;
        terms[1] += excess >= 0 ? 0 : weights[k] * std::exp(excess);
      });
      const double missing = marginals.moved - taken[0] - taken[1];
      if (std::abs(missing) <= 64 * kEpsilon * marginals.moved) break;
      (missing > 0 ? low : high) = level;
      double next = level + std::log((marginals.moved - taken[0]) / taken[1]);
      const bool is_astray = !(low < next && next < high) || (attempt > 4 && attempt % 2 == 1);
      if (is_astray && next != level) next = low / 2 + high / 2;
      if (next == level) break;
      level = next;
    }
    return level;
  }

  // Adds the best constant to `y` if that is large. While the rows are all full or all empty the
  // dual is linear along constants, and sweeps would creep or run away.
  KANTOR_SHARED bool relevel() {
    const double shift = fill_level(rows, marginals.a, marginals.total_a, lse, 0);
    if (!(std::abs(shift) > 2)) return false;
    engine.each(cols, [&](Index j) { h[j] = (y[j] += shift) + log_b[j]; });
    return true;
  }

  // Turns `col_lse` into sums, targets and the step. Returns whether a column whose sum is under
  // the resolution asks for enough to matter.
  KANTOR_OUTLINED bool set_targets(double resolution) {
    if (is_partial())
      cap_ = fill_level(cols, marginals.b, marginals.total_b, col_lse, highest_potential());
    log_mass_ = is_relaxed() ? log_row_mass() : 0;
    if (!(log_mass_ > kLogOfNothing * 1e-100)) log_mass_ = 0;  // every pair is forbidden
    if (is_partial()) log_mass_ = std::log(marginals.moved);
    log_scale = lesser(log_mass_, 0);

    const double negligible =
        log_scale + std::log(1e-3 * greater(settings.tolerance, 1e-12) / cols);
    const auto counts = engine.template sums<3>(cols, [&](Index j, double* terms) {
      if (col_lse[j] < kLogOfNothing / 2) log_demand[j] = -kInfinity;
      const double log_sum = h[j] + col_lse[j];
      const double log_target =
          log_demand[j] + (is_partial() ? lesser(cap_ + col_lse[j], 0) : -col_softness * y[j]);
      const bool is_resolved = log_sum > resolution + 1e-3;
      // Nothing is known of an unresolved column's best potential, except that it obeys the cap.
      const bool follows_cap =
          is_partial() && marginals.b[j] > 0 && (y[j] > cap_ || best_potential(j) == cap_);
      step[j] = is_resolved ? best_potential(j) - y[j] : follows_cap ? cap_ - y[j] : 0;
      sums[j] = log_sum - log_scale;
      targets[j] = log_target - log_scale;
      terms[0] += is_resolved ? 0 : 1;
      terms[1] += !is_resolved && log_target > negligible ? 1 : 0;
      terms[2] += marginals.b[j] > 0 && col_lse[j] < kLogOfNothing / 2 ? 1 : 0;
    });
    engine.exp(sums, cols);
    engine.exp(targets, cols);
    has_unresolved_columns_ = counts[0] > 0;
    is_stranded = is_stranded || (has_hard_columns() && counts[2] > 0);
    return counts[1] > 0;
  }

  KANTOR_SHARED Score score(double precision) {
    const bool is_soft = is_relaxed() || is_partial();
    return is_soft ? score_as<true>(precision) : score_as<false>(precision);
  }

  // With hard marginals the loops call nothing, so their sums stay in registers.
  template <bool IsSoft>
  KANTOR_OUTLINED Score score_as(double precision) {
    const auto by_rows = engine.template sums<3>(rows, [&](Index i, double* terms) {
      if (!(marginals.a[i] > 0)) return;
      const double softness = IsSoft ? law.slope(lse[i]) : 0;
      const double paid = softness > 0 ? std::expm1(softness * lse[i]) / softness : lse[i];
      terms[0] += marginals.a[i] * paid;
      terms[1] += marginals.a[i] * std::abs(paid);
      terms[2] += lse[i] < kLogOfNothing / 2 ? 1 : 0;
    });
    is_stranded = is_stranded || (law.is_hard() && by_rows[2] > 0);

    const double cap = is_partial() ? highest_potential() : 0;
    const auto by_cols = engine.template sums<7>(cols, [&](Index j, double* terms) {
      if (!(marginals.b[j] > 0)) return;
      const double earned = IsSoft && col_softness > 0
                                ? -std::expm1(relaxed_log_ratio(j)) / col_softness
                                : y[j] - cap;
      terms[0] += marginals.b[j] * earned;
      terms[1] += marginals.b[j] * std::abs(earned);
      terms[2] += std::abs(sums[j] - targets[j]);
      terms[3] += targets[j];
      terms[4] += sums[j] * std::abs(h[j]);
      // An unresolved column takes no step, and its sum is only a bound.
      terms[5] += step[j] == 0 ? 0 : std::abs(y[j] - cap) * std::abs(sums[j] - targets[j]);
      terms[6] += std::abs(y[j] - cap) * targets[j];
    });
    const double constraint = is_partial() ? cap * marginals.moved : 0;
    const double untaken =
        is_partial() ? std::abs(by_cols[3] - std::exp(log_mass_ - log_scale)) : 0;

    // Huge scalings round the costs away, and a plan can balance perfectly on what is left of them.
    const double blur = kEpsilon / 4 * by_cols[4];
    // A column too light to show in the marginal error may be far enough to show in the cost.
    const double cost_error = by_cols[5] / (by_cols[6] + 1);
    const double marginal_error = by_cols[2] + untaken + blur;
    return {.value = (1 - marginals.total_a) + (by_cols[0] - by_rows[0]) + constraint,
            .error = cost_error / 10 > marginal_error ? cost_error / 10 : marginal_error,
            .imbalance = marginal_error,
            .log_mass = log_mass_,
            .noise = 4 * precision * (is_partial() ? marginals.moved : heaviness()) +
                     16 * kEpsilon * (by_rows[1] + by_cols[1] + std::abs(constraint)),
            .is_faint = is_relaxed() && log_mass_ < -5};
  }

  double cap_ = 0;
  double log_mass_ = 0;
  bool has_unresolved_columns_ = false;
};

}  // namespace kantor::sinkhorn
