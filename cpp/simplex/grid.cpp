#include "simplex/grid.hpp"

#include <algorithm>
#include <functional>
#include <vector>

#include "simplex/grid_flow.hpp"
#include "simplex/points.hpp"

namespace kantor::simplex {
namespace {

std::vector<double> spacing_of(const costs::Clouds& cells) {
  std::vector<double> spacing(cells.x.cols);
  Index stride = cells.x.rows;
  for (Index axis = 0; axis < cells.x.cols; ++axis) {
    stride /= cells.shape[axis];
    spacing[axis] = cells.x(stride, axis) - cells.x(0, axis);
  }
  return spacing;
}

std::vector<double> surplus_over(std::span<const double> own, std::span<const double> other) {
  std::vector<double> surplus(own.size());
  for (Size k = 0; k < std::ssize(own); ++k) surplus[k] = std::max(own[k] - other[k], 0.0);
  return surplus;
}

// Moves what `a` has over `b` to where it has less, and gives every cell a potential in `f`.
Transport move_surplus(const costs::Clouds& cells, std::span<const double> a,
                       std::span<const double> b, double rounding, const Earlier& earlier,
                       Team& team) {
  const Index size = cells.x.rows;
  const std::vector<double> sent = surplus_over(a, b);
  const std::vector<double> received = surplus_over(b, a);
  // The totals differ by the rounding of the whole, which may be all that there is of them.
  const Weights surplus = read_weights({sent.data(), size}, {received.data(), size},
                                       {.total_tolerance = 1, .rounding = rounding});
  if (surplus.totals.status != Status::ok) return {{Status::ok, {}, std::vector<double>(size), {}}};

  const std::vector<double> spacing = spacing_of(cells);
  if (cells.metric == costs::Metric::cityblock && suits_flow(spacing, size))
    return {solve_grid_flow(cells.shape, spacing, surplus, team.watch())};
  return solve_points(cells, surplus, earlier, Detail::full, team);
}

// Under a metric, the mass that the two sides have in common may as well stay. The potential of
// the rows, being a c-transform, is then 1-Lipschitz, and its negative serves the columns.
Transport solve_under_metric(const costs::Clouds& cells, const Weights& weights,
                             const Earlier& earlier, Detail detail, Team& team) {
  const std::vector<double> a = weights.a.scattered();
  const std::vector<double> b = weights.b.scattered();
  Transport transport = move_surplus(cells, a, b, weights.totals.rounding, earlier, team);
  if (transport.status != Status::ok) return transport;
  for (const Index cell : weights.a.nodes) {
    if (b[cell] > 0) transport.plan.push_back({{cell, cell, 0}, std::min(a[cell], b[cell])});
  }
  transport.g.resize(a.size());
  std::ranges::transform(transport.f, transport.g.begin(), std::negate<>{});
  summarise(a, b, weights, detail, transport);
  return transport;
}

}  // namespace

Transport solve_grid(const costs::Clouds& cells, const Weights& weights, const Earlier& earlier,
                     Detail detail, Team& team) {
  const bool cancels = cells.p == 1 && cells.shape.size() > 1 && !weights.totals.is_partial();
  return (cancels ? solve_under_metric : solve_points)(cells, weights, earlier, detail, team);
}

}  // namespace kantor::simplex
