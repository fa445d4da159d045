// Entropic losses for targets on many labels, a register's worth of examples at a time.
#include <numeric>

#include "labels/methods.hpp"
#include "labels/relaxed.hpp"

namespace kantor::labels {
namespace {

// Beyond this, annealing and Newton's method in the general solver are the quicker way.
constexpr int kMostSweeps = 1000;

template <class Real>
class Group {
 public:
  Group(const Examples<Real>& examples, const Real* kernel, const Real* start, double lowest,
        Smoothing smoothing, Doubts doubts)
      : examples_(examples),
        kernel_(kernel),
        start_(start),
        lowest_(lowest),
        smoothing_(smoothing),
        doubts_(doubts) {}

  void solve(std::span<const Size> members, Watch& watch) {
    // A lane without mass is solved at once.
    std::ranges::fill(a_, 0);
    std::ranges::fill(b_, 0);
    loaded_.clear();
    for (const Size k : members) {
      if (load(k, std::ssize(loaded_))) loaded_.push_back(k);
    }
    if (loaded_.empty()) return;
    kernels<Real>().solve_lanes(
        {prediction_.size, give_a_, give_b_, doubts_.most_movement, kernel_, start_, a_.data(),
         b_.data(), log_sums_.data(), work_.get(), potentials_.data()},
        smoothing_.tolerance, kMostSweeps,
        [](void* context) { static_cast<Watch*>(context)->poll(); }, &watch);
    for (Size lane = 0; lane < std::ssize(loaded_); ++lane) store(loaded_[lane], lane);
  }

 private:
  bool load(Size k, Size lane) {
    if (!prediction_.read(examples_, k)) return false;
    const Target target = examples_.target(k);
    double gap = 0;
    for (Index j = 0; j < target.size() && gap < doubts_.least_gap; ++j)
      gap += 2 * std::max(target.masses[j] - prediction_.masses[target.labels[j]], 0.0);
    if (gap < doubts_.least_gap) return false;

    std::span<const double> demands = target.masses;
    if (smoothing_.is_relaxed()) {
      logs_.assign(prediction_.log_masses.begin(),
                   prediction_.log_masses.begin() + prediction_.labels);
      raise(1 - give_a_);
      std::ranges::copy(logs_, prediction_.masses.begin());
      take_logs(demands);
      log_totals_[lane] = raise(1 / (1 + give_b_));
      demands = logs_;
    }
    for (Index i = 0; i < prediction_.labels; ++i) a_[i * lanes_ + lane] = prediction_.masses[i];
    for (Index j = 0; j < target.size(); ++j)
      b_[target.labels[j] * lanes_ + lane] = static_cast<Real>(demands[j]);
    return true;
  }

  void take_logs(std::span<const double> masses) {
    logs_.assign(masses.begin(), masses.end());
    simd::kernels().logarithm(logs_.data(), std::ssize(logs_));
  }

  // Turns `logs_` into a power of their masses, scaled to total 1. Returns the log of the scale.
  double raise(double power) {
    const double top = std::ranges::max(logs_);
    for (double& log : logs_) log = (log - top) * power;
    simd::kernels().f64.exponentiate(logs_.data(), std::ssize(logs_));
    const double total = std::reduce(logs_.begin(), logs_.end());
    for (double& mass : logs_) mass = std::max(mass * (1 / total), simd::kLeastLaneMass);
    return power * top + std::log(total);
  }

  void store(Size k, Size lane) {
    if (std::isnan(potentials_[lane]) || !prediction_.read(examples_, k)) return;
    const auto epsilon = static_cast<Real>(smoothing_.epsilon);
    for (Size i = 0; i < prediction_.size; ++i)
      prediction_.f[i] = epsilon * (prediction_.log_masses[i] - log_sums_[i * lanes_ + lane]);

    const std::span<const double> masses = examples_.target(k).masses;
    prediction_.write(examples_, k,
                      smoothing_.is_relaxed()
                          ? relaxed(masses, lane)
                          : prediction_.pull_back() + potential(masses, 1, lane));
  }

  // The one potential at which the target would withhold, or pay, as much as at its own.
  double potential(std::span<const double> masses, double total, Size lane) {
    double level = potentials_[lane] - log_totals_[lane];
    if (give_b_ > 0) {
      level += (std::log(total) - log_totals_[lane]) / give_b_;
    } else {
      take_logs(masses);
      level += std::transform_reduce(masses.begin(), masses.end(), logs_.begin(), 0.0) / total;
    }
    return lowest_ + smoothing_.epsilon * level;
  }

  double relaxed(std::span<const double> masses, Size lane) {
    const double total = std::reduce(masses.begin(), masses.end());
    const double g = potential(masses, total, lane);
    const double penalty = smoothing_.relax_a + smoothing_.epsilon;
    const double sent =
        kernels<Real>().send(prediction_.f.data(), prediction_.log_masses.data(), prediction_.size,
                             -smoothing_.epsilon, penalty, work_.get());
    const Balance balance = balance_totals(sent, total * std::exp(-g / smoothing_.relax_b), penalty,
                                           smoothing_.relax_b);
    return relaxed_loss(prediction_, {&total, 1}, {&g, 1}, balance, smoothing_);
  }

  const Examples<Real>& examples_;
  const Real* kernel_;
  const Real* start_;
  double lowest_;
  Smoothing smoothing_;
  Doubts doubts_;
  double give_a_ = smoothing_.epsilon / (smoothing_.relax_a + smoothing_.epsilon);
  double give_b_ = smoothing_.epsilon / smoothing_.relax_b;
  std::vector<Size> loaded_;
  Size lanes_ = kernels<Real>().lanes;
  Prediction<Real> prediction_{examples_.labels, examples_.link};
  Aligned<Real> a_ = Aligned<Real>(prediction_.size * lanes_), b_ = a_, log_sums_ = a_;
  Aligned<Real> potentials_ = Aligned<Real>(lanes_);
  Buffer<Real> work_ = make_buffer<Real>(prediction_.size * lanes_ * simd::kLaneArrays);
  std::vector<double> logs_;
  std::vector<double> log_totals_ = std::vector<double>(lanes_);  // of the targets' powers
};

template <class Real>
double lowest_cost(MatrixView<Real> columns, Index labels) {
  CostBounds bounds;
  for (Index j = 0; j < labels; ++j) {
    if constexpr (sizeof(Real) == sizeof(float)) {
      simd::kernels().bound_f32(columns.row(j), labels, bounds);
    } else {
      simd::kernels().bound_f64(columns.row(j), labels, bounds);
    }
  }
  return bounds.lowest;
}

}  // namespace

template <class Real>
void shared_losses(const Examples<Real>& examples, MatrixView<Real> columns, Smoothing smoothing,
                   Doubts doubts, Team& team) {
  std::vector<Size> open;
  for (Size k = 0; k < examples.count; ++k) {
    if (examples.is_open(k) && examples.target(k).size() > 0) open.push_back(k);
  }
  if (open.empty()) return;

  const Size size = simd::padded(examples.labels);
  const Size lanes = kernels<Real>().lanes;
  const Size count = std::ssize(open);
  const double work = static_cast<double>(count * size * (size + 200)) / 2;
  const double lowest = lowest_cost(columns, examples.labels);
  const Buffer<Real> kernel = make_buffer<Real>(size * size);
  std::vector<Real> start(size);
  team.run(size / simd::kLabelBlock, team.workers_for(static_cast<double>(size * size) / 2),
           [&](Size block, int) {
             for (Size j = block * simd::kLabelBlock; j < (block + 1) * simd::kLabelBlock; ++j) {
               // The padding has no mass, so any costs will do there.
               const Real* const costs =
                   columns.row(j < examples.labels ? static_cast<Index>(j) : 0);
               start[j] = kernels<Real>().lane_kernel(costs, static_cast<Index>(j), examples.labels,
                                                      lowest, smoothing.epsilon, kernel.get());
             }
           });

  run_with_state(
      (count + lanes - 1) / lanes, work, team,
      [&] { return Group<Real>(examples, kernel.get(), start.data(), lowest, smoothing, doubts); },
      [&](Size task, Group<Real>& group) {
        const Size first = task * lanes;
        group.solve(std::span(open).subspan(first, std::min(lanes, count - first)), team.watch());
      });
}

template void shared_losses(const Examples<float>&, MatrixView<float>, Smoothing, Doubts, Team&);
template void shared_losses(const Examples<double>&, MatrixView<double>, Smoothing, Doubts, Team&);

}  // namespace kantor::labels
