#include "labels/tree.hpp"

namespace kantor::labels {

void Tree::sum_upward(std::span<double> values) const {
  for (Size node = 0; node < std::ssize(parents); ++node) values[parents[node]] += values[node];
}

void Tree::sum_subtrees(MatrixView<double> masses, double* sums) const {
  constexpr Index kRun = 8;
  const Size width = masses.rows;
  for (Index first = 0; first < masses.rows; first += kRun) {
    for (Index label = 0; label < masses.cols; ++label) {
      for (Index k = first; k < std::min(first + kRun, masses.rows); ++k)
        sums[nodes[label] * width + k] += masses(k, label);
    }
  }
  for (Size node = 0; node < std::ssize(parents); ++node) {
    for (Size k = 0; k < width; ++k) sums[parents[node] * width + k] += sums[node * width + k];
  }
}

// Only lengths are added, so a short path under a long edge keeps its digits.
void Tree::distances_from(Index origin, std::span<double> distances) const {
  std::ranges::fill(distances, -1);
  distances[origin] = 0;
  for (Index node = origin; node < std::ssize(parents); node = parents[node])
    distances[parents[node]] = distances[node] + weights[node];
  for (Size node = std::ssize(parents) - 1; node >= 0; --node) {
    if (distances[node] < 0) distances[node] = distances[parents[node]] + weights[node];
  }
}

// The surplus of a subtree has to cross its edge (Le et al. 2019).
double Tree::transport(std::span<double> values) const {
  sum_upward(values);
  return potentials_from_flows(values);
}

double Tree::potentials_from_flows(std::span<double> values) const {
  values.back() = 0;
  double cost = 0;
  for (Size node = std::ssize(parents) - 1; node >= 0; --node) {
    const double surplus = values[node];
    cost += weights[node] * std::abs(surplus);
    values[node] =
        values[parents[node]] + (surplus == 0 ? 0 : std::copysign(weights[node], surplus));
  }
  return cost;
}

template <class Real>
void tree_losses(const Examples<Real>& examples, const Tree& tree, Team& team) {
  const auto make = [&] {
    return [&, values = std::vector<double>(tree.size())](Prediction<Real>& prediction,
                                                          const Target& target) mutable {
      std::ranges::fill(values, 0);
      double total = 0;
      for (Index i = 0; i < prediction.labels; ++i) {
        values[tree.nodes[i]] += prediction.masses[i];
        total += prediction.masses[i];
      }
      for (Index j = 0; j < target.size(); ++j)
        values[tree.nodes[target.labels[j]]] -= total * target.masses[j];
      const double cost = tree.transport(values);
      // Measured from a label of the target, the potentials are small where the mass should be.
      const double origin = values[tree.nodes[target.labels[0]]];
      for (Index i = 0; i < prediction.labels; ++i)
        prediction.f[i] = static_cast<Real>(values[tree.nodes[i]] - origin);
      prediction.pull_back();
      return cost;
    };
  };
  for_each_example(examples, examples.labels, 16.0 * tree.size() + 200, team, make);
}

template <class Real>
void tree_columns(const Tree& tree, std::span<const std::int64_t> labels, Real* out, Size pitch,
                  Team& team) {
  run_with_state(
      std::ssize(labels), 8.0 * tree.size() * std::ssize(labels), team,
      [&] { return std::vector<double>(tree.size()); },
      [&](Size j, std::vector<double>& distances) {
        tree.distances_from(tree.nodes[labels[j]], distances);
        std::ranges::transform(tree.nodes, out + j * pitch,
                               [&](Index node) { return static_cast<Real>(distances[node]); });
      });
}

template void tree_losses(const Examples<float>&, const Tree&, Team&);
template void tree_losses(const Examples<double>&, const Tree&, Team&);
template void tree_columns(const Tree&, std::span<const std::int64_t>, float*, Size, Team&);
template void tree_columns(const Tree&, std::span<const std::int64_t>, double*, Size, Team&);

}  // namespace kantor::labels
