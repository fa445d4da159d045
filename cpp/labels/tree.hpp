// Labels at the nodes of a rooted tree, at the distance of the path between them.
#pragma once

#include <algorithm>
#include <span>

#include "labels/examples.hpp"

namespace kantor::labels {

// A node comes before its parent, so the root is last. An edge has the number of its lower node.
struct Tree {
  std::span<const Index> parents;  // of all but the root
  std::span<const double> weights;
  std::span<const Index> nodes;  // of the labels

  Size size() const { return std::ssize(parents) + 1; }

  // Replaces the value at each node by the sum over its subtree.
  void sum_upward(std::span<double> values) const;

  // The same for each row of `masses`, which has a column for each label. `sums` starts as zeros,
  // and has a row for each node, so that the rows of `masses` go through the tree side by side.
  void sum_subtrees(MatrixView<double> masses, double* sums) const;

  // Climbs from both nodes until they meet. Their order does not change the result.
  double distance(Index first, Index second) const {
    double length = 0;
    while (first != second) {
      const Index lower = std::min(first, second);
      second = std::max(first, second);
      length += weights[lower];
      first = parents[lower];
    }
    return length;
  }

  // Writes the distance from `origin` to each node.
  void distances_from(Index origin, std::span<double> distances) const;

  // Returns W1 for the signed masses in `values`, which become a potential that attains it.
  double transport(std::span<double> values) const;

  // The same, for masses that are already summed over the subtrees.
  double potentials_from_flows(std::span<double> values) const;
};

template <class Real>
void tree_losses(const Examples<Real>& examples, const Tree& tree, Team& team);

// Writes the distances from all labels to each of `labels`, into rows `pitch` apart.
template <class Real>
void tree_columns(const Tree& tree, std::span<const std::int64_t> labels, Real* out, Size pitch,
                  Team& team);

}  // namespace kantor::labels
