// Iterated Bregman projections (Benamou et al. 2015) and their debiased form (Janati et al. 2020),
// in the log domain, annealed and accelerated.
#include "geometry/barycenter.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "geometry/tilt.hpp"
#include "sinkhorn/anderson.hpp"
#include "sinkhorn/host_engine.hpp"

namespace kantor::geometry {
namespace {

using sinkhorn::HostEngine;

struct Score {
  double of_plans = 0;  // the error of the plans to the histograms
  double error = 0;     // counting that of the tilt too
  double dual = 0;      // concave in v
  double noise = 0;     // the rounding of the dual
};

class Iteration {
 public:
  Iteration(const BarycenterProblem& problem, StackKernel& kernel, double* state,
            double* barycenter, Team& team)
      : problem_(problem),
        kernel_(kernel),
        team_(team),
        cols_(problem.cols),
        unknowns_(problem.count * problem.cols),
        v_(state),
        tilt_(state + problem.count * cols_),
        barycenter_(barycenter),
        log_histograms_(problem.histograms,
                        problem.histograms + Size{problem.count} * problem.rows),
        u_(log_histograms_.size() + (problem.is_debiased ? problem.rows : 0)),
        step_(unknowns_ + cols_),
        masses_(unknowns_ + cols_),
        mean_(cols_),
        engine_(0, unknowns_, {}, team),
        anderson_(engine_),
        debiasing_({tilt_, tilt_ + cols_}, kernel, team) {
    simd::kernels().logarithm(log_histograms_.data(), std::ssize(log_histograms_));
    for (double& log : log_histograms_) log = std::max(log, sinkhorn::kLogOfNothing);
  }

  BarycenterReport run() {
    const double ratio = problem_.first_epsilon / problem_.epsilon;
    const int stages = static_cast<int>(std::ceil(std::log(ratio) / std::log(4)));
    for (int left = stages; left > 0; --left) {
      const double excess = std::pow(ratio, static_cast<double>(left) / stages);
      kernel_.set_epsilon(problem_.epsilon * excess);
      // Mass that is left out of place has ever farther to go, in epsilons, as the stages pass.
      const double goal = std::max(problem_.tolerance, 0.1 / excess);
      converge(goal, iterations_ + problem_.max_iterations / 2 / stages);
      const double cooling = std::pow(ratio, 1.0 / stages);
      for (double* v = v_; v < tilt_; ++v) *v *= cooling;
    }
    kernel_.set_epsilon(problem_.epsilon);
    const double error = converge(problem_.tolerance, problem_.max_iterations);
    return {error <= problem_.tolerance ? Status::ok : Status::not_converged, error, iterations_};
  }

 private:
  double converge(double goal, std::int64_t limit) {
    Score score = evaluate();
    const auto goes_on = [&] { return score.error > goal && iterations_ < limit; };

    // Anderson's method goes on while each window of steps brings the error down well. It is
    // not for debiasing, where it would add ripples too fine for the kernel to see and remove.
    constexpr int kWindow = 20;
    anderson_.restart();
    double error_at_window = kInfinity;
    for (int step = 0; goes_on() && !problem_.is_debiased; ++step) {
      if (step % kWindow == 0) {
        if (!(score.error < error_at_window / 2)) break;
        error_at_window = score.error;
      }
      score = extrapolate(score);
    }

    // Momentum is slower at first, but does not stall where the problem is ill-conditioned.
    image_.assign(v_, v_ + unknowns_);
    streak_ = 0;
    if (problem_.is_debiased) debiasing_.restart();
    for (Pacer pacer; goes_on(); pacer.record(score.of_plans, score.error)) {
      if (problem_.is_debiased) {
        const bool is_together = pacer.pace() == Pace::together;
        coast(is_together && debiasing_.has_turned());
        if (is_together && streak_ == 0) debiasing_.drop_momentum();
        // The tilt need not be much more accurate than plans that have still to move.
        const double enough = score.of_plans > goal ? score.of_plans / 10 : 0;
        debiasing_.follow(mean_.data(), blurred(), pacer.pace(), enough);
      } else {
        coast(false);
      }
      score = evaluate();
    }
    return score.error;
  }

  // One step of Anderson's method, which is taken back if it does harm.
  Score extrapolate(const Score& score) {
    anderson_.advance(v_, step_.data(), masses_.data());
    const Score next = evaluate();
    const bool is_worse = next.dual < score.dual - score.noise || !(next.error < 4 * score.error);
    if (!is_worse || !anderson_.has_extrapolated()) return next;
    anderson_.retreat(v_);
    return evaluate();
  }

  // One step with Nesterov's momentum, which is dropped when it points uphill (O'Donoghue and
  // Candes 2015).
  void coast(bool must_drop) {
    double agreement = 0;
    for (Index k = 0; k < unknowns_; ++k)
      agreement += masses_[k] * step_[k] * (v_[k] + step_[k] - image_[k]);
    streak_ = agreement > 0 && !must_drop ? streak_ + 1 : 0;
    const double momentum = streak_ / (streak_ + 3);
    for (Index k = 0; k < unknowns_; ++k) {
      const double image = v_[k] + step_[k];
      v_[k] = image + momentum * (image - image_[k]);
      image_[k] = image;
    }
  }

  // Fits the plans to the histograms, and finds the step that would give them one other marginal.
  Score evaluate() {
    ++iterations_;
    Score score;
    fit_rows(score);
    kernel_.reduce(true, problem_.count, u_.data(), step_.data(), team_);
    average_columns();
    for (Size s = 0; s < problem_.count; ++s) {
      double* const step = &step_[s * cols_];
      double* const marginal = &masses_[s * cols_];
      for (Size j = 0; j < cols_; ++j) {
        const double log = step[j] + v_[s * cols_ + j];
        marginal[j] = log + tilt_[j];
        step[j] = mean_[j] - log;
      }
      // A histogram without weight must converge too: the gradient in its weight needs it.
      compare(marginal, problem_.weights[s] + 0.1 / problem_.count, score);
    }
    score.of_plans = score.error;
    if (problem_.is_debiased) check_tilt(score);
    return score;
  }

  void fit_rows(Score& score) {
    for (Size s = 0; s < problem_.count; ++s) {
      for (Size j = 0; j < cols_; ++j) step_[s * cols_ + j] = v_[s * cols_ + j] + tilt_[j];
    }
    // Debiasing needs the kernel times the tilt, which rides along in a last row.
    std::copy_n(tilt_, cols_, step_.begin() + unknowns_);
    kernel_.reduce(false, problem_.count + Index{problem_.is_debiased}, step_.data(), u_.data(),
                   team_);
    for (Size s = 0; s < problem_.count; ++s) {
      for (Size k = s * problem_.rows; k < (s + 1) * problem_.rows; ++k) {
        const double term = problem_.weights[s] * problem_.histograms[k] * u_[k];
        score.dual -= term;
        score.noise += 64 * kEpsilon * std::abs(term);
        u_[k] = log_histograms_[k] - u_[k];
      }
    }
  }

  // The barycenter is the geometric mean of the plans' marginals.
  void average_columns() {
    std::ranges::fill(mean_, 0.0);
    for (Size s = 0; s < problem_.count; ++s) {
      for (Size j = 0; j < cols_; ++j) mean_[j] += problem_.weights[s] * step_[s * cols_ + j];
    }
    for (Size j = 0; j < cols_; ++j) barycenter_[j] = mean_[j] + tilt_[j];
    HostEngine::exp(barycenter_, problem_.cols);
  }

  // The log of the kernel times `exp(tilt)`.
  const double* blurred() const { return &u_[unknowns_]; }

  void check_tilt(Score& score) {
    double* const marginal = &masses_[unknowns_];
    for (Size j = 0; j < cols_; ++j) marginal[j] = blurred()[j] + tilt_[j];
    compare(marginal, 1, score);
    // The marginals weigh each bin by its mass, and are blind to an empty one that should fill.
    if (score.error > problem_.tolerance) return;
    const double gap = debiasing_.duality_gap(mean_.data(), blurred(), problem_.tolerance);
    score.error = std::max(score.error, gap);
  }

  // Measures the error of a marginal from its log, and leaves there its weight in the acceleration.
  void compare(double* marginal, double weight, Score& score) const {
    HostEngine::exp(marginal, problem_.cols);
    double error = 0;
    for (Size j = 0; j < cols_; ++j) {
      error += std::abs(marginal[j] - barycenter_[j]);
      marginal[j] = weight * (marginal[j] + barycenter_[j]);
    }
    score.error = std::max(score.error, std::isnan(error) ? kInfinity : error);
  }

  const BarycenterProblem& problem_;
  StackKernel& kernel_;
  Team& team_;
  Size cols_;
  Index unknowns_;
  double* v_;
  double* tilt_;
  double* barycenter_;
  std::vector<double> log_histograms_, u_, step_, masses_, mean_;
  std::vector<double> image_;  // where the last plain step led
  double streak_ = 0;          // the steps since momentum was dropped
  HostEngine engine_;
  sinkhorn::Anderson<HostEngine> anderson_;
  Tilt debiasing_;
  std::int64_t iterations_ = 0;
};

}  // namespace

BarycenterReport find_barycenter(const BarycenterProblem& problem, StackKernel& kernel,
                                 double* state, double* barycenter, Team& team) {
  return Iteration(problem, kernel, state, barycenter, team).run();
}

}  // namespace kantor::geometry
