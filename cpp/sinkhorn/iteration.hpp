// The entropic solver: annealing, acceleration, the fallback and the stopping test.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/hash.hpp"
#include "sinkhorn/anderson.hpp"
#include "sinkhorn/newton.hpp"
#include "sinkhorn/report.hpp"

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
    const double spread = sample_spread();
    // Potentials are rounded in units of epsilon, which matters once that dwarfs the costs.
    const bool is_tight = settings_.tolerance > 0 && settings_.tolerance < 4 * engine_.precision();
    if (is_tight || settings_.epsilon > 30 * spread) engine_.refine();
    anneal(first_epsilon(start, spread));

    // A result stands only once it has been measured afresh, as precisely as it will be used.
    double goal = settings_.tolerance;
    while (true) {
      const bool has_converged = converge(goal, settings_.max_iterations);
      if (status_ != Status::ok) return status_;
      dual_.settle_columns();
      const Score score = dual_.measure(nullptr);
      if (dual_.is_stranded) return Status::infeasible;
      const bool stands = score.error <= settings_.tolerance;
      if (stands || !has_converged || iterations_ >= settings_.max_iterations ||
          goal < settings_.tolerance / 10) {
        report(dual_, score, iterations_, results);
        if (stands) return Status::ok;
        if (!is_feasible()) return Status::infeasible;
        return settings_.tolerance == 0 && score.error < kInfinity ? Status::ok
                                                                   : Status::not_converged;
      }
      engine_.refine();
      goal /= 2;
    }
  }

 private:
  // The size of the part of the cost that no potentials can absorb.
  KANTOR_SHARED double sample_spread() {
    constexpr Index kSamples = 16;
    const auto sample = engine_.template sums<2>(kSamples, [&](Index k, double* terms) {
      const Index rows[] = {pick(0, k, dual_.rows), pick(1, k, dual_.rows)};
      const Index cols[] = {pick(2, k, dual_.cols), pick(3, k, dual_.cols)};
      const double exchange =
          std::abs(engine_.cost(rows[0], cols[0]) - engine_.cost(rows[0], cols[1]) -
                   engine_.cost(rows[1], cols[0]) + engine_.cost(rows[1], cols[1]));
      if (!(exchange > 0 && exchange < kPenalty * settings_.epsilon)) return;
      terms[0] += exchange;
      terms[1] += 1;
    });
    return sample[1] > 0 ? sample[0] / sample[1] : settings_.epsilon;
  }

  // Sets `y` to the starting potentials, in units of the final epsilon.
  KANTOR_SHARED double first_epsilon(const double* start, double spread) {
    const double epsilon = settings_.epsilon;
    double* const y = dual_.y;
    dual_.set_epsilon(epsilon);
    if (settings_.is_symmetric) {
      engine_.each(dual_.cols, [&](Index j) { y[j] = 0; });
      return epsilon;
    }
    if (start != nullptr) {
      engine_.each(dual_.cols, [&](Index j) {
        y[j] = std::abs(start[j] / epsilon) < 1e15 ? start[j] / epsilon : 0;
      });
      if (dual_.evaluate().error < 0.6) return epsilon;
    }
    engine_.mean_row(kPenalty * epsilon, y);
    engine_.each(dual_.cols, [&](Index j) { y[j] /= epsilon; });
    // Down to about this epsilon, acceleration alone converges quickly.
    const double warm = spread / 16;
    return warm > 3 * epsilon && !settings_.has_kernel ? warm : epsilon;
  }

  // Solves roughly at falling temperatures, and leaves `y` as a guess for the final one.
  KANTOR_SHARED void anneal(double first) {
    const double last = settings_.epsilon;
    if (!(first > last)) return;
    const int stages = static_cast<int>(std::ceil(std::log(first / last) / std::log(4)));
    const double cooling = std::pow(last / first, 1.0 / stages);
    const std::int64_t budget = settings_.max_iterations / 2 / stages;
    if (budget == 0) return;

    double* const y = dual_.y;
    engine_.each(dual_.cols, [&](Index j) { y[j] *= last / first; });
    // Mass that is left out of place has ever farther to go, in epsilons, as the stages pass. So
    // the more of them there are, the tighter each must be.
    const double goal =
        greater(settings_.tolerance, 1e-2 * lesser(std::pow(8 * last / first, 1.5), 1));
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
