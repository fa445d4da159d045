#include "pairwise/matrix.hpp"
#include "pairwise/quantiles.hpp"
#include "simplex/line.hpp"

namespace kantor::pairwise {
namespace {

// The distance from the solver for one line, which sorts again but keeps masses exactly.
double by_solving(const Matrix& matrix, Index row, Index col, const Ground& ground, Watch& watch) {
  const double p = ground.p;
  const Item first = matrix.xs[row];
  const Item second = matrix.ys[col];
  const costs::Cloud x = matrix.xs.cloud(first);
  const costs::Cloud y = matrix.ys.cloud(second);
  if (x.coordinates == y.coordinates && std::ranges::equal(first.weights, second.weights)) return 0;

  Team alone(1, watch);
  const Weights weights = read_weights(weights_of(first), weights_of(second),
                                       {.normalise = true, .rounding = ground.rounding});
  std::vector<double> distances(x.dims);
  for (Index line = 0; line < x.dims; ++line) {
    const simplex::LineDistance distance =
        simplex::line_distance({&x.coordinates[line], x.size, x.dims},
                               {&y.coordinates[line], y.size, y.dims}, p, weights, {}, alone);
    if (distance.status != Status::ok) return kInfinity;
    distances[line] = distance.value;
  }
  const double unit = std::ranges::max(distances);
  if (unit == 0) return 0;
  double cost = 0;
  for (const double distance : distances) cost += std::pow(distance / unit, p);
  return unit * std::pow(cost, 1 / p);
}

}  // namespace

void fill_sliced(const Matrix& matrix, const Ground& ground, Team& team) {
  const Size lines = matrix.xs.points.cols;
  const SortedLines sorted(matrix.xs, matrix.ys, team);
  const double work =
      4.0 * static_cast<double>(lines) * (matrix.xs.mean_size() + matrix.ys.mean_size());
  fill(
      matrix, work, team, [] { return nullptr; },
      [&](std::nullptr_t, Index row, Index col) {
        const std::optional<double> distance = sorted.distance(row, col, ground);
        return distance ? *distance : by_solving(matrix, row, col, ground, team.watch());
      });
}

}  // namespace kantor::pairwise
