// Least-cost flow on the edges of a graph.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "core/watch.hpp"
#include "simplex/arc.hpp"
#include "simplex/masses.hpp"
#include "simplex/network_simplex.hpp"

namespace kantor::simplex {

using FlowMass = WideInt<2>;

// The network simplex on the arcs of a graph, from a given spanning tree.
//
// A flow is a transport problem in which each node is both a row and a column, joined by a free
// arc. That arc holds more than can ever pass through the node, so it never leaves the tree.
template <class Mass, class Price>
class FlowSimplex {
 public:
  // Each arc of `tree` points the way its mass goes, or to the root if it has none, which makes
  // the tree strongly feasible.
  FlowSimplex(std::vector<Loaded<Mass>> tree, Index root, std::span<const Mass> surplus)
      : nodes_(static_cast<Index>(surplus.size())),
        tree_(nodes_, nodes_, root, with_free_arcs(std::move(tree), surplus)) {}

  // Pivots until no arc has a reduced cost under `-tolerance`, and returns the number of pivots.
  template <class Format>
  std::int64_t run(std::span<const Arc> arcs, const Format& format, double tolerance,
                   Watch& watch) {
    Shortlist list(nodes_, nodes_);
    list.add(arcs);
    const auto price_of = [&](const Arc& arc) { return format.encode(arc.cost); };
    std::vector<Price> prices(list.arcs().size());
    std::ranges::transform(list.arcs(), prices.begin(), price_of);
    tree_.reprice(price_of);
    return optimise<Mass, Price>(tree_, list, prices, format.encode(tolerance), watch);
  }

  // Calls `visit(arc, flow)` on the arcs of the graph that are in the tree.
  template <class Visit>
  void for_each_arc(Visit visit) const {
    tree_.for_each_arc([&](const Arc& arc, const Mass& mass) {
      if (arc.row != arc.col) visit(arc, mass);
    });
  }

  Price potential(Index node) const { return tree_.g()[0] - tree_.g()[node]; }

 private:
  static std::vector<Loaded<Mass>> with_free_arcs(std::vector<Loaded<Mass>> basis,
                                                  std::span<const Mass> surplus) {
    Mass plenty = Mass::one();
    for (const Mass& mass : surplus) plenty += mass.is_negative() ? -mass : mass;
    for (Index node = 0; node < std::ssize(surplus); ++node)
      basis.push_back({{node, node, 0}, plenty});
    return basis;
  }

  Index nodes_;
  SpanningTree<Mass, Price> tree_;
};

// An edge is an arc between two nodes, whose cost is its length.
struct Flow {
  // A spanning tree of the graph. Each edge points the way its mass goes.
  std::vector<Loaded<FlowMass>> tree;

  // Falls by an edge's length along each edge of the tree, and by no more along any other.
  std::vector<double> potentials;

  std::int64_t pivots = 0;
};

// For undirected edges of similar lengths. `surplus` is what each node sends, and adds up to zero.
// The first tree is the one that prefers the earlier of `ranked`, which must connect the graph.
// Lengths are rounded to 2^-60 of the longest, times the number of nodes.
Flow solve_flow(std::span<const Arc> edges, std::span<const Arc> ranked,
                std::span<const FlowMass> surplus, Watch& watch);

}  // namespace kantor::simplex
