#include <numeric>
#include <optional>
#include <utility>

#include "core/sum.hpp"
#include "pairwise/matrix.hpp"
#include "simplex/line.hpp"

namespace kantor::pairwise {
namespace {

// A point on a line, with the share of the mass that lies at or before it.
struct Step {
  double position;
  double level;
};

// The quantile functions of one item, line after line.
struct Quantiles {
  const Step* steps;
  Size size;
  bool is_uniform;
};

// Sorts each item along each line, once for all of its pairs.
class Sorted {
 public:
  Sorted(const Collection& collection, Team& team)
      : collection_(collection),
        lines_(collection.points.cols),
        steps_(make_buffer<Step>(collection.entries() * lines_)),
        is_uniform_(collection.size) {
    const int workers =
        team.workers_for(100.0 * static_cast<double>(collection.entries() * lines_));
    team.run(collection.size, workers,
             [&](Size k, int) { sort(static_cast<Index>(k), team.watch()); });
  }

  Quantiles operator[](Index k) const {
    return {steps_.get() + collection_.starts[k] * lines_, collection_[k].size(),
            is_uniform_[k] != 0};
  }

 private:
  void sort(Index index, Watch& watch) {
    const Item item = collection_[index];
    is_uniform_[index] =
        static_cast<char>(std::ranges::min(item.weights) == std::ranges::max(item.weights));
    for (Index line = 0; line < lines_; ++line) {
      watch.poll();
      const std::span steps(
          steps_.get() + collection_.starts[index] * lines_ + Size{line} * item.size(),
          item.ids.size());
      for (Index k = 0; k < item.size(); ++k)
        steps[k] = {collection_.points(item.ids[k], line),
                    is_uniform_[index] != 0 ? 1 : item.weights[k]};
      std::ranges::sort(steps, {}, &Step::position);

      // Summing before dividing keeps equal shares of counts equal. Only the last level is 1, so a
      // merge meets every point, however light.
      CompensatedSum sum;
      for (Step& step : steps) {
        sum.add(step.level);
        step.level = sum.value();
      }
      const double whole = sum.value();
      for (Step& step : steps) step.level = std::min(step.level / whole, 1 - 0x1p-53);
      steps.back().level = 1;
    }
  }

  const Collection& collection_;
  Size lines_;
  Buffer<Step> steps_;
  std::vector<char> is_uniform_;
};

// Merges `kLines` pairs of quantile functions in step, so that their chains of loads overlap, and
// calls `add(lane, mass, gap)` on every shipment.
template <int kLines, class Add>
void merge(const Quantiles& x, const Quantiles& y, Size first, Add add) {
  const Step* left[kLines];
  const Step* right[kLines];
  double level[kLines] = {};
  for (int k = 0; k < kLines; ++k) {
    left[k] = x.steps + (first + k) * x.size;
    right[k] = y.steps + (first + k) * y.size;
  }
  for (Size remaining = x.size + y.size - 1; remaining > 0; --remaining) {
    for (int k = 0; k < kLines; ++k) {
      const double next = std::min(left[k]->level, right[k]->level);
      add(k, next - level[k], left[k]->position - right[k]->position);
      level[k] = next;
      // Neither side goes past its last step.
      const Size is_left = left[k]->level < right[k]->level;
      const Size is_right = right[k]->level < 1 && is_left == 0;
      left[k] += is_left;
      right[k] += is_right;
    }
  }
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

// Between uniform weights no shipment is light, and levels that should be equal are.
bool are_uniform(const Quantiles& x, const Quantiles& y) { return x.is_uniform && y.is_uniform; }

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
  if (p == 2) {
    const auto cost = cost_of([](double gap) { return gap * gap; });
    if (cost && *cost > 1e-200 && *cost < kInfinity) return std::sqrt(*cost);
  }
  // Powers of the gaps could overflow or vanish, so they are measured against the widest.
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

// The same distance from the solver for one line, which sorts again but keeps masses exactly.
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
    const simplex::Transport transport = simplex::solve_line(
        {&x.coordinates[line], x.size, x.dims}, {&y.coordinates[line], y.size, y.dims}, p, weights,
        simplex::Detail::cost_only, alone);
    distances[line] = std::pow(transport.cost, 1 / p) * transport.unit;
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
  const Sorted xs(matrix.xs, team);
  const auto own_ys = matrix.is_symmetric ? nullptr : std::make_unique<Sorted>(matrix.ys, team);
  const Sorted& ys = own_ys ? *own_ys : xs;
  const double work =
      4.0 * static_cast<double>(lines) * (matrix.xs.mean_size() + matrix.ys.mean_size());
  fill(
      matrix, work, team, [] { return nullptr; },
      [&](std::nullptr_t, Index row, Index col) {
        const std::optional<double> distance = by_merging(xs[row], ys[col], lines, ground);
        return distance ? *distance : by_solving(matrix, row, col, ground, team.watch());
      });
}

}  // namespace kantor::pairwise
