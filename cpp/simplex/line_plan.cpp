#include "simplex/line_plan.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/levels.hpp"
#include "simplex/leaks.hpp"

namespace kantor::simplex {
namespace {

// Returns the least of the weights.
double order_weights(const Side& side, const Sorted& sorted, std::vector<double>& weights) {
  const bool is_whole = std::ssize(side.nodes) == side.size;
  const std::vector<double> scattered = is_whole ? std::vector<double>{} : side.scattered();
  const std::vector<double>& by_node = is_whole ? side.weights : scattered;
  weights = filled<double>(sorted.size());
  double lightest = kInfinity;
  for (Size k = 0; k < std::ssize(sorted); ++k) {
    weights[k] = by_node[sorted[k].index];
    lightest = std::min(lightest, weights[k]);
  }
  return lightest;
}

// `mass_of` turns a difference of levels into a mass. Returns the least mass.
template <class Level, class RowLevel, class ColLevel, class MassOf>
double ship(LinePlan& plan, RowLevel row_level, ColLevel col_level, MassOf mass_of) {
  const Size points = std::ssize(plan.x) + std::ssize(plan.y);
  plan.shipments = filled<Shipment>(points - 1);
  Shipment* next = plan.shipments.data();
  const Keyed<double>* const x = plan.x.data();
  const Keyed<double>* const y = plan.y.data();
  Level shipped{};
  double least = kInfinity;
  merge_levels<1, Size>({0}, {0}, points, row_level, col_level,
                        [&](std::size_t, Size row, Size col, const Level& level) {
                          if (level == shipped) return;
                          const double mass = mass_of(level - shipped);
                          const double length = std::abs(x[row].key - y[col].key);
                          *next++ = {{static_cast<Index>(row), static_cast<Index>(col), length},
                                     mass};
                          least = std::min(least, mass);
                          shipped = level;
                        });
  plan.shipments.resize(next - plan.shipments.data());
  return least;
}

template <int Words>
double ship_exactly(LinePlan& plan) {
  using Level = WideInt<Words>;
  Masses<Words> masses(plan.marginals);
  const auto levels_of = [](std::vector<Level>& side) {
    Level sum;
    for (Level& mass : side) mass = sum += mass;
    return [levels = side.data()](Size k) -> const Level& { return levels[k]; };
  };
  return ship<Level>(plan, levels_of(masses.rows), levels_of(masses.cols),
                     [format = masses.format](const Level& mass) { return format.decode(mass); });
}

// Where each side's weights are equal, the levels are small integers.
void ship_evenly(LinePlan& plan) {
  const Size rows = std::ssize(plan.x);
  const Size cols = std::ssize(plan.y);
  ship<Size>(
      plan, [=](Size row) { return (row + 1) * cols; }, [=](Size col) { return (col + 1) * rows; },
      [=, weight = plan.marginals.a[0]](Size parts) {
        return weight * static_cast<double>(parts) / static_cast<double>(cols);
      });
}

void drop_leaks(std::vector<Shipment>& plan, const Marginals& marginals, double p) {
  const double headroom = std::pow(kHeadroom, 1 / p);
  double reach = headroom * dearest_in_bulk(plan, marginals);
  const auto is_beyond = [&reach](const Arc& arc) { return arc.cost > reach; };
  while (const auto real = cheapest_real(plan, marginals, is_beyond)) reach = headroom * *real;
  std::erase_if(plan, is_beyond);
}

}  // namespace

bool is_finite(VectorView<double> positions) {
  for (Index k = 0; k < positions.size; ++k) {
    if (!std::isfinite(positions[k])) return false;
  }
  return true;
}

Sorted sort_points(VectorView<double> positions, std::span<const Index> nodes, Watch& watch) {
  Sorted sorted = filled<Keyed<double>>(nodes.size());
  for (Size k = 0; k < std::ssize(nodes); ++k) sorted[k] = {positions[nodes[k]], nodes[k]};
  sort_by_key(sorted, watch, Spread::evenly);
  return sorted;
}

LinePlan match_in_order(VectorView<double> x, VectorView<double> y, double p,
                        const Weights& weights, Team& team) {
  LinePlan plan{{}, {}, {{}, {}, weights.totals.moved, weights.totals.rounding}, {}};
  Marginals& marginals = plan.marginals;
  std::array<double, 2> lightests{};
  team.run(2, team.workers_for(kLineWork * std::min(x.size, y.size)), [&](Size task, int) {
    const Side& side = task == 0 ? weights.a : weights.b;
    Sorted& sorted = task == 0 ? plan.x : plan.y;
    sorted = sort_points(task == 0 ? x : y, side.nodes, team.watch());
    lightests[task] = order_weights(side, sorted, task == 0 ? marginals.a : marginals.b);
  });

  const double lightest = std::ranges::min(lightests);
  if (lightest > 1e-280 && marginals.moved < 1e280 && is_level(marginals.a) &&
      is_level(marginals.b)) {
    ship_evenly(plan);
    return plan;
  }
  const double least = lightest > 0x1p-64 * marginals.moved ? ship_exactly<2>(plan)
                                                            : ship_exactly<kExactWords>(plan);
  if (least <= leak_allowance(marginals)) drop_leaks(plan.shipments, marginals, p);
  return plan;
}

}  // namespace kantor::simplex
