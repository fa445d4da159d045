// Costs on a regular grid that are a sum over its axes.
#pragma once

#include <optional>
#include <vector>

#include "costs/cloud.hpp"

namespace kantor::costs {

// The cost along one axis, which is a convex function of the offset.
struct Axis {
  Index size = 0;
  std::vector<double> costs;  // of the offsets from `1 - size` to `size - 1`

  // The costs from one position to each of them.
  const double* from(Index position) const { return costs.data() + (size - 1 - position); }
};

// Cells are numbered in C order.
struct SeparableGrid {
  std::vector<Axis> axes;
  Index cells = 0;

  // The pairs that one pass along every axis visits.
  double work() const;
};

// Nothing unless the points are a grid, their cost separates, and it is far from overflow.
std::optional<SeparableGrid> separate(const Geometry& geometry);

}  // namespace kantor::costs
