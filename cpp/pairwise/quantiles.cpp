#include "pairwise/quantiles.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include "core/sort.hpp"
#include "simplex/leaks.hpp"

namespace kantor::pairwise {
namespace {

Quantiles sort_item(const Collection& collection, Index index, Step* steps, Watch& watch) {
  const Item item = collection[index];
  const auto [lightest, heaviest] = std::ranges::minmax(item.weights);
  const Quantiles quantiles{steps, item.size(), lightest == heaviest};
  std::vector<Keyed<double>> sorted = filled<Keyed<double>>(item.size());
  for (Index line = 0; line < collection.points.cols; ++line, steps += item.size()) {
    watch.poll();
    for (Index k = 0; k < item.size(); ++k) sorted[k] = {collection.points(item.ids[k], line), k};
    sort_by_key(sorted, watch, Spread::evenly);
    for (Index k = 0; k < item.size(); ++k)
      steps[k] = {sorted[k].key, quantiles.is_uniform ? 1 : item.weights[sorted[k].index]};
    accumulate_levels(std::span(steps, item.size()), kUnderOne);
  }
  return quantiles;
}

// Calls `add(lane, mass, gap)` on every shipment of the `kLines` lines from `first` on.
template <int kLines, class Add>
void merge(const Quantiles& x, const Quantiles& y, Size first, Add add) {
  std::array<const Step*, kLines> rows;
  std::array<const Step*, kLines> cols;
  for (int k = 0; k < kLines; ++k) {
    rows[k] = x.steps + (first + k) * x.size;
    cols[k] = y.steps + (first + k) * y.size;
  }
  merge_steps(rows, cols, x.size + y.size,
              [&](std::size_t lane, const Step* row, const Step* col, double mass) {
                add(static_cast<Size>(lane), mass, row->position - col->position);
              });
}

// Folds `combine(so_far, mass, gap)` over the shipments on all lines, in several running values
// that `join` brings together.
template <class Value, class Combine, class Join>
Value fold(const Quantiles& x, const Quantiles& y, Size lines, Combine combine, Join join) {
  constexpr int kLanes = 4;
  Value lanes[kLanes] = {};
  const auto add = [&](Size lane, double mass, double gap) {
    lanes[lane] = combine(lanes[lane], mass, gap);
  };
  if (x.is_uniform && y.is_uniform && x.size == y.size) {
    const double mass = 1.0 / static_cast<double>(x.size);
    const auto gap = [&](Size k) { return x.steps[k].position - y.steps[k].position; };
    Size k = 0;
    for (; k + kLanes <= x.size * lines; k += kLanes) {
      for (int lane = 0; lane < kLanes; ++lane) add(lane, mass, gap(k + lane));
    }
    for (; k < x.size * lines; ++k) add(0, mass, gap(k));
  } else {
    Size line = 0;
    for (; line + kLanes <= lines; line += kLanes) merge<kLanes>(x, y, line, add);
    for (; line < lines; ++line) merge<1>(x, y, line, add);
  }
  return std::accumulate(lanes, lanes + kLanes, Value{}, join);
}

// The cost of the shipments, and what it would be if each had mass 1.
struct Cost {
  double value = 0;
  double unweighted = 0;

  Cost operator+(const Cost& other) const {
    return {value + other.value, unweighted + other.unweighted};
  }
};

// Between uniform weights, levels that should be equal are. No shipment is light either, unless
// the sizes are large and have few common factors.
bool are_uniform(const Quantiles& x, const Quantiles& y) {
  constexpr Size kMostParts = Size{1} << 20;
  return x.is_uniform && y.is_uniform &&
         (x.size == y.size || x.size * y.size <= kMostParts ||
          std::lcm(x.size, y.size) <= kMostParts);
}

// A mass is a difference of levels, so it is off by a few roundings of 1, however small it is.
// Gives nothing if that could show in the ninth digit, or if the rounding of the weights could show
// in the fifth when moved at the average cost of a shipment.
template <class Power>
std::optional<double> total_cost(const Quantiles& x, const Quantiles& y, Size lines,
                                 double rounding, Power power) {
  if (are_uniform(x, y)) {
    const auto add = [=](double sum, double mass, double gap) { return sum + mass * power(gap); };
    return fold<double>(x, y, lines, add, std::plus<>());
  }
  const auto add = [=](const Cost& sum, double mass, double gap) {
    const double each = power(gap);
    return sum + Cost{mass * each, each};
  };
  const Cost cost = fold<Cost>(x, y, lines, add, std::plus<>());
  const double average = cost.unweighted / static_cast<double>(x.size + y.size);
  if (4 * kEpsilon * cost.unweighted <= 1e-9 * cost.value &&
      rounding * average <= 1e-5 * cost.value)
    return cost.value;
  return std::nullopt;
}

std::optional<double> by_merging(const Quantiles& x, const Quantiles& y, Size lines,
                                 const Ground& ground) {
  const double p = ground.p;
  const auto cost_of = [&](auto power) { return total_cost(x, y, lines, ground.rounding, power); };
  if (p == 1) return cost_of([](double gap) { return std::abs(gap); });
  const auto plain = p == 2 ? cost_of([](double gap) { return gap * gap; })
                            : cost_of([p](double gap) { return std::pow(std::abs(gap), p); });
  if (plain && *plain > 1e-200 && *plain < kInfinity) return ground.root(*plain);

  // Powers of the gaps may have overflowed or vanished, so they are measured against the widest.
  const auto greater = [](double first, double second) { return std::max(first, second); };
  const auto widen = [is_exact = are_uniform(x, y)](double most, double mass, double gap) {
    return std::max(most, is_exact && mass == 0 ? 0 : std::abs(gap));
  };
  const auto unit = fold<double>(x, y, lines, widen, greater);
  if (unit == 0) return 0;
  const auto power = [=](double gap) { return std::pow(std::min(std::abs(gap) / unit, 1.0), p); };
  const auto cost = cost_of(power);
  if (!cost) return std::nullopt;
  return unit * std::pow(*cost, 1 / p);
}

// Whether the solver could drop a shipment as a leak, by the rule of simplex/leaks.hpp.
bool may_leak(const Quantiles& x, const Quantiles& y, const Ground& ground) {
  double widest = 0;
  double widest_in_bulk = 0;
  merge<1>(x, y, 0, [&](Size, double mass, double gap) {
    widest = std::max(widest, std::abs(gap));
    widest_in_bulk = std::max(widest_in_bulk, mass > 2 * ground.rounding ? std::abs(gap) : 0);
  });
  return widest > ground.root(simplex::kHeadroom) * widest_in_bulk;
}

}  // namespace

SortedLines::SortedLines(const Collection& xs, const Collection& ys, Team& team)
    : lines_(xs.points.cols), first_col_(&xs == &ys ? 0 : xs.size), items_(first_col_ + ys.size) {
  const Size first_entry = xs.starts[first_col_];
  const Size steps = (first_entry + ys.entries()) * lines_;
  steps_ = make_buffer<Step>(steps);
  const int workers = team.workers_for(50 * static_cast<double>(steps));
  team.run(std::ssize(items_), workers, [&](Size task, int) {
    const bool is_row = task < first_col_;
    const Collection& side = is_row ? xs : ys;
    const auto index = static_cast<Index>(is_row ? task : task - first_col_);
    const Size entry = (is_row ? 0 : first_entry) + side.starts[index];
    items_[task] = sort_item(side, index, steps_.get() + entry * lines_, team.watch());
  });
}

// Weights in double precision leak too little to pass the test in `total_cost`.
std::optional<double> SortedLines::distance(Index row, Index col, const Ground& ground) const {
  const Quantiles& x = items_[row];
  const Quantiles& y = items_[first_col_ + col];
  if (lines_ == 1 && ground.rounding > 1e-12 && !are_uniform(x, y) && may_leak(x, y, ground))
    return std::nullopt;
  const std::optional<double> distance = by_merging(x, y, lines_, ground);
  return distance && std::isfinite(*distance) ? distance : std::nullopt;
}

}  // namespace kantor::pairwise
