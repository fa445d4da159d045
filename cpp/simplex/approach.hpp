// The first pivots of a large problem, taken near a guess at the potentials.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "simplex/cost.hpp"
#include "simplex/network_simplex.hpp"
#include "simplex/smoothing.hpp"

namespace kantor::simplex {

// Brings a first tree near the optimum, and returns the number of pivots. Reprice it afterwards.
//
// A first tree has a few dear arcs, which would throw its potentials far from `g`, and the simplex
// would wander. So arcs are priced by their reduced costs under `g`, capped at a reach that keeps
// the potentials nearby (the box-step method of Marsten, Hogan and Blankenship 1975). The box
// follows them and widens until no mass is left on a capped arc.
template <class Mass, int PriceWords>
std::int64_t approach(SpanningTree<Mass, WideInt<PriceWords>>& tree, const Shortlist& all,
                      std::vector<double> g, Watch& watch) {
  using Price = WideInt<PriceWords>;
  // The schedule, found by timing. The first reach is in typical gaps; the rest are in reaches.
  constexpr double kFirstReach = 0.1;
  constexpr double kListed = 0.5;
  constexpr double kTolerance = 0.02;
  constexpr int kFewestStages = 3;
  constexpr int kMostStages = 8;

  const auto cols = static_cast<Index>(g.size());
  const FixedPoint<PriceWords> format(1, 2 * std::uint64_t(cols));
  double reach = kFirstReach * typical_gap(all, g);
  std::int64_t pivots = 0;
  for (int stage = 1; stage <= kMostStages; ++stage, reach *= 4) {
    std::vector<double> f = row_minima(all.rows(), all.arcs(), g);
    replace_unusable(f);
    const auto reduced = [&](const Arc& arc) {
      return std::clamp((arc.cost - g[arc.col] - f[arc.row]) / reach, 0.0, 1.0);
    };
    const auto price_of = [&](const Arc& arc) { return format.encode(reduced(arc)); };

    std::vector<Arc> near;
    std::ranges::copy_if(all.arcs(), std::back_inserter(near),
                         [&](const Arc& arc) { return reduced(arc) < kListed; });
    Shortlist list(all.rows(), cols);
    list.add(near);
    std::vector<Price> prices(near.size());
    std::ranges::transform(list.arcs(), prices.begin(), price_of);
    tree.reprice(price_of);
    pivots += optimise<Mass, Price>(tree, list, prices, format.encode(kTolerance), watch);

    bool is_capped = false;
    tree.for_each_arc([&](const Arc& arc, const Mass& flow) {
      is_capped |= !flow.is_zero() && reduced(arc) == 1;
    });
    if (!is_capped && stage >= kFewestStages) break;
    for (Index col = 0; col < cols; ++col)
      g[col] += reach * format.decode(tree.g()[col] - tree.g()[0]);
    replace_unusable(g);
  }
  return pivots;
}

}  // namespace kantor::simplex
