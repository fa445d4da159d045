#include "simplex/points.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "simplex/clustering.hpp"
#include "simplex/duplicates.hpp"
#include "simplex/few_columns.hpp"
#include "simplex/line.hpp"
#include "simplex/point_cost.hpp"

namespace kantor::simplex {
namespace {

// A mean cost between this and its inverse owes nothing to costs that left the range of doubles.
constexpr double kLeastMeanCost = 1e-120;

// Under this, looking for duplicates would take longer than they do.
constexpr Index kLeastMergedSize = 300;

double longest_move(const costs::Geometry& geometry, const Transport& transport) {
  double longest = 0;
  for (const Arc& arc : transport.plan)
    longest = std::max(longest, geometry.distance(arc.row, arc.col));
  return longest;
}

// With a large p or a far outlier, the moves of the optimal plan can be so much shorter than the
// diameter that their costs vanish. The unit is then bisected between one under which costs
// overflow and the longest move of a known plan, under which they cannot.
template <class Read>
Transport solve_in_fitting_unit(costs::Geometry geometry, Read read_at, const Weights& weights,
                                const Earlier& earlier, Detail detail, Team& team) {
  double unit = costs::unit_for(geometry.diameter(weights.a.nodes, weights.b.nodes), geometry.p);
  double too_small = 0;
  double large_enough = kInfinity;
  while (true) {
    const bool is_first = large_enough == kInfinity;
    if (unit != 1 || !is_first) geometry = read_at(unit);
    if (unit < geometry.shortest()) return Transport::failure(Status::out_of_range);
    Transport transport = solve_transport(PointSource(geometry, unit), weights,
                                          unit == 1 ? earlier : Earlier{}, detail, team);
    transport.unit = unit;
    const double mean_cost = transport.cost * weights.totals.divisor / weights.totals.moved;
    if (transport.status == Status::ok && !(mean_cost > 1 / kLeastMeanCost)) {
      if (mean_cost >= kLeastMeanCost) return transport;
      const double longest = longest_move(geometry, transport);
      if (longest == 0 || longest >= unit * std::pow(0.25, 1 / geometry.p)) return transport;
      large_enough = longest;
    } else if (is_first || unit >= large_enough) {
      return transport.status == Status::ok ? transport : Transport::failure(Status::out_of_range);
    } else {
      too_small = unit;
    }
    unit = too_small > 0 ? std::sqrt(too_small) * std::sqrt(large_enough) : large_enough / 4;
    if (is_first || unit <= too_small || unit >= large_enough) unit = large_enough;
  }
}

}  // namespace

Transport solve_points(const costs::Clouds& clouds, const Weights& weights, const Earlier& earlier,
                       Detail detail, Team& team) {
  const auto& [x, y, metric, p, shape] = clouds;
  if (x.cols == 1 && metric != costs::Metric::cosine && !weights.totals.is_partial()) {
    return solve_line({x.data, x.rows, x.row_stride}, {y.data, y.rows, y.row_stride}, p, weights,
                      detail, team);
  }
  const auto read_at = [&](double length) { return costs::read_geometry(clouds, length); };
  costs::Geometry geometry = read_at(1);
  if (geometry.status != Status::ok || !geometry.has_directions(weights.a.nodes, weights.b.nodes)) {
    return Transport::failure(Status::invalid_points);
  }
  if (std::max(x.rows, y.rows) < kLeastMergedSize || !shape.empty()) {
    return solve_in_fitting_unit(std::move(geometry), read_at, weights, earlier, detail, team);
  }

  // The copies are left without weight, and so get the potential of the point that stands for them.
  Weights merged = weights;
  const Duplicates in_rows(geometry.x, merged.a, team.watch());
  const Duplicates in_cols(geometry.y, merged.b, team.watch());
  const auto [few, many] = std::minmax(
      {static_cast<Index>(merged.a.nodes.size()), static_cast<Index>(merged.b.nodes.size())});
  if (Size{few} + many >= 2 * Size{kManyColumns} && !has_few_columns(many, few)) {
    team.run(2, team.workers_for(kClusteringWork * kManyColumns), [&](Size side, int) {
      sort_in_space(side == 0 ? geometry.x : geometry.y, side == 0 ? merged.a : merged.b,
                    team.watch());
    });
  }
  Transport transport =
      solve_in_fitting_unit(std::move(geometry), read_at, merged, earlier, detail, team);
  in_rows.split(transport.plan, &Arc::row, weights.totals.divisor);
  in_cols.split(transport.plan, &Arc::col, weights.totals.divisor);
  return transport;
}

}  // namespace kantor::simplex
