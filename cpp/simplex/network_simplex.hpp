// The primal network simplex on a shortlist of arcs.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "core/watch.hpp"
#include "simplex/cost.hpp"
#include "simplex/shortlist.hpp"
#include "simplex/spanning_tree.hpp"

namespace kantor::simplex {

// Pivots until no listed arc has a reduced cost under `-tolerance`, and returns their number.
// `prices[k]` is the price of `list.arcs()[k]`.
//
// Block search (Grigoriadis 1986): go round the rows, and after each block of arcs take the best
// one seen. Once violated arcs are scarce, the next few searches start about the row that the tree
// was last cut at, since that is where new ones appear.
template <class Mass, class Price>
std::int64_t optimise(SpanningTree<Mass, Price>& tree, const Shortlist& list,
                      std::span<const Price> prices, const Price& tolerance, Watch& watch) {
  constexpr Size kArcsBetweenPolls = Size{1} << 16;
  constexpr int kLocalSearches = 8;
  const std::span<const Arc> arcs = list.arcs();
  const Index* const cols = list.cols().data();
  const Price* const g = tree.g().data();
  const Index rows = list.rows();
  const auto block = static_cast<Size>(3 * std::sqrt(static_cast<double>(tree.g().size())));
  const auto half_block =
      static_cast<Index>(std::min<Size>(block / 2 * rows / (std::ssize(arcs) + 1), rows));
  const bool is_large = std::ssize(tree.g()) >= kManyColumns;

  std::int64_t pivots = 0;
  std::int64_t reported = 0;
  Size until_poll = kArcsBetweenPolls;
  Index row = 0;
  std::int64_t local_searches = 0;
  while (true) {
    Price least = -tolerance;
    Size entering = -1;
    Size seen = 0;
    for (Index left = rows; left > 0 && (entering < 0 || seen < block); --left) {
      const Size begin = list.begin(row);
      const Size end = list.begin(row + 1);
      if (begin == end) {
        // A whole run of rows without arcs is passed at once.
        const Index next = end < std::ssize(arcs) ? arcs[end].row : rows;
        left -= next - row - 1;
        row = next < rows ? next : 0;
        continue;
      }
      const Price f = tree.f(row);
      for (Size k = begin; k < end; ++k) {
        const Price reduced_cost = prices[k] - f - g[cols[k]];
        const bool better = reduced_cost < least;
        least = better ? reduced_cost : least;
        entering = better ? k : entering;
      }
      seen += end - begin;
      row = row + 1 < rows ? row + 1 : 0;
    }
    if (entering < 0) break;

    const Index leaving_row = tree.pivot(arcs[entering], prices[entering], least);
    local_searches = is_large && seen > 2 * block ? kLocalSearches : local_searches - 1;
    if (local_searches > 0) row = std::max(leaving_row - half_block, 0);
    ++pivots;
    until_poll -= seen;
    if (until_poll < 0) {
      watch.count_steps(pivots - std::exchange(reported, pivots));
      watch.poll();
      until_poll = kArcsBetweenPolls;
    }
  }
  watch.count_steps(pivots - reported);
  return pivots;
}

}  // namespace kantor::simplex
