#include "graphs/start.hpp"

#include "core/indices.hpp"

namespace kantor::graphs {
namespace {

// Paths serve this many ends in some tens of rounds, whatever the graph.
constexpr Index kFewEnds = 400;

// A hub takes a search, and a distance to each other end. More hubs need many ends each.
constexpr Size kHubs = 48;
constexpr Size kMostHubs = 100;
constexpr Size kMostDistances = Size{1} << 25;

Ends find_ends(std::span<const FlowMass> surplus) {
  Ends ends;
  for (Index node = 0; node < std::ssize(surplus); ++node) {
    if (surplus[node].is_zero()) continue;
    (surplus[node].is_negative() ? ends.sinks : ends.sources).push_back(node);
  }
  return ends;
}

bool has_hubs(const Ends& ends) {
  const auto [few, many] = std::minmax({std::ssize(ends.sources), std::ssize(ends.sinks)});
  return are_hubs(few, many);
}

// Rounds of paths have a long tail where many sources and sinks are mingled in a well-linked graph.
// Scaling does not, but it leaves the simplex much to do unless the arcs are of similar lengths.
bool suits_scaling(const Clipped& graph, std::span<const FlowMass> surplus) {
  constexpr Index kLeastEnds = 20'000;
  constexpr Size kLeastDegree = 5;
  const Network& network = graph.network;
  if (count_ends(surplus) < kLeastEnds || network.arcs() < kLeastDegree * network.nodes())
    return false;
  const double longest = graph.longest();
  Size mingled = 0;
  Size short_ones = 0;
  for (Index arc = 0; arc < network.arcs(); ++arc) {
    mingled +=
        Size{surplus[network.tail(arc)].is_negative() != surplus[network.head(arc)].is_negative()};
    short_ones += Size{graph.length(arc) <= longest / 32};
  }
  return 4 * mingled > network.arcs() && 8 * short_ones < network.arcs();
}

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

// Hundreds of passes visit every node, so neighbours had better be near in memory.
template <class Method>
RootedTree in_order(Method method, const Clipped& graph, std::span<const FlowMass> surplus,
                    std::span<const Index> order, Watch& watch) {
  const Network& given = graph.network;
  const std::vector<Index> ranks = positions_of(order, given.nodes());
  std::vector<double> lengths(given.arcs());
  for (Index arc = 0; arc < given.arcs(); ++arc) lengths[arc] = graph.length(arc);
  const Network network = renumber(given, ranks, given.nodes(), lengths);
  std::vector<FlowMass> ordered(order.size());
  std::ranges::transform(order, ordered.begin(), [&](Index node) { return surplus[node]; });
  const RootedTree tree = method({network, graph.ceiling}, ordered, 0, watch);

  LinkSet links(given.arcs() / 2);
  for (const Index node : tree.below_root()) links[network.edge(tree.up[node]) / 2] = 1;
  return hang(given, links, order[0]);
}

}  // namespace

bool are_hubs(Size few, Size many) {
  const bool are_few = few <= kHubs || (few <= kMostHubs && many >= 100 * few);
  return few == 1 ||
         (are_few && few + many > kFewEnds && (few <= 4 || few * many <= kMostDistances));
}

// Paths take more rounds the more ends lie along one of them; pivots on thin graphs are few.
RootedTree first_tree(const Clipped& graph, std::span<const FlowMass> surplus, Index root,
                      Team& team) {
  Watch& watch = team.watch();
  const Network& network = graph.network;
  if (network.is_tree()) return breadth_first(network, root);
  if (network.arcs() / 2 == network.nodes()) return tree_from_cycle(graph, surplus, root);
  if (const Ends ends = find_ends(surplus); has_hubs(ends))
    return tree_from_hubs(graph, surplus, ends, root, team);
  if (count_ends(surplus) <= kFewEnds) return tree_from_paths(graph, surplus, root, watch);
  const RootedTree tree = breadth_first(network, root);
  if (is_thin(network, tree)) return tree_from_clusters(graph, surplus, root, team);
  const auto method = suits_scaling(graph, surplus) ? tree_from_scaling : tree_from_paths;
  return in_order(method, graph, surplus, tree.order, watch);
}

}  // namespace kantor::graphs
