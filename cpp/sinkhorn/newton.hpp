// The fallback for when sweeps stall: damped Newton steps.
#pragma once

#include <cmath>

#include "sinkhorn/hessian.hpp"

namespace kantor::sinkhorn {

// Where the plan nearly falls apart into pieces, the dual is nearly flat in the directions that
// shift a piece, and a sweep moves along them by only the mass that is out of place. Damping in
// proportion to the error (Levenberg-Marquardt) turns that into a step of about `reach_` epsilons.
template <class Engine>
class Newton {
 public:
  KANTOR_SHARED explicit Newton(Dual<Engine>& dual)
      : dual_(dual), engine_(dual.engine), hessian_(dual), origin_(engine_.allocate(dual.cols)) {}

  KANTOR_SHARED void restart() { reach_ = kFirstReach; }

  // Tries to improve on `score`, which is that of the dual's present point. Either way the dual is
  // left evaluated and `score` up to date.
  KANTOR_OUTLINED bool advance(Score& score, double goal, std::int64_t budget,
                               std::int64_t& spent) {
    const Index cols = dual_.cols;
    const double damping = greater(lesser(score.error / dual_.heaviness(), 1) / reach_, 1e-14);
    if (damping < 30 * engine_.precision() && engine_.refine()) score = dual_.evaluate();
    hessian_.prepare(damping, 0.3 / reach_);
    set_gradient();
    const std::int64_t most_products = 4 * std::int64_t{cols} + 20;
    // The error may be that of light, far columns, and the imbalance under the goal already.
    const double enough = goal / 2 * lesser(1, score.imbalance / score.error);
    hessian_.solve(0.1, enough, budget < most_products ? budget : most_products, spent);

    const double* const direction = hessian_.solution;
    const double ascent = engine_.template sums<1>(cols, [&](Index j, double* terms) {
      origin_[j] = dual_.y[j];
      terms[0] += hessian_.rhs[j] * direction[j];
    })[0] * std::exp(dual_.log_scale);

    double length = 1;
    for (int attempt = 0; attempt < 12; ++attempt, length /= 3) {
      move(length);
      const Score trial = dual_.evaluate();
      ++spent;
      const double gain = trial.gain_over(score);
      const bool is_measurable = std::abs(gain) > score.noise;
      if (is_measurable ? gain > 0 : trial.error < 1.5 * score.error) {
        const bool was_cautious = !is_measurable || trial.is_faint || gain > 0.4 * ascent;
        reach_ = greater(reach_ * (attempt > 0 ? length : was_cautious ? 3 : 1), 1e-2);
        score = trial;
        return is_measurable || trial.error < score.error;
      }
    }
    move(0);
    score = dual_.evaluate();
    restart();
    return false;
  }

 private:
  static constexpr double kFirstReach = 3;

  KANTOR_SHARED void set_gradient() {
    const Marginals& marginals = dual_.marginals;
    const Index cols = dual_.cols;
    if (!dual_.is_partial()) {
      engine_.each(cols, [&](Index j) { hessian_.rhs[j] = dual_.targets[j] - dual_.sums[j]; });
      return;
    }
    // The columns at the cap share what the others leave of the mass.
    const double* const capped = hessian_.capped;
    const auto totals = engine_.template sums<2>(cols, [&](Index j, double* terms) {
      terms[0] += (1 - capped[j]) * marginals.b[j];
      terms[1] += capped[j];
    });
    const double scale = std::exp(dual_.log_scale);
    engine_.each(cols, [&](Index j) {
      const double due = capped[j] > 0 ? (marginals.moved - totals[0]) / totals[1] : marginals.b[j];
      hessian_.rhs[j] = due / scale - dual_.sums[j];
    });
  }

  KANTOR_OUTLINED void move(double length) {
    const auto moved = [&](Index j) {
      return length > 0 ? origin_[j] + length * hessian_.solution[j] : origin_[j];
    };
    const double cap = -engine_.maximum(
        dual_.cols, [&](Index j) { return hessian_.capped[j] > 0 ? -moved(j) : -kInfinity; });
    engine_.each(dual_.cols, [&](Index j) { dual_.y[j] = lesser(moved(j), cap); });
  }

  Dual<Engine>& dual_;
  Engine& engine_;
  Hessian<Engine> hessian_;
  double* origin_;
  double reach_ = kFirstReach;
};

}  // namespace kantor::sinkhorn
