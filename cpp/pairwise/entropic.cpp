#include <limits>

#include "costs/matrix_rows.hpp"
#include "costs/point_rows.hpp"
#include "pairwise/matrix.hpp"
#include "sinkhorn/solver.hpp"

namespace kantor::pairwise {
namespace {

// An item with its points at hand.
struct Measure {
  Measure(const Collection& collection, Index index)
      : item(collection[index]), cloud(collection.cloud(item)) {}

  bool operator==(const Measure& other) const {
    return std::ranges::equal(item.weights, other.item.weights) &&
           cloud.coordinates == other.cloud.coordinates;
  }

  Item item;
  costs::Cloud cloud;
};

// The entropic objective, or NaN if it was not reached.
double solve(const Measure& x, const Measure& y, const costs::RowsSource& source,
             const sinkhorn::Settings& settings, Team& alone) {
  const Weights weights = read_weights(weights_of(x.item), weights_of(y.item), {.normalise = true});

  double cost = 0;
  double value = 0;
  double error = 0;
  std::int64_t iterations = 0;
  const Size longest = std::max(x.item.size(), y.item.size());
  std::vector<double> vectors(8 * longest);
  const auto unused = [&](Size k) { return vectors.data() + k * longest; };
  const Status status =
      sinkhorn::solve({&source, nullptr, weights, settings, nullptr, [] { return true; }}, {},
                      {&cost, &value, &error, &iterations, unused(0), unused(1), unused(2),
                       unused(3), unused(4), unused(5), unused(6), unused(7)},
                      alone);
  return status == Status::ok ? value : std::numeric_limits<double>::quiet_NaN();
}

double allowed_error(const sinkhorn::Settings& settings) {
  return settings.epsilon * (settings.tolerance > 0 ? settings.tolerance : 1e-6) / 2;
}

double objective(const Measure& x, const Measure& y, const Ground& ground,
                 sinkhorn::Settings settings, Watch& watch) {
  Team alone(1, watch);
  settings.is_symmetric = &x == &y && (!ground.matrix.is_given() || ground.matrix.is_symmetric);
  if (ground.matrix.is_given()) {
    const std::vector<double> block = ground.matrix.between(x.cloud, y.cloud);
    const MatrixView<double> cost{block.data(), x.cloud.size, y.cloud.size, y.cloud.size};
    return solve(x, y, costs::MatrixSource<double>(cost), settings, alone);
  }
  const costs::Geometry geometry =
      costs::read_geometry({view_of(x.cloud), view_of(y.cloud), ground.metric, ground.p, {}},
                           ground.root(settings.epsilon));
  const auto source = costs::point_source(geometry, allowed_error(settings), false, alone);
  return solve(x, y, *source, settings, alone);
}

std::vector<double> own_objectives(const Collection& collection, const Ground& ground,
                                   const sinkhorn::Settings& settings, Team& team) {
  std::vector<double> values(collection.size);
  const int workers = team.workers_for(collection.size * work_of_pair(collection, collection));
  team.run(collection.size, workers, [&](Size k, int) {
    team.watch().poll();
    const Measure measure(collection, static_cast<Index>(k));
    values[k] = objective(measure, measure, ground, settings, team.watch());
  });
  return values;
}

}  // namespace

void fill_entropic(const Matrix& matrix, const Ground& ground, const sinkhorn::Settings& settings,
                   Team& team) {
  const std::vector<double> of_rows = own_objectives(matrix.xs, ground, settings, team);
  const std::vector<double> of_cols =
      matrix.is_symmetric ? of_rows : own_objectives(matrix.ys, ground, settings, team);
  fill(
      matrix, 10 * work_of_pair(matrix.xs, matrix.ys), team, [] { return nullptr; },
      [&](std::nullptr_t, Index row, Index col) {
        const Measure x(matrix.xs, row);
        const Measure y(matrix.ys, col);
        if (x == y) return 0.0;
        const double own = of_rows[row] / 2 + of_cols[col] / 2;
        const double value = objective(x, y, ground, settings, team.watch()) - own;
        // Between points the divergence is never negative, so a negative value is the rounding of
        // zero. Under a matrix it can be.
        const bool is_rounding = !ground.matrix.is_given() || -value <= allowed_error(settings);
        return value < 0 && is_rounding ? 0 : value;
      });
}

}  // namespace kantor::pairwise
