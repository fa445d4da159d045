// Iterated Bregman projections (Benamou et al. 2015) and their debiased form (Janati et al. 2020),
// in the log domain, annealed and accelerated.
#include "geometry/barycenter.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <vector>

#include "sinkhorn/anderson.hpp"
#include "sinkhorn/host_engine.hpp"

namespace kantor::geometry {
namespace {

using sinkhorn::HostEngine;

// The share of the tolerance that the duality gap spends on a margin over all bins.
constexpr double kMarginShare = 0.7;

// A bin this empty counts for nothing. Momentum would take it on down, too far to fill again.
constexpr double kLeastTilt = -60;

constexpr std::uint64_t kFirstReview = 128;

struct Score {
  double error = 0;
  double dual = 0;   // concave in v
  double noise = 0;  // the rounding of the dual
};

class Iteration {
 public:
  Iteration(const BarycenterProblem& problem, StackKernel& kernel, double* state,
            double* barycenter, Team& team)
      : problem_(problem),
        kernel_(kernel),
        team_(team),
        cols_(problem.cols),
        unknowns_((problem.count + (problem.is_debiased ? 1 : 0)) * problem.cols),
        v_(state),
        tilt_(state + problem.count * cols_),
        barycenter_(barycenter),
        log_histograms_(problem.histograms,
                        problem.histograms + Size{problem.count} * problem.rows),
        u_(log_histograms_.size() + (problem.is_debiased ? problem.rows : 0)),
        step_(unknowns_),
        masses_(unknowns_),
        mean_(cols_),
        engine_(0, unknowns_, {}, team),
        anderson_(engine_) {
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
    is_wary_ = false;
    double least = kInfinity;
    double least_before = kInfinity;
    for (std::uint64_t step = 1; goes_on(); ++step) {
      score = coast();
      least = std::min(least, score.error);
      if (step < kFirstReview || !std::has_single_bit(step)) continue;
      // With momentum, twice the steps leave a quarter of the error. Wariness must do as well.
      const bool is_slow = !(least < least_before * (is_wary_ ? 0.25 : 0.7));
      if (problem_.is_debiased && is_slow) is_wary_ = !is_wary_;
      least_before = least;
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
  // Candes 2015). Debiasing seeks a saddle, round which momentum can swing the potentials and the
  // tilt for ever. Dropping it when either points uphill ends that, but is slower otherwise.
  Score coast() {
    const Index potentials = problem_.count * problem_.cols;
    const double of_potentials = agreement(0, potentials);
    const double of_tilt = agreement(potentials, unknowns_);
    const bool agrees = (is_wary_ ? std::min(of_potentials, of_tilt) : of_potentials + of_tilt) > 0;
    streak_ = agrees ? streak_ + 1 : 0;
    const double momentum = streak_ / (streak_ + 3);
    for (Index k = 0; k < unknowns_; ++k) {
      const double image = v_[k] + step_[k];
      v_[k] = image + momentum * (image - image_[k]);
      image_[k] = image;
    }
    for (Index k = potentials; k < unknowns_; ++k) {
      if (v_[k] < kLeastTilt) v_[k] = image_[k] = kLeastTilt;
    }
    return evaluate();
  }

  // How far the plain step goes the way of the momentum, over a range of the unknowns.
  double agreement(Index first, Index last) const {
    double sum = 0;
    for (Index k = first; k < last; ++k)
      sum += masses_[k] * step_[k] * (v_[k] + step_[k] - image_[k]);
    return sum;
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
    if (problem_.is_debiased) debias(score);
    return score;
  }

  void fit_rows(Score& score) {
    for (Size s = 0; s < problem_.count; ++s) {
      for (Size j = 0; j < cols_; ++j) step_[s * cols_ + j] = v_[s * cols_ + j] + tilt_[j];
    }
    // Debiasing needs the kernel times the tilt, which rides along in a last row.
    std::copy(tilt_, v_ + unknowns_, step_.begin() + problem_.count * cols_);
    kernel_.reduce(false, unknowns_ / problem_.cols, step_.data(), u_.data(), team_);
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

  // The tilt is to be the potential of the barycenter's transport to itself.
  void debias(Score& score) {
    double* const step = &step_[problem_.count * cols_];
    double* const marginal = &masses_[problem_.count * cols_];
    const double* const blurred = &u_[problem_.count * cols_];
    for (Size j = 0; j < cols_; ++j) {
      marginal[j] = blurred[j] + tilt_[j];
      step[j] = (mean_[j] - blurred[j]) / 2;
    }
    compare(marginal, 1, score);
    // The marginals weigh each bin by its mass, and are blind to an empty one that should fill.
    if (score.error <= problem_.tolerance) score.error = std::max(score.error, duality_gap());
  }

  // Bounds how far the barycenter's objective is above the least, in epsilons.
  //
  // With `d = exp(tilt)` and `m = exp(mean)`, the objective is at most `c + log(d'Kd) / 2 -
  // log(m'd)` for a constant c. If K is positive semidefinite with a unit diagonal, the least is at
  // least `c - log(e'Ke) / 2` for any e with `Ke >= m`. That e is a multiple of d, plus whatever
  // each bin still lacks.
  double duality_gap() const {
    const double* const blurred = &u_[problem_.count * cols_];
    std::vector<double> powers(tilt_, tilt_ + cols_);
    powers.insert(powers.end(), blurred, blurred + cols_);
    powers.insert(powers.end(), mean_.begin(), mean_.end());
    double* const d = powers.data();
    double* const kd = d + cols_;
    double* const m = kd + cols_;
    for (double* part : {d, kd, m}) HostEngine::exp(part, problem_.cols);

    const double own = std::inner_product(d, d + cols_, kd, 0.0);
    const double mass = std::inner_product(d, d + cols_, m, 0.0);
    const double multiple = mass / own * (1 + kMarginShare * problem_.tolerance);
    double lacking = 0;
    double cross = 0;
    for (Size j = 0; j < cols_; ++j) {
      const double lack = std::max(m[j] - multiple * kd[j], 0.0);
      lacking += lack;
      cross += lack * kd[j];
    }
    const double energy = multiple * (multiple * own + 2 * cross) + lacking * lacking;
    const double gap = std::log(energy * own / (mass * mass)) / 2;
    return std::isnan(gap) ? kInfinity : gap;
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
  bool is_wary_ = false;       // whether the potentials and the tilt must both agree
  HostEngine engine_;
  sinkhorn::Anderson<HostEngine> anderson_;
  std::int64_t iterations_ = 0;
};

}  // namespace

BarycenterReport find_barycenter(const BarycenterProblem& problem, StackKernel& kernel,
                                 double* state, double* barycenter, Team& team) {
  return Iteration(problem, kernel, state, barycenter, team).run();
}

}  // namespace kantor::geometry
