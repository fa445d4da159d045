#include "geometry/line.hpp"

#include <algorithm>

#include "core/indices.hpp"
#include "simplex/line_plan.hpp"

namespace kantor::geometry {
namespace {

// The sums do not drift, so steps that end together on paper seldom leave a sliver between them.
std::vector<Step> quantiles_of(const LineMeasure& measure, Watch& watch) {
  const auto& [positions, weights, share] = measure;
  const simplex::Sorted sorted =
      simplex::sort_points(positions, all_indices(positions.size), watch);
  std::vector<Step> steps = filled<Step>(sorted.size());
  double heaviest = 0;
  for (Index k = 0; k < weights.size; ++k) heaviest = std::max(heaviest, weights[k]);
  for (Size k = 0; k < std::ssize(sorted); ++k)
    steps[k] = {share * sorted[k].key, weights[sorted[k].index] / heaviest};
  accumulate_levels(steps, 1);
  double reached = 0;
  std::erase_if(steps, [&](const Step& step) {
    const bool is_empty = step.level <= reached;
    reached = std::max(reached, step.level);
    return is_empty;
  });
  return steps;
}

std::vector<Step> add(const std::vector<Step>& first, const std::vector<Step>& second) {
  const Size points = std::ssize(first) + std::ssize(second);
  std::vector<Step> sum = filled<Step>(points - 1);
  Step* next = sum.data();
  merge_steps<1>({first.data()}, {second.data()}, points,
                 [&](std::size_t, const Step* own, const Step* other, double mass) {
                   *next = {own->position + other->position, std::min(own->level, other->level)};
                   next += Size{mass > 0};
                 });
  sum.resize(next - sum.data());
  return sum;
}

}  // namespace

// Adding by halves keeps the time near linear in the number of steps, however many measures.
std::vector<Step> line_barycenter(std::span<const LineMeasure> measures, Watch& watch) {
  watch.poll();
  if (measures.size() == 1) return quantiles_of(measures.front(), watch);
  const std::size_t half = measures.size() / 2;
  return add(line_barycenter(measures.first(half), watch),
             line_barycenter(measures.subspan(half), watch));
}

LineMap line_map(VectorView<double> x, VectorView<double> y, const Weights& weights, Team& team) {
  const simplex::LinePlan plan = simplex::match_in_order(x, y, 2, weights, team);
  LineMap map;
  std::vector<Index> knot_of = filled<Index>(plan.x.size());
  map.knots = reserved<double>(plan.x.size());
  for (Size row = 0; row < std::ssize(plan.x); ++row) {
    if (row == 0 || plan.x[row].key != map.knots.back()) map.knots.push_back(plan.x[row].key);
    knot_of[row] = static_cast<Index>(std::ssize(map.knots) - 1);
  }
  std::vector<double> totals = filled<double>(map.knots.size());
  for (const auto& shipment : plan.shipments) totals[knot_of[shipment.row]] += shipment.mass;
  map.images = filled<double>(map.knots.size());
  for (const auto& shipment : plan.shipments) {
    const Index knot = knot_of[shipment.row];
    map.images[knot] += shipment.mass / totals[knot] * plan.y[shipment.col].key;
  }
  return map;
}

}  // namespace kantor::geometry
