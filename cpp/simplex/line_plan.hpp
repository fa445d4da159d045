// The monotone plan between points on a line, with its masses kept exactly.
#pragma once

#include <span>
#include <vector>

#include "core/sort.hpp"
#include "core/team.hpp"
#include "core/weights.hpp"
#include "simplex/arc.hpp"
#include "simplex/masses.hpp"

namespace kantor::simplex {

// Positions in increasing order, each with the caller's number for it.
using Sorted = std::vector<Keyed<double>>;

// The time to sort and match one point, in the units of `Team::workers_for`.
inline constexpr double kLineWork = 50;

bool is_finite(VectorView<double> positions);

Sorted sort_points(VectorView<double> positions, std::span<const Index> nodes, Watch& watch);

// Of the points that have weight. They are numbered by rank, and each `cost` is a length.
struct LinePlan {
  Sorted x;
  Sorted y;
  Marginals marginals;
  std::vector<Shipment> shipments;
};

// The positions are finite. The power of the cost decides only which leaks are dropped.
LinePlan match_in_order(VectorView<double> x, VectorView<double> y, double p,
                        const Weights& weights, Team& team);

}  // namespace kantor::simplex
