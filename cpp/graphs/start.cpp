#include "graphs/start.hpp"

#include "core/indices.hpp"

namespace kantor::graphs {
namespace {

// Paths serve this many ends in some tens of rounds, whatever the graph.
constexpr Index kFewEnds = 400;

RootedTree breadth_first(const Network& network, Index root) {
  return hang(network, LinkSet(network.arcs() / 2, 1), root);
}

// Much longer than a square lattice of its size, as a ladder is.
bool is_thin(const Network& network, const RootedTree& tree) {
  Size depth = 0;
  for (Index node = tree.order.back(); node != tree.root(); node = network.head(tree.up[node]))
    ++depth;
  return depth * depth > 25 * Size{network.nodes()};
}

// Hundreds of rounds visit every node, so neighbours had better be near in memory.
RootedTree paths_in_order(const Clipped& graph, std::span<const FlowMass> surplus,
                          std::span<const Index> order, Watch& watch) {
  const Network& given = graph.network;
  const std::vector<Index> ranks = positions_of(order, given.nodes());
  std::vector<double> lengths(given.arcs());
  for (Index arc = 0; arc < given.arcs(); ++arc) lengths[arc] = graph.length(arc);
  const Network network = renumber(given, ranks, given.nodes(), lengths);
  std::vector<FlowMass> ordered(order.size());
  std::ranges::transform(order, ordered.begin(), [&](Index node) { return surplus[node]; });
  const RootedTree tree = tree_from_paths({network, graph.ceiling}, ordered, 0, watch);

  LinkSet links(given.arcs() / 2);
  for (const Index node : tree.below_root()) links[network.edge(tree.up[node]) / 2] = 1;
  return hang(given, links, order[0]);
}

}  // namespace

// Paths take more rounds the more ends lie along one of them; pivots on thin graphs are few.
RootedTree first_tree(const Clipped& graph, std::span<const FlowMass> surplus, Index root,
                      Watch& watch) {
  const Network& network = graph.network;
  if (network.is_tree()) return breadth_first(network, root);
  if (network.arcs() / 2 == network.nodes()) return tree_from_cycle(graph, surplus, root);
  if (count_ends(surplus) <= kFewEnds) return tree_from_paths(graph, surplus, root, watch);
  const RootedTree tree = breadth_first(network, root);
  if (is_thin(network, tree)) return tree_from_clusters(graph, surplus, root, watch);
  return paths_in_order(graph, surplus, tree.order, watch);
}

}  // namespace kantor::graphs
