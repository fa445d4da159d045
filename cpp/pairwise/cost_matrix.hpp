// A ground cost that is given as a matrix over bins.
#pragma once

#include <cmath>
#include <vector>

#include "costs/cloud.hpp"
#include "labels/tree.hpp"

namespace kantor::pairwise {

// Under such a cost a point has one coordinate, which is the number of its bin.
inline Index bin_of(const double* point) { return static_cast<Index>(*point); }

struct CostMatrix {
  // Square, finite and not negative. The rows are the bins of the first item of a pair.
  MatrixView<double> entries;
  double highest = 0;

  // Each of these implies a diagonal of zeros.
  bool is_symmetric = false;
  bool has_triangles = false;

  // In place of entries, the lengths of the paths between the labels of a tree, to a power.
  labels::Tree tree{};
  double power = 1;

  Index bins() const { return entries.rows + static_cast<Index>(tree.nodes.size()); }

  // Without bins, the cost is that between points.
  bool is_given() const { return bins() > 0; }

  double operator()(Index from, Index to) const {
    if (entries.rows > 0) return entries(from, to);
    const double length = tree.distance(tree.nodes[from], tree.nodes[to]);
    return power == 1 ? length : std::pow(length, power);
  }

  // The costs between the points of two items, row after row.
  std::vector<double> between(const costs::Cloud& x, const costs::Cloud& y) const {
    std::vector<double> block(Size{x.size} * y.size);
    double* out = block.data();
    for (Index i = 0; i < x.size; ++i) {
      for (Index j = 0; j < y.size; ++j) *out++ = (*this)(bin_of(x[i]), bin_of(y[j]));
    }
    return block;
  }
};

}  // namespace kantor::pairwise
