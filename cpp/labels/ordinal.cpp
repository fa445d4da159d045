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

}  // namespace

template <class Real>
void ordinal_losses(const Examples<Real>& examples, const Line& line, Team& team) {
  for_each_example(examples, examples.labels, 32.0 * examples.labels + 200, team,
                   [&] { return OrdinalLoss<Real>(line); });
}

template void ordinal_losses(const Examples<float>&, const Line&, Team&);
template void ordinal_losses(const Examples<double>&, const Line&, Team&);

}  // namespace kantor::labels
