// W1 between weights on the labels of a tree, in linear time.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/types.hpp"
#include "labels/tree.hpp"

namespace kantor::graphs {

// Two passes over the tree in doubles, with a bound on their error.
class TreePasses {
 public:
  // `rounding` is the relative error of one weight.
  TreePasses(const labels::Tree& tree, double rounding) : tree_(tree), rounding_(rounding) {}

  // The distance between the weights, each side scaled to total 1. Returns nothing if doubles
  // cannot vouch for it: the sides nearly cancel, a leak may matter, or a weight is invalid.
  std::optional<double> distance(VectorView<double> a, VectorView<double> b);

  // After `distance`: the mass that goes up each edge, and then a potential for each label.
  std::span<const double> flows() const { return std::span(values_).first(tree_.parents.size()); }
  void write_potentials(double* potentials);

 private:
  labels::Tree tree_;
  double rounding_;
  std::vector<double> values_;
  std::vector<double> errors_;
  Index heaviest_ = 0;
};

}  // namespace kantor::graphs
