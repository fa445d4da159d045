#include "simplex/points.hpp"

#include <algorithm>
#include <cmath>

#include "simplex/line.hpp"
#include "simplex/point_cost.hpp"

namespace kantor::simplex {
namespace {

// A mean cost between this and its inverse owes nothing to costs that left the range of doubles.
constexpr double kLeastMeanCost = 1e-200;

double longest_move(const simd::Geometry& geometry, const Transport& transport) {
  double longest = 0;
  for (const Arc& arc : transport.plan)
    longest = std::max(longest, geometry.distance(arc.row, arc.col));
  return longest;
}

// With a large p, the moves of the optimal plan can be so much shorter than the diameter that their
// costs vanish. The unit is then bisected between one under which costs overflow and the longest
// move of a known plan, under which they cannot.
Transport solve_in_fitting_unit(const simd::Geometry& geometry, const Weights& weights,
                                const Earlier& earlier, Detail detail, Team& team) {
  double unit = simd::unit_for(geometry.diameter(weights.a.nodes, weights.b.nodes), geometry.p);
  double too_small = 0;
  double large_enough = kInfinity;
  while (true) {
    Transport transport = solve_transport(PointSource(geometry, unit), weights,
                                          unit == 1 ? earlier : Earlier{}, detail, team);
    transport.unit = unit;
    const double mean_cost = transport.cost * weights.divisor / weights.moved;
    const bool is_first = large_enough == kInfinity;
    if (transport.status == Status::ok && !(mean_cost > 1 / kLeastMeanCost)) {
      if (mean_cost >= kLeastMeanCost) return transport;
      const double longest = longest_move(geometry, transport);
      if (longest == 0 || longest > unit * std::pow(0.25, 1 / geometry.p) || longest == unit)
        return transport;
      large_enough = longest;
    } else if (is_first || unit >= large_enough) {
      return transport;
    } else {
      too_small = unit;
    }
    unit = too_small > 0 ? std::sqrt(too_small) * std::sqrt(large_enough) : large_enough / 4;
    if (is_first || unit <= too_small || unit >= large_enough) unit = large_enough;
  }
}

}  // namespace

Transport solve_points(MatrixView<double> x, MatrixView<double> y, simd::Metric metric, double p,
                       const Weights& weights, const Earlier& earlier, Detail detail, Team& team) {
  if (x.cols == 1 && metric != simd::Metric::cosine && !weights.is_partial()) {
    return solve_line({x.data, x.rows, x.row_stride}, {y.data, y.rows, y.row_stride}, p, weights,
                      detail, team);
  }
  const simd::Geometry geometry =
      simd::read_geometry(x, y, weights.a.nodes, weights.b.nodes, metric, p);
  if (geometry.status != Status::ok) return Transport::failure(geometry.status);
  return solve_in_fitting_unit(geometry, weights, earlier, detail, team);
}

}  // namespace kantor::simplex
