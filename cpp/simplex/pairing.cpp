#include "simplex/pairing.hpp"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>
#include <vector>

#include "core/hash.hpp"
#include "simplex/shortlist.hpp"

namespace kantor::simplex {
namespace {

constexpr Index kNobody = -1;

// The first of the least.
template <class Value>
Index position_of_least(Index count, Value value) {
  Index position = 0;
  double least = kInfinity;
  for (Index k = 0; k < count; ++k) {
    const double next = value(k);
    position = next < least ? k : position;
    least = std::min(least, next);
  }
  return position;
}

// Whether nearly every row of a sample is the nearest to its own nearest column. Between
// unrelated clouds about half are.
bool are_nearest_mutual(const Cost& cost) {
  constexpr Index kSamples = 8;
  Index misses = 0;
  for (Index k = 0; k < kSamples && misses < 2; ++k) {
    const Index row = pick(0, k, cost.rows());
    const Index col = position_of_least(cost.cols(), [&](Index j) { return cost.at(row, j); });
    misses += position_of_least(cost.rows(), [&](Index i) { return cost.at(i, col); }) != row;
  }
  return misses < 2;
}

// Shortest augmenting paths (Jonker and Volgenant 1987), from flat potentials.
class Matching {
 public:
  explicit Matching(const Shortlist& list)
      : list_(list),
        g_(list.rows()),
        held_(list.rows(), {kNobody, 0, 0}),
        distance_(list.rows(), kInfinity),
        reached_by_(list.rows()),
        col_of_(list.rows(), kNobody) {}

  // Gives each row its nearest column if that is still free, and returns the other rows.
  std::vector<Index> take_nearest() {
    std::vector<Index> left;
    for (Index row = 0; row < list_.rows(); ++row) {
      const std::span<const Arc> arcs = list_.arcs_of(row);
      const auto nearest = std::ranges::min_element(arcs, {}, &Arc::cost);
      if (nearest != arcs.end() && held_[nearest->col].row == kNobody) {
        hold(*nearest);
      } else {
        left.push_back(row);
      }
    }
    return left;
  }

  // Finds a column for `row`, unless that takes more than `budget` steps. Spends them.
  bool augment(Index row, Size& budget) {
    Queue queue;
    std::vector<Index> settled;
    relax(row, 0, queue);
    while (!queue.empty() && --budget > 0) {
      const auto [length, col] = queue.top();
      queue.pop();
      if (length > distance_[col]) continue;
      if (held_[col].row == kNobody) {
        for (const Index passed : settled) g_[passed] -= length - distance_[passed];
        shift_along_path_to(col);
        for (const Index touched : touched_) distance_[touched] = kInfinity;
        touched_.clear();
        return true;
      }
      settled.push_back(col);
      relax(held_[col].row, length - value(held_[col]), queue, length);
    }
    return false;
  }

  Solution solution(double mass) const {
    Solution result{Status::ok, {}, std::vector<double>(g_.size()), g_};
    for (const Index col : col_of_) {
      result.plan.push_back({held_[col], mass});
      result.f[held_[col].row] = value(held_[col]);
    }
    return result;
  }

 private:
  using Item = std::pair<double, Index>;
  using Queue = std::priority_queue<Item, std::vector<Item>, std::greater<>>;

  double value(const Arc& arc) const { return arc.cost - g_[arc.col]; }

  void hold(const Arc& arc) {
    held_[arc.col] = arc;
    col_of_[arc.row] = arc.col;
  }

  // No path is let to come out shorter than `floor` by rounding, so settled columns stay settled.
  void relax(Index row, double offset, Queue& queue, double floor = -kInfinity) {
    for (const Arc& arc : list_.arcs_of(row)) {
      const double length = std::max(offset + value(arc), floor);
      if (!(length < distance_[arc.col])) continue;
      touched_.push_back(arc.col);
      reached_by_[arc.col] = &arc;
      queue.emplace(distance_[arc.col] = length, arc.col);
    }
  }

  void shift_along_path_to(Index col) {
    while (col != kNobody) {
      const Arc& arc = *reached_by_[col];
      col = col_of_[arc.row];
      hold(arc);
    }
  }

  const Shortlist& list_;
  std::vector<double> g_;
  std::vector<Arc> held_;
  std::vector<double> distance_;
  std::vector<const Arc*> reached_by_;
  std::vector<Index> col_of_;
  std::vector<Index> touched_;
};

}  // namespace

std::optional<Solution> pair_off(const Cost& cost, const Marginals& marginals, Team& team) {
  const bool is_assignment = cost.rows() == cost.cols() && !marginals.slack_row &&
                             !marginals.slack_col && is_level(marginals.a) && is_level(marginals.b);
  if (!is_assignment || !are_nearest_mutual(cost)) return std::nullopt;

  const std::vector<double> flat(cost.cols());
  std::vector<Arc> found;
  cost.search({flat, {}, 6, 1, {}}, team, found);
  Shortlist list(cost.rows(), cost.cols());
  list.add(found);

  Matching matching(list);
  const std::vector<Index> left = matching.take_nearest();
  if (std::ssize(left) > cost.rows() / 4) return std::nullopt;
  Size budget = 8 * Size{cost.rows()};
  for (const Index row : left) {
    team.watch().poll();
    if (!matching.augment(row, budget)) return std::nullopt;
  }
  return matching.solution(marginals.a[0]);
}

}  // namespace kantor::simplex
