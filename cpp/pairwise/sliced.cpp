#include <numeric>
#include <utility>

#include "pairwise/matrix.hpp"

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

      // Summing before dividing keeps equal shares of counts equal, and ends at exactly 1.
      double sum = 0;
      for (Step& step : steps) step.level = sum += step.level;
      for (Step& step : steps) step.level /= sum;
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
      // Nothing is left to ship at level 1, and neither side goes past its first step there.
      const Size is_left = left[k]->level < right[k]->level;
      const Size is_right = right[k]->level < 1 && is_left == 0;
      left[k] += is_left;
      right[k] += is_right;
    }
  }
}

// Folds `combine(so_far, mass, gap)` over the shipments on all lines, in several running values
// that `join` brings together.
template <class Combine, class Join>
double fold(const Quantiles& x, const Quantiles& y, Size lines, Combine combine, Join join) {
  constexpr int kLanes = 4;
  double lanes[kLanes] = {};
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
  return std::accumulate(lanes, lanes + kLanes, 0.0, join);
}

template <class Power>
double total_cost(const Quantiles& x, const Quantiles& y, Size lines, Power power) {
  const auto add = [=](double sum, double mass, double gap) { return sum + mass * power(gap); };
  return fold(x, y, lines, add, std::plus<>());
}

double distance(const Quantiles& x, const Quantiles& y, Size lines, double p) {
  if (p == 1) return total_cost(x, y, lines, [](double gap) { return std::abs(gap); });
  if (p == 2) {
    const double cost = total_cost(x, y, lines, [](double gap) { return gap * gap; });
    if (cost > 1e-200 && cost < kInfinity) return std::sqrt(cost);
  }
  // Powers of the gaps could overflow or vanish, so they are measured against the widest.
  const auto greater = [](double first, double second) { return std::max(first, second); };
  const auto widen = [](double most, double mass, double gap) {
    return std::max(most, mass > 0 ? std::abs(gap) : 0);
  };
  const double unit = fold(x, y, lines, widen, greater);
  if (unit == 0) return 0;
  const auto power = [=](double gap) { return std::pow(std::min(std::abs(gap) / unit, 1.0), p); };
  return unit * std::pow(total_cost(x, y, lines, power), 1 / p);
}

}  // namespace

void fill_sliced(const Matrix& matrix, double p, Team& team) {
  const Size lines = matrix.xs.points.cols;
  const Sorted xs(matrix.xs, team);
  const auto own_ys = matrix.is_symmetric ? nullptr : std::make_unique<Sorted>(matrix.ys, team);
  const Sorted& ys = own_ys ? *own_ys : xs;
  const double work =
      4.0 * static_cast<double>(lines) * (matrix.xs.mean_size() + matrix.ys.mean_size());
  fill(
      matrix, work, team, [] { return nullptr; },
      [&](std::nullptr_t, Index row, Index col) { return distance(xs[row], ys[col], lines, p); });
}

}  // namespace kantor::pairwise
