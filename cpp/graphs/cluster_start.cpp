// A start from the same problem on a graph of at most half the size.
#include <algorithm>
#include <vector>

#include "graphs/start.hpp"

namespace kantor::graphs {
namespace {

// Each cluster is a tree of links about a centre.
struct Clusters {
  Index count = 0;
  std::vector<Index> of_node;
  std::vector<double> offset;  // how far each node is from the centre
  LinkSet links;
};

// Pairs each node with its nearest free neighbour. If that is much farther than its nearest
// neighbour of all, it joins the cluster of that one.
Clusters find_clusters(const Clipped& graph) {
  constexpr double kDetour = 3;
  const Network& network = graph.network;
  Clusters clusters{0, std::vector<Index>(network.nodes(), -1),
                    std::vector<double>(network.nodes()), LinkSet(network.arcs() / 2)};
  // One-way links are as good as any: the simplex soon replaces those that point the wrong way.
  const auto span_of = [&](Network::Step step) {
    return std::min(graph.length(step.arc), graph.length(step.arc ^ 1));
  };
  for (Index node = 0; node < network.nodes(); ++node) {
    if (clusters.of_node[node] >= 0) continue;
    const auto step = std::ranges::min(network.steps_from(node), {}, [&](Network::Step candidate) {
      return span_of(candidate) * (clusters.of_node[candidate.head] < 0 ? 1 : kDetour);
    });
    clusters.links[step.arc / 2] = 1;
    if (clusters.of_node[step.head] < 0) {
      clusters.of_node[step.head] = clusters.count++;
      clusters.offset[node] = clusters.offset[step.head] = span_of(step) / 2;
    } else {
      clusters.offset[node] = clusters.offset[step.head] + span_of(step);
    }
    clusters.of_node[node] = clusters.of_node[step.head];
  }
  return clusters;
}

// Its edges are numbered as the arcs of the fine network.
Network contract(const Clipped& graph, const Clusters& clusters) {
  const Network& fine = graph.network;
  std::vector<double> lengths(fine.arcs());
  for (Index arc = 0; arc < fine.arcs(); ++arc) {
    lengths[arc] =
        clusters.offset[fine.tail(arc)] + graph.length(arc) + clusters.offset[fine.head(arc)];
  }
  return renumber(fine, clusters.of_node, clusters.count, lengths);
}

}  // namespace

RootedTree tree_from_clusters(const Clipped& graph, std::span<const FlowMass> surplus, Index root,
                              Team& team) {
  Clusters clusters = find_clusters(graph);
  const Network network = contract(graph, clusters);
  std::vector<FlowMass> sums(clusters.count);
  for (Size node = 0; node < std::ssize(surplus); ++node)
    sums[clusters.of_node[node]] += surplus[node];

  const Clipped coarse{network, kInfinity};
  Basis<FlowMass> basis(network, sums, first_tree(coarse, sums, clusters.of_node[root], team));
  if (!network.is_tree()) basis.optimise(coarse, coarse.format<1>(), 0, team.watch());
  for (const Index node : basis.tree().below_root())
    clusters.links[network.edge(basis.arc(node)) / 2] = 1;
  return hang(graph.network, clusters.links, root);
}

}  // namespace kantor::graphs
