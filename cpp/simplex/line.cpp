#include "simplex/line.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/indices.hpp"
#include "core/sort.hpp"
#include "costs/cloud.hpp"
#include "simplex/leaks.hpp"

namespace kantor::simplex {
namespace {

// Positions in increasing order, each with the caller's number for it.
using Sorted = std::vector<Keyed<double>>;

struct LineCost {
  double unit;
  double p;

  double of_length(double length) const {
    const double ratio = unit == 1 ? length : length / unit;
    if (p == 1) return ratio;
    return p == 2 ? ratio * ratio : std::pow(ratio, p);
  }

  // Kept finite and summable, for pairs that carry nothing.
  double between(double from, double to) const {
    return std::min(of_length(std::abs(from - to)), 1e290);
  }
};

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

std::vector<double> weights_in_order(const Side& side, const Sorted& sorted) {
  const bool is_whole = std::ssize(side.nodes) == side.size;
  const std::vector<double> scattered = is_whole ? std::vector<double>{} : side.scattered();
  const std::vector<double>& by_node = is_whole ? side.weights : scattered;
  std::vector<double> weights = filled<double>(sorted.size());
  for (Size k = 0; k < std::ssize(sorted); ++k) weights[k] = by_node[sorted[k].index];
  return weights;
}

// The north-west corner rule. Nodes are numbered by rank, and each `cost` is a length.
template <int Words>
std::vector<Shipment> monotone_plan(const Sorted& x, const Sorted& y, const Marginals& marginals) {
  // Each node's mass becomes the total up to and with it. A shipment spans two such levels.
  Masses<Words> masses(marginals);
  std::partial_sum(masses.rows.begin(), masses.rows.end(), masses.rows.begin());
  std::partial_sum(masses.cols.begin(), masses.cols.end(), masses.cols.begin());
  std::vector<Shipment> plan = filled<Shipment>(x.size() + y.size() - 1);
  Shipment* next = plan.data();
  WideInt<Words> shipped;
  for (Index row = 0, col = 0; row < std::ssize(x);) {
    const std::array levels = {&masses.rows[row], &masses.cols[col]};
    const bool row_goes_on = *levels[1] < *levels[0];
    const bool col_goes_on = *levels[0] < *levels[1];
    const WideInt<Words>& level = *levels[row_goes_on];  // a branch here could not be predicted
    *next++ = {{row, col, std::abs(x[row].key - y[col].key)},
               masses.format.decode(level - shipped)};
    shipped = level;
    row += Index{!row_goes_on};
    col += Index{!col_goes_on};
  }
  plan.resize(next - plan.data());
  return plan;
}

// The same where each side's weights are equal, so that the levels are small integers.
std::vector<Shipment> even_plan(const Sorted& x, const Sorted& y, double row_weight) {
  const Size rows = std::ssize(x);
  const Size cols = std::ssize(y);
  std::vector<Shipment> plan = reserved<Shipment>(rows + cols - std::gcd(rows, cols));
  Size shipped = 0;
  for (Index row = 0, col = 0; row < rows;) {
    const Size row_level = (row + 1) * cols;
    const Size col_level = (col + 1) * rows;
    const Size level = std::min(row_level, col_level);
    plan.push_back({{row, col, std::abs(x[row].key - y[col].key)},
                    row_weight * static_cast<double>(level - shipped) / static_cast<double>(cols)});
    shipped = level;
    row += Index{row_level == level};
    col += Index{col_level == level};
  }
  return plan;
}

void drop_leaks(std::vector<Shipment>& plan, const Marginals& marginals, double p) {
  const auto could_leak = [most = leak_allowance(marginals)](const Shipment& shipment) {
    return shipment.mass <= most;
  };
  if (std::ranges::none_of(plan, could_leak)) return;
  const double headroom = std::pow(kHeadroom, 1 / p);
  double reach = headroom * dearest_in_bulk(plan, marginals);
  const auto is_beyond = [&reach](const Arc& arc) { return arc.cost > reach; };
  while (const auto real = cheapest_real(plan, marginals, is_beyond)) reach = headroom * *real;
  std::erase_if(plan, is_beyond);
}

std::vector<Shipment> plan_by_rank(const Sorted& x, const Sorted& y, const Marginals& marginals,
                                   double p) {
  const double lightest = std::min(std::ranges::min(marginals.a), std::ranges::min(marginals.b));
  if (lightest > 1e-280 && marginals.moved < 1e280 && is_level(marginals.a) &&
      is_level(marginals.b))
    return even_plan(x, y, marginals.a[0]);
  std::vector<Shipment> plan = lightest > 0x1p-64 * marginals.moved
                                   ? monotone_plan<2>(x, y, marginals)
                                   : monotone_plan<kExactWords>(x, y, marginals);
  drop_leaks(plan, marginals, p);
  return plan;
}

// Walks the staircase of the plan. Where it steps both ways at once the potentials have some
// freedom, which is used to change f as little as possible.
void staircase_potentials(const Sorted& x, const Sorted& y, const LineCost& cost,
                          Transport& transport) {
  transport.f = filled<double>(x.size());
  transport.g = filled<double>(y.size());
  double f = 0;
  double g = transport.plan[0].cost;
  const Shipment* last = transport.plan.data();
  for (const Shipment& step : transport.plan) {
    if (step.row == last->row) {
      g = step.cost - f;
    } else if (step.col == last->col) {
      f = step.cost - g;
    } else {
      const double most = cost.between(x[step.row].key, y[last->col].key) - g;
      const double least = step.cost - (cost.between(x[last->row].key, y[step.col].key) - f);
      f = std::min(std::max(f, least), most);
      g = step.cost - f;
    }
    transport.f[step.row] = f;
    transport.g[step.col] = g;
    last = &step;
  }
}

// The c-transform at `targets`. The best source moves monotonically with the target, so each
// halving of the targets also splits the sources.
void c_transform(std::span<const Keyed<double>> targets, std::span<const Keyed<double>> sources,
                 const LineCost& cost, std::span<const double> known, std::span<double> wanted) {
  if (targets.empty()) return;
  const std::size_t middle = targets.size() / 2;
  std::size_t best = 0;
  double least = kInfinity;
  for (std::size_t k = 0; k < sources.size(); ++k) {
    const double value =
        cost.between(targets[middle].key, sources[k].key) - known[sources[k].index];
    // Of sources that tie, as when costs saturate, the nearest keeps the split right.
    if (value < least || (value == least && sources[k].key <= targets[middle].key)) {
      least = value;
      best = k;
    }
  }
  wanted[targets[middle].index] = least;
  c_transform(targets.first(middle), sources.first(best + 1), cost, known, wanted);
  c_transform(targets.subspan(middle + 1), sources.subspan(best), cost, known, wanted);
}

std::vector<double> unsort(std::span<const double> by_rank, const Sorted& sorted, Index size) {
  std::vector<double> by_node = filled<double>(size);
  for (Size k = 0; k < std::ssize(sorted); ++k) by_node[sorted[k].index] = by_rank[k];
  return by_node;
}

}  // namespace

Transport solve_line(VectorView<double> x, VectorView<double> y, double p, const Weights& weights,
                     Detail detail, Team& team) {
  if (!is_finite(x) || !is_finite(y)) return Transport::failure(Status::invalid_points);
  Watch& watch = team.watch();
  Sorted sorted_x;
  Sorted sorted_y;
  Marginals marginals{{}, {}, weights.totals.moved, weights.totals.rounding};
  constexpr double kSortingWork = 50;
  team.run(2, team.workers_for(kSortingWork * std::min(x.size, y.size)), [&](Size task, int) {
    const Side& side = task == 0 ? weights.a : weights.b;
    Sorted& sorted = task == 0 ? sorted_x : sorted_y;
    sorted = sort_points(task == 0 ? x : y, side.nodes, watch);
    (task == 0 ? marginals.a : marginals.b) = weights_in_order(side, sorted);
  });

  Transport transport;
  transport.plan = plan_by_rank(sorted_x, sorted_y, marginals, p);
  watch.poll();

  const double longest = std::ranges::max(transport.plan, {}, &Arc::cost).cost;
  if (longest == kInfinity) return Transport::failure(Status::out_of_range);
  transport.unit = costs::unit_for(longest, p);
  const LineCost cost{transport.unit, p};
  for (Arc& arc : transport.plan) arc.cost = cost.of_length(arc.cost);
  watch.poll();

  if (detail == Detail::full) staircase_potentials(sorted_x, sorted_y, cost, transport);
  summarise(marginals.a, marginals.b, weights, detail, transport);
  if (detail == Detail::cost_only) return transport;

  transport.f = unsort(transport.f, sorted_x, x.size);
  transport.g = unsort(transport.g, sorted_y, y.size);
  const Sorted empty_x = sort_points(x, other_indices(weights.a.nodes, x.size), watch);
  const Sorted empty_y = sort_points(y, other_indices(weights.b.nodes, y.size), watch);
  c_transform(empty_x, sorted_y, cost, transport.g, transport.f);
  if (!empty_y.empty()) {
    c_transform(empty_y, sort_points(x, all_indices(x.size), watch), cost, transport.f,
                transport.g);
  }
  watch.poll();

  for (Arc& arc : transport.plan) {
    arc.row = sorted_x[arc.row].index;
    arc.col = sorted_y[arc.col].index;
  }
  return transport;
}

}  // namespace kantor::simplex
