// Round a single cycle, the flows differ by one number, and the best is a weighted median.
#include <algorithm>
#include <vector>

#include "graphs/start.hpp"

namespace kantor::graphs {

RootedTree tree_from_cycle(const Clipped& graph, std::span<const FlowMass> surplus, Index root) {
  const Network& network = graph.network;
  LinkSet links(network.arcs() / 2, 1);
  const Basis<FlowMass> basis(network, surplus, hang(network, links, root));
  const RootedTree& tree = basis.tree();
  Index closing = 0;
  while (tree.up[network.tail(closing)] == closing || tree.up[network.head(closing)] == closing + 1)
    closing += 2;

  // Each arc of the cycle, with the mass that must be sent round it for the arc's flow to vanish.
  // In between, the cost is linear.
  struct Kink {
    FlowMass mass;
    Index place;  // rises along the cycle, from where it leaves the root
    Index arc;

    // Of tied arcs, those before the cut point back to the root and the others on to it, as the
    // idle arcs of a tree do.
    bool precedes(const Kink& other) const {
      return mass == other.mass ? place > other.place : mass < other.mass;
    }
  };
  std::vector<Kink> kinks{{{}, 0, closing}};
  kinks.reserve(network.nodes());
  Index ahead = network.head(closing);
  Index behind = network.tail(closing);
  for (Size k = std::ssize(tree.order) - 1; ahead != behind; --k) {
    const Index node = tree.order[k];
    const auto count = static_cast<Index>(kinks.size());
    if (node == ahead) {
      kinks.push_back({-basis.upward(node), count, tree.up[node]});
      ahead = network.head(tree.up[node]);
    } else if (node == behind) {
      kinks.push_back({basis.upward(node), -count, tree.up[node] ^ 1});
      behind = network.head(tree.up[node]);
    }
  }

  double slope = 0;
  for (const Kink& kink : kinks) slope -= graph.length(kink.arc ^ 1);
  std::span<Kink> candidates(kinks);
  while (candidates.size() > 1) {
    const std::span<Kink> lower = candidates.first(candidates.size() / 2);
    std::ranges::nth_element(candidates, lower.end(), [](const Kink& left, const Kink& right) {
      return left.precedes(right);
    });
    double rise = 0;
    for (const Kink& kink : lower) rise += graph.length(kink.arc) + graph.length(kink.arc ^ 1);
    const bool is_beyond = slope + rise < 0;
    slope += is_beyond ? rise : 0;
    candidates = is_beyond ? candidates.subspan(lower.size()) : lower;
  }
  links[candidates[0].arc / 2] = 0;
  return hang(network, links, root);
}

}  // namespace kantor::graphs
