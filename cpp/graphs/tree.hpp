// W1 between weights on the labels of a tree, in linear time.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "labels/tree.hpp"
#include "simd/trees.hpp"

namespace kantor::graphs {

// One thread's passes over a tree in doubles, with a bound on their error.
class TreePasses {
 public:
  // How many of so many pairs on the same lengths to run at once.
  static int lanes_for(const labels::Tree& tree, Size pairs);

  // `rounding` is the relative error of one weight.
  TreePasses(const labels::Tree& tree, int lanes, double rounding);

  // Every lane needs a pair before a run.
  void set_pair(int lane, VectorView<double> a, VectorView<double> b);

  // `height` is the greatest distance from the root.
  void run(const labels::Tree& tree, double height);

  // The distance between the weights, each side scaled to total 1. Returns nothing if doubles
  // cannot vouch for it: the sides nearly cancel, a leak may matter, or a weight is invalid.
  std::optional<double> distance(int lane) const;

  // Writes the mass that goes up from each node, at its place in `names`, and a potential for each
  // label.
  void write_gradients(int lane, std::span<const Index> names, double* flows, double* potentials);

 private:
  template <class T>
  using PerLane = std::array<T, simd::kMostTreeLanes>;

  int lanes_;
  double rounding_;
  labels::Tree tree_;
  double height_ = 0;
  PerLane<const double*> a_{}, b_{};
  PerLane<std::vector<double>> copies_of_a_, copies_of_b_;  // where the weights are strided
  PerLane<simd::TreeSums> sums_{};
  Buffer<double> flows_;
  Aligned<double> values_;
};

}  // namespace kantor::graphs
