#include "graphs/start.hpp"

namespace kantor::graphs {
namespace {

// Paths serve this many ends in a few rounds, whatever the graph.
constexpr Index kFewEnds = 64;

RootedTree breadth_first(const Network& network, Index root) {
  return hang(network, LinkSet(network.arcs() / 2, 1), root);
}

// Much longer than a square lattice of its size, as a ring or a ladder is.
bool is_thin(const Network& network, Index root) {
  const RootedTree tree = breadth_first(network, root);
  Size depth = 0;
  for (Index node = tree.order.back(); node != root; node = network.head(tree.up[node])) ++depth;
  return depth * depth > 25 * Size{network.nodes()};
}

}  // namespace

// Paths take more rounds the more ends lie along one of them; pivots on thin graphs are few.
RootedTree first_tree(const Clipped& graph, std::span<const FlowMass> surplus, Index root,
                      Watch& watch) {
  if (graph.network.is_tree()) return breadth_first(graph.network, root);
  const bool suits_paths = count_ends(surplus) <= kFewEnds || !is_thin(graph.network, root);
  return (suits_paths ? tree_from_paths : tree_from_clusters)(graph, surplus, root, watch);
}

}  // namespace kantor::graphs
