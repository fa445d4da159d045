// A spanning tree with the flow that it carries, and its improvement by the simplex.
#pragma once

#include <algorithm>
#include <cstdint>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "graphs/network.hpp"
#include "simplex/flow.hpp"

namespace kantor::graphs {

// A network whose arcs count as no longer than a ceiling.
struct Clipped {
  const Network& network;
  double ceiling;

  double length(Index arc) const { return std::min(network.length(arc), ceiling); }
  double longest() const {
    double longest = 0;
    for (Index arc = 0; arc < network.arcs(); ++arc) longest = std::max(longest, length(arc));
    return longest;
  }

  // Holds any sum or difference of two paths.
  template <int Words>
  FixedPoint<Words> format() const {
    return {longest(), 2 * std::uint64_t(network.nodes())};
  }
};

template <class Mass>
class Basis {
 public:
  // `surplus` is what each node sends, and adds up to zero.
  Basis(const Network& network, std::span<const Mass> surplus, RootedTree tree)
      : network_(network), surplus_(surplus), tree_(std::move(tree)) {
    load();
  }

  const RootedTree& tree() const { return tree_; }

  // The surplus of a node's subtree.
  const Mass& upward(Index node) const { return upward_[node]; }

  // The arc between a node and its parent that carries mass, or the one up if neither does.
  Index arc(Index node) const {
    return tree_.up[node] ^ Index { upward_[node].is_negative() };
  }
  Mass mass(Index node) const {
    return upward_[node].is_negative() ? -upward_[node] : upward_[node];
  }

  // They fall by an arc's price along each arc of the tree, and are zero at the root.
  template <int Words>
  std::vector<WideInt<Words>> potentials(const Clipped& graph,
                                         const FixedPoint<Words>& format) const {
    std::vector<WideInt<Words>> all(network_.nodes());
    for (const Index node : tree_.below_root()) {
      const auto price = format.encode(graph.length(arc(node)));
      all[node] =
          all[network_.head(tree_.up[node])] + (upward_[node].is_negative() ? -price : price);
    }
    return all;
  }

  // Pivots until no arc has a reduced cost under `-tolerance`, and returns the number of pivots.
  template <int Words>
  std::int64_t optimise(const Clipped& graph, const FixedPoint<Words>& format, double tolerance,
                        Watch& watch) {
    const auto priced = [&](Index arc) {
      return simplex::Arc{network_.tail(arc), network_.head(arc), graph.length(arc)};
    };
    std::vector<simplex::Loaded<Mass>> loads;
    loads.reserve(2 * tree_.order.size());
    for (const Index node : tree_.below_root()) loads.push_back({priced(arc(node)), mass(node)});
    std::vector<simplex::Arc> arcs(network_.arcs());
    std::ranges::transform(network_.steps(), arcs.begin(), priced, &Network::Step::arc);

    simplex::FlowSimplex<Mass, WideInt<Words>> solver(std::move(loads), tree_.root(), surplus_);
    const std::int64_t pivots = solver.run(arcs, format, tolerance, watch);
    LinkSet links(network_.arcs() / 2);
    solver.for_each_arc([&](const simplex::Arc& arc, const Mass&) {
      links[network_.link_between(arc.row, arc.col)] = 1;
    });
    tree_ = hang(network_, links, tree_.root());
    load();
    return pivots;
  }

 private:
  void load() {
    upward_.assign(surplus_.begin(), surplus_.end());
    for (const Index node : tree_.below_root() | std::views::reverse)
      upward_[network_.head(tree_.up[node])] += upward_[node];
  }

  const Network& network_;
  std::span<const Mass> surplus_;
  RootedTree tree_;
  std::vector<Mass> upward_;
};

}  // namespace kantor::graphs
