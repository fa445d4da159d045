// The barycenter and the map on a line.
#pragma once

#include <span>
#include <vector>

#include "core/levels.hpp"
#include "core/team.hpp"
#include "core/weights.hpp"

namespace kantor::geometry {

// Finite positions with weights of any positive total, and the measure's share in the barycenter.
struct LineMeasure {
  VectorView<double> positions;
  VectorView<double> weights;
  double share;
};

// The weighted sum of the quantile functions of one or more measures. No step of it is empty.
std::vector<Step> line_barycenter(std::span<const LineMeasure> measures, Watch& watch);

// The distinct positions of x that have weight, in increasing order, and the mean of the partners
// of each.
struct LineMap {
  std::vector<double> knots;
  std::vector<double> images;
};

LineMap line_map(VectorView<double> x, VectorView<double> y, const Weights& weights, Team& team);

}  // namespace kantor::geometry
