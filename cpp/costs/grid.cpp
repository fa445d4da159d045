#include "costs/grid.hpp"

#include <cmath>

namespace kantor::costs {

double SeparableGrid::work() const {
  double pairs = 0;
  for (const Axis& axis : axes) pairs += static_cast<double>(cells) * axis.size;
  return pairs;
}

std::optional<SeparableGrid> separate(const Geometry& geometry) {
  const bool is_sum = geometry.p == (geometry.metric == Metric::cityblock ? 1 : 2);
  if (geometry.shape.empty() || (geometry.shape.size() > 1 && !is_sum)) return std::nullopt;

  SeparableGrid grid{{}, geometry.x.size};
  Index stride = grid.cells;
  for (const Index size : geometry.shape) {
    stride /= size;
    Axis& axis = grid.axes.emplace_back(Axis{size, std::vector<double>(2 * Size{size} - 1)});
    for (Index offset = 1; offset < size; ++offset) {
      const double cost = std::pow(geometry.distance(0, offset * stride), geometry.p);
      if (!(1e-100 < cost && cost < 1e100)) return std::nullopt;
      axis.costs[size - 1 - offset] = axis.costs[size - 1 + offset] = cost;
    }
  }
  return grid;
}

}  // namespace kantor::costs
