// Targets on a few labels.
#include "labels/exchange.hpp"
#include "labels/methods.hpp"
#include "labels/newton.hpp"

namespace kantor::labels {
namespace {

// Entropic potentials place most labels for good. Only those near a tie enter the exact solve, and
// more are let in if the potentials have to move far. The duality gap over all labels is the proof.
template <class Real>
class ExactSolver {
 public:
  explicit ExactSolver(Watch& watch) : exchange_(watch) {}

  double solve(const NarrowProblem<Real>& problem, Newton<Real>& newton) {
    Prediction<Real>& prediction = problem.prediction;
    nearest_.resize(prediction.size);
    margins_.resize(prediction.size);
    const double sharpness = std::clamp(4 * std::sqrt(prediction.labels), 16.0, 500.0);
    assign(problem, newton.estimate(problem, sharpness));

    double share = 2 * problem.columns.count / sharpness;
    // Where many labels tie, their margins say nothing of how far off the potentials are.
    double doubt = newton.spread() / 128;
    while (true) {
      const double reach =
          share < 1 ? std::max(margin_of(share, prediction.labels), doubt) : kInfinity;
      const bool is_balanced = balance(problem, reach);
      assign(problem, exchange_.potentials());
      if (is_balanced) break;
      if (reach == kInfinity) return kUnsolved;
      share *= 2;
      doubt *= 2;
    }

    exchange_.add_plan_to(bill_);
    double dual = prediction.pull_back();
    for (Index j = 0; j < problem.columns.count; ++j) dual += problem.demands[j] * g_[j];
    // A nearly perfect prediction moves little mass, but its masses are rounded as a whole.
    const double allowed =
        bill_.size * (kGap + (bill_.size > 0 ? kMassRounding / bill_.charged : 0));
    return std::abs(bill_.cost - dual) <= allowed ? bill_.cost : kUnsolved;
  }

 private:
  static constexpr double kGap = sizeof(Real) == sizeof(float) ? 1e-5 : 1e-11;
  static constexpr double kMassRounding = sizeof(Real) == sizeof(float) ? 1e-6 : 1e-13;

  // Masses are summed in runs, so that many light ones are not rounded against a heavy one.
  static constexpr Index kRun = 512;

  void assign(const NarrowProblem<Real>& problem, std::span<const double> g) {
    g_.assign(g.begin(), g.end());
    kernels<Real>().assign(problem.columns, g_.data(), problem.prediction.f.data(), nearest_.data(),
                           margins_.data());
  }

  // The margin under which about `share` of the labels lie.
  double margin_of(double share, Index labels) {
    const Size samples = std::min<Size>(labels, static_cast<Size>(16 / share));
    scratch_.resize(samples);
    for (Size k = 0; k < samples; ++k) scratch_[k] = margins_[k * labels / samples];
    const auto place = scratch_.begin() + static_cast<Size>(share * samples);
    std::ranges::nth_element(scratch_, place);
    return *place;
  }

  // Leaves the labels with a margin over `reach` where they are, and solves for the rest.
  bool balance(const NarrowProblem<Real>& problem, double reach) {
    const auto& [columns, prediction, demands] = problem;
    scratch_.assign(g_.begin(), g_.end());
    exchange_.start(scratch_, reach);
    unmet_.assign(columns.count, 0);
    Bill bill;
    double total = 0;
    for (Index first = 0; first < prediction.labels; first += kRun) {
      loads_.assign(columns.count, 0);
      double sum = 0;
      for (Index i = first; i < std::min(first + kRun, prediction.labels); ++i) {
        const double mass = prediction.masses[i];
        sum += mass;
        if (margins_[i] > reach) {
          const auto j = static_cast<Index>(nearest_[i]);
          loads_[j] += mass;
          bill.add(mass, columns.costs[j][i]);
        } else if (mass > 0) {
          for (Index j = 0; j < columns.count; ++j) scratch_[j] = columns.costs[j][i];
          exchange_.add_row(mass, scratch_);
        }
      }
      total += sum;
      for (Index j = 0; j < columns.count; ++j) unmet_[j] -= loads_[j];
    }
    bill_ = bill;
    for (Index j = 0; j < columns.count; ++j) unmet_[j] += demands[j] * total;
    return exchange_.balance(unmet_);
  }

  Exchange exchange_;
  std::vector<Real> g_;
  Aligned<Real> nearest_, margins_;
  std::vector<double> loads_, unmet_, scratch_;
  Bill bill_;
};

template <class Real>
class NarrowLoss {
 public:
  NarrowLoss(MatrixView<Real> columns, Smoothing smoothing, Watch& watch)
      : columns_(columns), smoothing_(smoothing), newton_(smoothing, watch), exact_(watch) {}

  double operator()(Prediction<Real>& prediction, const Target& target) {
    if (target.size() == 1 && !smoothing_.is_relaxed())
      return prediction.force(columns_.row(target.labels[0]), smoothing_.epsilon);
    costs_.clear();
    for (const std::int64_t label : target.labels) costs_.push_back(columns_.row(label));
    const NarrowProblem<Real> problem{
        {costs_.data(), target.size(), prediction.size}, prediction, target.masses};
    return smoothing_.epsilon > 0 ? newton_.solve(problem) : exact_.solve(problem, newton_);
  }

 private:
  MatrixView<Real> columns_;
  Smoothing smoothing_;
  Newton<Real> newton_;
  ExactSolver<Real> exact_;
  std::vector<const Real*> costs_;
};

}  // namespace

template <class Real>
void narrow_losses(const Examples<Real>& examples, MatrixView<Real> columns, Smoothing smoothing,
                   Index most, Team& team) {
  const double width = static_cast<double>(examples.starts[examples.count] - examples.starts[0]) /
                       static_cast<double>(std::max<Size>(examples.count, 1));
  const double effort = (smoothing.is_relaxed() ? 32 : 1) +
                        std::max(width - 1, 0.0) * (smoothing.epsilon > 0 ? 2 : 16);
  for_each_example(examples, most, effort * (examples.labels + 200.0), team,
                   [&] { return NarrowLoss<Real>(columns, smoothing, team.watch()); });
}

template void narrow_losses(const Examples<float>&, MatrixView<float>, Smoothing, Index, Team&);
template void narrow_losses(const Examples<double>&, MatrixView<double>, Smoothing, Index, Team&);

}  // namespace kantor::labels
