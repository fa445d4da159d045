#include "simplex/line.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/indices.hpp"
#include "costs/cloud.hpp"
#include "simplex/line_plan.hpp"

namespace kantor::simplex {
namespace {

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

// The plan is in ranks, and the potentials, if any, are in the caller's numbering.
struct RankedTransport {
  Transport transport;
  Sorted x;
  Sorted y;
};

RankedTransport solve_by_rank(VectorView<double> x, VectorView<double> y, double p,
                              const Weights& weights, Detail detail, Team& team) {
  if (!is_finite(x) || !is_finite(y)) return {Transport::failure(Status::invalid_points), {}, {}};
  Watch& watch = team.watch();
  LinePlan plan = match_in_order(x, y, p, weights, team);
  watch.poll();

  double longest = 0;
  for (const Arc& arc : plan.shipments) longest = std::max(longest, arc.cost);
  if (longest == kInfinity) return {Transport::failure(Status::out_of_range), {}, {}};
  Transport transport;
  transport.plan = std::move(plan.shipments);
  transport.unit = costs::unit_for(longest, p);
  const LineCost cost{transport.unit, p};
  for (Arc& arc : transport.plan) arc.cost = cost.of_length(arc.cost);

  if (detail == Detail::full) staircase_potentials(plan.x, plan.y, cost, transport);
  summarise(plan.marginals.a, plan.marginals.b, weights, detail, transport);
  if (detail == Detail::full) {
    watch.poll();
    transport.f = unsort(transport.f, plan.x, x.size);
    transport.g = unsort(transport.g, plan.y, y.size);
    const Sorted empty_x = sort_points(x, other_indices(weights.a.nodes, x.size), watch);
    const Sorted empty_y = sort_points(y, other_indices(weights.b.nodes, y.size), watch);
    c_transform(empty_x, plan.y, cost, transport.g, transport.f);
    if (!empty_y.empty()) {
      c_transform(empty_y, sort_points(x, all_indices(x.size), watch), cost, transport.f,
                  transport.g);
    }
  }
  return {std::move(transport), std::move(plan.x), std::move(plan.y)};
}

// Each shipment pulls on its ends with `mass * (length / distance) ^ (p - 1)`. `root` is the
// distance in the transport's unit.
void add_pulls(const RankedTransport& solved, double p, double root, const LineSlopes& slopes) {
  const auto& [transport, x, y] = solved;
  const double unit = transport.unit;
  const double scale = p == 1 ? 1 : std::pow(root, 1 - p);
  for (const Shipment& shipment : transport.plan) {
    const double gap = x[shipment.row].key - y[shipment.col].key;
    const double ratio = unit == 1 ? gap : gap / unit;
    double steepness = ratio;
    if (p != 2 && gap != 0)
      steepness = std::copysign(p == 1 ? 1 : std::pow(std::abs(ratio), p - 1), gap);
    const double pull = scale * shipment.mass * steepness;
    if (!slopes.x.empty()) slopes.x[x[shipment.row].index] += pull;
    if (!slopes.y.empty()) slopes.y[y[shipment.col].index] -= pull;
  }
}

}  // namespace

Transport solve_line(VectorView<double> x, VectorView<double> y, double p, const Weights& weights,
                     Detail detail, Team& team) {
  RankedTransport solved = solve_by_rank(x, y, p, weights, detail, team);
  if (detail == Detail::full) {
    for (Arc& arc : solved.transport.plan) {
      arc.row = solved.x[arc.row].index;
      arc.col = solved.y[arc.col].index;
    }
  }
  return std::move(solved.transport);
}

LineDistance line_distance(VectorView<double> x, VectorView<double> y, double p,
                           const Weights& weights, const LineSlopes& slopes, Team& team) {
  const Detail detail = slopes.a.empty() && slopes.b.empty() ? Detail::cost_only : Detail::full;
  const RankedTransport solved = solve_by_rank(x, y, p, weights, detail, team);
  const Transport& transport = solved.transport;
  for (const auto& slope : {slopes.x, slopes.y, slopes.a, slopes.b}) std::ranges::fill(slope, 0);
  // At distance zero the root has a kink, where zero is a subgradient.
  if (transport.status != Status::ok || transport.cost == 0) return {transport.status, 0};

  const double root = std::pow(transport.cost, 1 / p);
  if (!slopes.x.empty() || !slopes.y.empty()) add_pulls(solved, p, root, slopes);
  const auto scale = [&](std::span<const double> potentials, std::span<double> slope) {
    const double factor = std::pow(root, 1 - p) / p;
    for (Size k = 0; k < std::ssize(slope); ++k) slope[k] = factor * potentials[k] * transport.unit;
  };
  if (detail == Detail::full) {
    scale(transport.f, slopes.a);
    scale(transport.g, slopes.b);
  }
  return {Status::ok, root * transport.unit};
}

}  // namespace kantor::simplex
