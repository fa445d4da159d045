#include "labels/newton.hpp"

#include <array>
#include <numeric>

namespace kantor::labels {
namespace {

// The kernel is built again when a potential has moved by this many epsilons.
constexpr double kMostDrift = 12;

// Newton's method copes unaided with costs that spread over this many epsilons.
constexpr double kEasySpread = 16;
constexpr double kCooling = 4;
constexpr double kRoughTolerance = 0.05;
constexpr double kRoughPrecision = 0.5;
constexpr int kRoughIterations = 12;
constexpr int kMostIterations = 100;

// Over this many epsilons the dual is as good as quadratic.
constexpr double kSureStep = 0.1;

// A target that is more nearly one label is solved as finely as one of this breadth.
constexpr double kLeastBreadth = 1e-6;

double dot(std::span<const double> first, std::span<const double> second) {
  return std::inner_product(first.begin(), first.end(), second.begin(), 0.0);
}

double largest(std::span<const double> values) {
  double size = 0;
  for (const double value : values) size = std::max(size, std::abs(value));
  return size;
}

}  // namespace

template <class Real>
double Newton<Real>::solve(const NarrowProblem<Real>& problem) {
  const double epsilon = smoothing_.epsilon;
  const double tolerance = smoothing_.tolerance;
  problem_ = &problem;
  anneal(spread(), epsilon);
  const double precision = 20 * tolerance * breadth_;
  if (!converge(epsilon, tolerance, precision, kMostIterations)) return kUnsolved;
  // In doubles such a problem is at a kink, to within rounding, and either slope will do.
  if (sizeof(Real) == sizeof(float) && rounding_movement() > precision) return kUnsolved;
  // The last step is known, and squares the error of the potentials at no cost.
  for (Index j = 0; j < count_ && !smoothing_.is_relaxed(); ++j)
    point_.g[j] += epsilon * std::clamp(step_[j], -kSureStep, kSureStep);
  // Potentials so large would have rounded the costs away.
  if (largest(point_.g) * std::numeric_limits<Real>::epsilon() > tolerance * epsilon)
    return kUnsolved;

  scale_to(point_);
  soften(problem.prediction.f.data());
  if (smoothing_.is_relaxed())
    return relaxed_loss(problem.prediction, problem.demands, point_.g, point_.balance, smoothing_);
  return problem.prediction.pull_back() + dot(problem.demands, point_.g);
}

template <class Real>
std::span<const double> Newton<Real>::estimate(const NarrowProblem<Real>& problem,
                                               double sharpness) {
  problem_ = &problem;
  const double scale = spread();
  anneal(scale, scale / sharpness);
  if (scale > 0) converge(scale / sharpness, 0.5 / sharpness, kRoughPrecision, kRoughIterations);
  if (!std::isfinite(dot(point_.g, point_.g))) std::ranges::fill(point_.g, 0);
  return point_.g;
}

template <class Real>
double Newton<Real>::spread() const {
  const simd::Columns<Real>& columns = problem_->columns;
  constexpr Size kSamples = 7;
  std::array<Real, kSamples> ranges{};
  for (Size k = 0; k < kSamples; ++k) {
    const Size i = (2 * k + 1) * problem_->prediction.labels / (2 * kSamples);
    Real low = columns.costs[0][i];
    Real high = low;
    for (Index j = 1; j < columns.count; ++j) {
      low = std::min(low, columns.costs[j][i]);
      high = std::max(high, columns.costs[j][i]);
    }
    ranges[k] = high - low;
  }
  std::ranges::sort(ranges);
  return ranges[kSamples / 2] > 0 ? ranges[kSamples / 2] : ranges.back();
}

// Starts a problem, and solves it roughly at each of a falling series that would end at `epsilon`.
template <class Real>
void Newton<Real>::anneal(double spread, double epsilon) {
  count_ = problem_->columns.count;
  for (Point* point : {&point_, &trial_}) {
    point->g.resize(count_);
    point->demands.assign(problem_->demands.begin(), problem_->demands.end());
    point->shortfalls.resize(count_);
    point->couplings.resize(count_ * count_);
  }
  base_.resize(count_);
  scalings_.resize(count_);
  if (std::ssize(kernel_) < count_ * problem_->columns.size)
    kernel_.resize(count_ * problem_->columns.size);
  kernel_epsilon_ = 0;

  double stage = epsilon;
  while (stage > 0 && stage * kEasySpread < spread) stage *= kCooling;
  heaviest_ = std::ranges::max_element(problem_->demands) - problem_->demands.begin();
  const double most = problem_->demands[heaviest_];
  // Only the loss of a balanced entropic problem takes its gradient from these potentials alone.
  const bool is_final = smoothing_.epsilon > 0 && !smoothing_.is_relaxed();
  breadth_ = is_final ? std::clamp(4 * (1 - most), kLeastBreadth, 1.0) : 1;
  for (Index j = 0; j < count_; ++j) point_.g[j] = stage * std::log(problem_->demands[j] / most);
  while (stage > epsilon && stage < kInfinity) {
    converge(stage, kRoughTolerance, kRoughPrecision, kRoughIterations);
    stage /= kCooling;
  }
}

// Near a kink of the exact loss, which is where training leads, the marginals say little about the
// potentials. So the iteration goes on while a step would move those by more than `precision`
// epsilons on average, or until the marginals are down to rounding.
template <class Real>
bool Newton<Real>::converge(double epsilon, double tolerance, double precision,
                            int most_iterations) {
  epsilon_ = epsilon;
  measure(point_);
  double radius = 4;
  for (int iteration = 0; iteration < most_iterations && !std::isnan(point_.error); ++iteration) {
    find_step(radius);
    const double common = breadth_ < 1 ? step_[heaviest_] : 0;
    double movement = 0;
    double imbalance = 0;
    for (Index j = 0; j < count_; ++j) {
      movement += point_.demands[j] * std::abs(step_[j] - common);
      imbalance += std::abs(point_.shortfalls[j]);
      trial_.g[j] = point_.g[j] + epsilon * step_[j];
    }
    const bool is_rounding = imbalance <= 2 * std::numeric_limits<Real>::epsilon() * breadth_;
    if (is_rounding || (point_.error <= tolerance && movement <= precision))
      return point_.error <= tolerance;

    // The dual is concave, so its slopes at the two ends of a step tell how well the step went.
    measure(trial_);
    const double kept = dot(trial_.shortfalls, step_) / dot(point_.shortfalls, step_);
    if (kept > -1) std::swap(point_, trial_);
    if (kept > 0.3) radius *= 2;
    if (!(kept > -0.5)) radius = largest(step_) / 2;
  }
  return false;
}

// How many epsilons the potentials would move by, on average, if the masses were rounded the other
// way. Each pivot of the last elimination is the coupling of a group of columns to the rest.
template <class Real>
double Newton<Real>::rounding_movement() {
  std::vector<double>& groups = trial_.shortfalls;
  groups = point_.demands;
  double movement = 0;
  for (Index pivot = count_ - 1; pivot > 0; --pivot) {
    const double* const couplings = &system_[pivot * count_];
    const double inverse = couplings[pivot];
    const double lighter = std::min(groups[pivot], 1 - groups[pivot]);
    movement += lighter * lighter * inverse;
    for (Index j = 0; j < pivot; ++j) groups[j] += couplings[j] * inverse * groups[pivot];
  }
  return movement * std::numeric_limits<Real>::epsilon();
}

template <class Real>
void Newton<Real>::scale_to(const Point& point) {
  bool is_stale = kernel_epsilon_ != epsilon_;
  for (Index j = 0; j < count_ && !is_stale; ++j)
    is_stale = std::abs(point.g[j] - base_[j]) > kMostDrift * epsilon_;
  if (is_stale) {
    std::ranges::copy(point.g, base_.begin());
    kernels<Real>().gibbs(problem_->columns, base_.data(), epsilon_, problem_->prediction.f.data(),
                          kernel_.data());
    kernel_epsilon_ = epsilon_;
  }
  for (Index j = 0; j < count_; ++j)
    scalings_[j] = std::exp(static_cast<Real>((point.g[j] - base_[j]) / epsilon_));
}

// Turns the least reduced costs into the potentials that would make the labels send all they have.
template <class Real>
void Newton<Real>::soften(Real* f) const {
  const Prediction<Real>& prediction = problem_->prediction;
  kernels<Real>().soften(kernel_.data(), count_, prediction.size, scalings_.data(),
                         prediction.log_masses.data(), epsilon_, f);
}

// Finds what the labels send and the columns demand, and the shift that makes their totals agree.
// Returns the total of `sent_`, which is before that shift; NaN if it is out of range.
template <class Real>
double Newton<Real>::relax(Point& point) {
  const Prediction<Real>& prediction = problem_->prediction;
  const double penalty = smoothing_.relax_a + epsilon_;
  sent_ = prediction.f;
  soften(sent_.data());
  const double sent = kernels<Real>().send(sent_.data(), prediction.log_masses.data(),
                                           prediction.size, -epsilon_, penalty, sent_.data());
  double demanded = 0;
  for (Index j = 0; j < count_; ++j)
    demanded += point.demands[j] =
        problem_->demands[j] * std::exp(-point.g[j] / smoothing_.relax_b);
  for (double& demand : point.demands) demand /= demanded;
  point.balance = balance_totals(sent, demanded, penalty, smoothing_.relax_b);
  return std::isnan(point.balance.mass) ? kUnsolved : sent;
}

template <class Real>
void Newton<Real>::measure(Point& point) {
  const Prediction<Real>& prediction = problem_->prediction;
  if (prediction.size * count_ > 100'000) watch_.poll();
  scale_to(point);
  const double unit = smoothing_.is_relaxed() ? 1 / relax(point) : 1;
  const Aligned<Real>& masses = smoothing_.is_relaxed() ? sent_ : prediction.masses;
  kernels<Real>().overlaps(kernel_.data(), count_, prediction.size, scalings_.data(), masses.data(),
                           point.couplings.data());
  point.shortfalls = point.demands;
  for (Index j = 0; j < count_; ++j) {
    for (Index k = 0; k <= j; ++k) {
      double& coupling = point.couplings[j * count_ + k];
      coupling *= unit * scalings_[j] * scalings_[k];
      point.shortfalls[j] -= coupling;
      if (k < j) point.shortfalls[k] -= coupling;
    }
  }
  point.error = 0;
  for (const double shortfall : point.shortfalls) point.error += std::abs(shortfall);
  // Their total is rounding. Steps would chase it by adding an ever greater constant to `g`.
  const double total = std::accumulate(point.shortfalls.begin(), point.shortfalls.end(), 0.0);
  for (Index j = 0; j < count_; ++j) point.shortfalls[j] -= total * point.demands[j];
}

// The Hessian is a graph Laplacian, plus a diagonal if the problem is relaxed. With |shortfall| /
// radius added to its diagonal, the maximum principle keeps every entry of the step within
// `radius`, and convergence stays quadratic. Elimination keeps the form of a Laplacian with such
// leaks, and so never subtracts.
template <class Real>
void Newton<Real>::find_step(double radius) {
  system_ = point_.couplings;
  step_ = point_.shortfalls;
  const auto at = [&](Index j, Index k) -> double& { return system_[j * count_ + k]; };
  const double give = epsilon_ / (smoothing_.relax_a + epsilon_);
  for (double& coupling : system_) coupling *= 1 - give;
  for (Index j = 0; j < count_; ++j) {
    const double demand = point_.demands[j];
    const double leak = give * (demand - step_[j]) + demand * epsilon_ / smoothing_.relax_b;
    at(j, j) = leak + std::abs(step_[j]) / radius + 1e-15;
  }
  for (Index pivot = count_ - 1; pivot >= 0; --pivot) {
    const double inverse = 1 / std::accumulate(&at(pivot, 0), &at(pivot, pivot) + 1, 0.0);
    for (Index j = 0; j < pivot; ++j) {
      const double share = at(pivot, j) * inverse;
      for (Index k = 0; k < j; ++k) at(j, k) += share * at(pivot, k);
      at(j, j) += share * at(pivot, pivot);
      step_[j] += share * step_[pivot];
    }
    at(pivot, pivot) = inverse;
  }
  for (Index j = 0; j < count_; ++j)
    step_[j] = std::inner_product(&at(j, 0), &at(j, j), step_.begin(), step_[j]) * at(j, j);
}

template class Newton<float>;
template class Newton<double>;

}  // namespace kantor::labels
