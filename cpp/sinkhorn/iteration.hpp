// The entropic solver: annealing, acceleration, the fallback and the stopping test.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/hash.hpp"
#include "sinkhorn/anderson.hpp"
#include "sinkhorn/newton.hpp"
#include "sinkhorn/report.hpp"
#include "sinkhorn/start.hpp"

namespace kantor::sinkhorn {

template <class Engine>
class Iteration {
 public:
  KANTOR_SHARED Iteration(Engine& engine, const Marginals& marginals, const Settings& settings)
      : engine_(engine),
        settings_(settings),
        dual_(engine, marginals, settings),
        anderson_(engine),
        newton_(dual_) {}

  // `start`, if not null, holds column potentials in the units of the cost.
  KANTOR_OUTLINED Status run(const double* start, const Results& results) {
    const double spread = sample_spread(engine_, settings_.epsilon);
    // Potentials are rounded in units of epsilon, which matters once that dwarfs the costs.
    const bool is_tight = settings_.tolerance > 0 && settings_.tolerance < 4 * engine_.precision();
    if (is_tight || settings_.epsilon > 30 * spread) engine_.refine();
    anneal(choose_start(dual_, start, spread));

    // A result stands only once it has been measured afresh, as precisely as it will be used.
    double due = settings_.tolerance;
    std::int64_t limit = settings_.max_iterations;
    for (double goal = due;;) {
      const bool has_converged = converge(goal, limit);
      if (status_ != Status::ok) return status_;
      dual_.settle_columns();
      const Score score = dual_.measure(nullptr);
      if (dual_.is_stranded) return Status::infeasible;
      const bool can_go_on = has_converged && iterations_ < limit;
      // So small an objective needs doubles, also where the spread gave no sign of it.
      if (can_go_on && std::abs(score.value) < 1e-2 && engine_.refine()) continue;
      if (has_lost_the_costs()) return Status::out_of_range;
      if (score.error <= settings_.tolerance) {
        report(dual_, score, iterations_, results);
        goal = goal_for_cost(score, spread, due);
        if (!can_go_on || !(goal < due)) return Status::ok;
        due = goal;
        if (limit / 4 > iterations_ + 250) limit = 4 * (iterations_ + 250);
        if (goal < 4 * engine_.precision()) engine_.refine();
      } else if (can_go_on && goal >= due / 10) {
        engine_.refine();
        goal /= 2;
      } else {
        const bool has_stood = due < settings_.tolerance;
        return has_stood ? Status::ok : give_up(score, results);
      }
    }
  }

 private:
  KANTOR_SHARED Status give_up(const Score& score, const Results& results) {
    report(dual_, score, iterations_, results);
    if (!is_feasible()) return Status::infeasible;
    const bool had_fixed_budget = settings_.tolerance == 0 && score.error < kInfinity;
    return had_fixed_budget ? Status::ok : Status::not_converged;
  }

  // Whether the costs underflow in units of epsilon, so that the plan would seem to cost nothing.
  KANTOR_OUTLINED bool has_lost_the_costs() {
    constexpr double kLeast = 1e-315;  // eight digits are left
    constexpr Index kSamples = 256;
    if (settings_.epsilon <= 1) return false;
    const double dearest = engine_.maximum(dual_.rows, [&](Index i) {
      return dual_.marginals.a[i] > 0 ? std::abs(dual_.row_means[i]) : 0;
    });
    if (dearest >= kLeast) return false;
    const auto lost = engine_.template sums<1>(kSamples, [&](Index k, double* terms) {
      const double cost = engine_.cost(pick(0, k, dual_.rows), pick(2, k, dual_.cols));
      terms[0] += cost != 0 && std::abs(cost) / settings_.epsilon < kLeast ? 1 : 0;
    });
    return lost[0] > 0;
  }

  // The marginal error at which the cost is right to ten tolerances, or `due` if it is already.
  // Moving the mass that is out of place changes the cost by the potentials and by some epsilons
  // more. Between tight clusters both dwarf the cost itself.
  KANTOR_OUTLINED double goal_for_cost(const Score& score, double spread, double due) {
    if (settings_.is_symmetric) return due;  // only its objective is used
    const auto cost = engine_.template sums<1>(dual_.rows, [&](Index i, double* terms) {
      const double mass = dual_.row_mass(i);
      terms[0] += mass > 0 ? mass * std::abs(dual_.row_means[i]) : 0;
    });
    const auto change = engine_.template sums<1>(dual_.cols, [&](Index j, double* terms) {
      terms[0] += dual_.step[j] == 0 ? 0 : dual_.y[j] * (dual_.sums[j] - dual_.targets[j]);
    });
    const double detour = 10 * lesser(spread / settings_.epsilon, 1) * score.error;
    const double doubt = (std::abs(change[0]) + detour) * std::exp(dual_.log_scale) / cost[0];
    const double excess = doubt / (10 * settings_.tolerance);
    const double tightest = greater(1e-4 * settings_.tolerance, 1e-11);
    return excess > 1 ? greater(lesser(score.error, due) / (2 * excess), tightest) : due;
  }

  // Solves roughly at falling temperatures, and leaves `y` as a guess for the final one.
  KANTOR_SHARED void anneal(double first) {
    const double last = settings_.epsilon;
    if (!(first > last)) return;
    const int stages = static_cast<int>(std::ceil(std::log(first / last) / std::log(6)));
    const double cooling = std::pow(last / first, 1.0 / stages);
    const std::int64_t budget = settings_.max_iterations / 2 / stages;
    if (budget == 0) return;

    double* const y = dual_.y;
    engine_.each(dual_.cols, [&](Index j) { y[j] *= last / first; });
    const double goal = stage_goal(settings_, first);
    double epsilon = first;
    for (int stage = 0; stage < stages && status_ == Status::ok; ++stage, epsilon *= cooling) {
      dual_.set_epsilon(epsilon);
      converge(goal, iterations_ + budget);
      engine_.each(dual_.cols, [&](Index j) { y[j] = (y[j] + dual_.step[j]) / cooling; });
    }
    dual_.set_epsilon(last);
  }

  KANTOR_OUTLINED Score evaluate() {
    const Score score = dual_.evaluate();
    ++iterations_;
    if (dual_.is_stranded) status_ = Status::infeasible;
    if (!engine_.count_step()) status_ = Status::interrupted;
    return score;
  }

  KANTOR_SHARED bool is_feasible() {
    if (!is_known_feasible_ && !dual_.is_relaxed() && !engine_.is_feasible()) {
      status_ = Status::infeasible;
    }
    is_known_feasible_ = true;
    return status_ != Status::infeasible;
  }

  // Iterates until the error is at most `goal`, and leaves the dual evaluated.
  KANTOR_OUTLINED bool converge(double goal, std::int64_t limit) {
    Score score = evaluate();
    const auto goes_on = [&] {
      return !(score.error <= goal) && iterations_ < limit && status_ == Status::ok;
    };

    // Annealing can leave a relaxed plan too heavy to score. Plain steps need only its logarithm.
    for (double last = kInfinity; goes_on() && score.log_mass > 50 && score.log_mass < last - 1;) {
      last = score.log_mass;
      engine_.each(dual_.cols, [&](Index j) { dual_.y[j] += dual_.step[j]; });
      score = evaluate();
    }

    // Sweeps go on while each window of them brings the error down well.
    constexpr int kWindow = 25;
    anderson_.restart();
    double best_error = score.error;
    double error_at_window = kInfinity;
    for (int sweep = 0; goes_on(); ++sweep) {
      if (sweep % kWindow == 0) {
        if (goal > 0 && !(best_error < error_at_window / 3)) break;
        error_at_window = best_error;
      }
      score = accelerate(score);
      best_error = lesser(best_error, score.error);
    }

    constexpr int kPatience = 8;
    newton_.restart();
    for (int failures = 0; goes_on() && failures < kPatience && is_feasible();) {
      // A plain step first: it lifts starved columns, which Newton's quadratic model cannot see.
      engine_.each(dual_.cols, [&](Index j) { dual_.y[j] += dual_.step[j]; });
      score = evaluate();
      if (!goes_on()) break;
      const bool has_gained = newton_.advance(score, goal, limit - iterations_, iterations_);
      failures =
          has_gained || score.error < 0.9 * best_error || engine_.refine() ? 0 : failures + 1;
      best_error = lesser(best_error, score.error);
    }
    return score.error <= goal;
  }

  // One accelerated sweep. An extrapolation that lowers the dual is taken back.
  KANTOR_SHARED Score accelerate(const Score& score) {
    if (settings_.is_symmetric) {
      // The two potentials are equal at the optimum; their average converges in a few steps.
      engine_.each(dual_.cols, [&](Index j) {
        const double row_potential = dual_.law.log_ratio(dual_.lse[j]) - dual_.lse[j];
        dual_.step[j] = dual_.marginals.b[j] > 0 ? (row_potential - dual_.y[j]) / 2 : 0;
      });
    }
    anderson_.advance(dual_.y, dual_.step, dual_.targets);
    const Score next = evaluate();
    const bool is_worse = !(next.gain_over(score) >= -score.noise) || !(next.error < kInfinity);
    if (!is_worse || !anderson_.has_extrapolated()) return next;
    anderson_.retreat(dual_.y);
    return evaluate();
  }

  Engine& engine_;
  const Settings& settings_;
  Dual<Engine> dual_;
  Anderson<Engine> anderson_;
  Newton<Engine> newton_;
  std::int64_t iterations_ = 0;
  Status status_ = Status::ok;
  bool is_known_feasible_ = false;
};

}  // namespace kantor::sinkhorn
