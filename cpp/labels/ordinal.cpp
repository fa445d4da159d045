#include "labels/ordinal.hpp"

namespace kantor::labels {
namespace {

// The monotone plan is optimal, and its staircase gives the potentials.
template <class Real>
class OrdinalLoss {
 public:
  explicit OrdinalLoss(const Line& line) : line_(line), demands_(line.order.size()) {}

  double operator()(Prediction<Real>& prediction, const Target& target) {
    std::ranges::fill(demands_, 0);
    double total = 0;
    for (const Real mass : prediction.masses) total += mass;
    for (Index j = 0; j < target.size(); ++j) demands_[target.labels[j]] = total * target.masses[j];
    sinks_.clear();
    for (const Index label : line_.order) {
      if (demands_[label] > 0) sinks_.push_back(label);
    }
    // The last sink takes whatever rounding has left.
    demands_[sinks_.back()] = kInfinity;

    auto sink = sinks_.begin();
    double g = 0;
    double sum = 0;
    for (const Index label : line_.order) {
      double mass = prediction.masses[label];
      double price = cost(label, *sink);
      const double f = price - g;
      while (mass > demands_[*sink]) {
        sum += demands_[*sink] * price;
        mass -= demands_[*sink];
        price = cost(label, *++sink);
        g = price - f;
      }
      sum += mass * price;
      demands_[*sink] -= mass;
      prediction.f[label] = static_cast<Real>(f);
    }
    prediction.pull_back();
    return sum;
  }

 private:
  double cost(Index from, Index to) const {
    const double distance = std::abs(line_.positions[from] - line_.positions[to]);
    if (line_.power == 1) return distance;
    return line_.power == 2 ? distance * distance : std::pow(distance, line_.power);
  }

  const Line& line_;
  std::vector<double> demands_;
  std::vector<Index> sinks_;
};

// Of the length of the line, over all of which the rounding of a surplus may be charged.
constexpr double kLeastShare = 1e-9;

}  // namespace

template <class Real, class Mass>
void cumulative_losses(MatrixView<Real> logits, MatrixView<Mass> targets,
                       std::span<const double> positions, double scale, double* losses,
                       Real* gradients, Team& team) {
  const Index labels = logits.cols;
  Aligned<double> gaps(simd::padded(labels));
  for (Index i = 1; i < labels; ++i) gaps[i - 1] = positions[i] - positions[i - 1];
  const double least = kLeastShare * (positions.back() - positions.front());

  const auto solve = [&](Size k, Prediction<Real>& prediction, Aligned<double>& demands) {
    // Copied first, so that the stores are done before wider loads need them.
    std::fill(std::copy_n(targets.row(k), labels, demands.begin()), demands.end(), 0);
    if (!prediction.read(logits.row(k))) return kUnsolved;
    const double loss = kernels<Real>().cumulate(labels, prediction.masses.data(), gaps.data(),
                                                 scale, demands.data(), gradients + k * labels);
    return loss >= least ? loss : kUnsolved;
  };
  const Size run = std::max(8192 / labels, 1);
  run_with_state((logits.rows + run - 1) / run, 5.0 * logits.rows * (labels + 32), team,
                 [&] { return std::pair(Prediction<Real>{labels, simd::Link::softmax}, gaps); },
                 [&](Size task, auto& state) {
                   for (Size k = task * run; k < std::min<Size>((task + 1) * run, logits.rows); ++k)
                     losses[k] = solve(k, state.first, state.second);
                 });
}

template <class Real>
void ordinal_losses(const Examples<Real>& examples, const Line& line, Team& team) {
  for_each_example(examples, examples.labels, 32.0 * examples.labels + 200, team,
                   [&] { return OrdinalLoss<Real>(line); });
}

template void cumulative_losses(MatrixView<float>, MatrixView<float>, std::span<const double>,
                                double, double*, float*, Team&);
template void cumulative_losses(MatrixView<double>, MatrixView<double>, std::span<const double>,
                                double, double*, double*, Team&);
template void cumulative_losses(MatrixView<float>, MatrixView<double>, std::span<const double>,
                                double, double*, float*, Team&);
template void cumulative_losses(MatrixView<double>, MatrixView<float>, std::span<const double>,
                                double, double*, double*, Team&);
template void ordinal_losses(const Examples<float>&, const Line&, Team&);
template void ordinal_losses(const Examples<double>&, const Line&, Team&);

}  // namespace kantor::labels
