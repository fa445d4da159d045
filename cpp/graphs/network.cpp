#include "graphs/network.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/buffer.hpp"
#include "core/disjoint_sets.hpp"

namespace kantor::graphs {

Network::Network(const Edges& edges) : is_symmetric_(!edges.directed), begin_(edges.nodes + 1) {
  merge_edges(edges);
  join_components(edges.nodes);
  list_steps();
}

void Network::add_link(Index first, Index second) {
  for (const Index tail : {first, second}) {
    tails_.push_back(tail);
    lengths_.push_back(kInfinity);
    edges_.push_back(-1);
  }
}

// Edges are grouped by their lower end, so those between two nodes meet while one is at hand.
void Network::merge_edges(const Edges& edges) {
  std::vector<Index> first(edges.nodes, -1);
  std::vector<Index> next(edges.tails.size());
  for (Index edge = edges.lengths.size - 1; edge >= 0; --edge) {
    if (edges.tails[edge] != edges.heads[edge] && edges.lengths[edge] < kInfinity)
      next[edge] = std::exchange(first[std::min(edges.tails[edge], edges.heads[edge])], edge);
  }
  tails_ = reserved<Index>(2 * next.size());
  lengths_ = reserved<double>(2 * next.size());
  edges_ = reserved<Index>(2 * next.size());

  std::vector<Index> latest_arc_to(edges.nodes, -1);
  for (Index low = 0; low < edges.nodes; ++low) {
    const Index first_arc = arcs();
    for (Index edge = first[low]; edge >= 0; edge = next[edge]) {
      const Index high = std::max(edges.tails[edge], edges.heads[edge]);
      if (latest_arc_to[high] < first_arc) {
        latest_arc_to[high] = arcs();
        add_link(low, high);
      }
      // Of two equal edges, an arc stands for the one that points its way.
      const Index along = latest_arc_to[high] + static_cast<Index>(edges.tails[edge] == high);
      const double length = edges.lengths[edge];
      if (length <= lengths_[along]) {
        lengths_[along] = length;
        edges_[along] = edge;
      }
      if (!edges.directed && length < lengths_[along ^ 1]) {
        lengths_[along ^ 1] = length;
        edges_[along ^ 1] = edge;
      }
    }
  }
}

void Network::join_components(Index nodes) {
  DisjointSets components(nodes);
  Index count = nodes;
  for (Index arc = 0; arc < arcs() && count > 1; arc += 2)
    count -= static_cast<Index>(components.unite(tail(arc), head(arc)));
  for (Index node = 1; node < nodes && count > 1; ++node) {
    if (components.unite(0, node)) add_link(0, node);
  }
}

void Network::list_steps() {
  for (const Index tail : tails_) ++begin_[tail];
  std::partial_sum(begin_.begin(), begin_.end(), begin_.begin());
  steps_ = filled<Step>(arcs());
  for (Index arc = arcs() - 1; arc >= 0; --arc) steps_[--begin_[tail(arc)]] = {head(arc), arc};
}

// Searching the shorter list makes the links of a whole tree take linear time.
Index Network::link_between(Index first, Index second) const {
  if (steps_from(second).size() < steps_from(first).size()) std::swap(first, second);
  return std::ranges::find(steps_from(first), second, &Step::head)->arc / 2;
}

Network renumber(const Network& network, std::span<const Index> numbers, Index count,
                 std::span<const double> lengths) {
  std::vector<Index> tails(network.arcs());
  std::vector<Index> heads(network.arcs());
  for (Index arc = 0; arc < network.arcs(); ++arc)
    tails[arc] = heads[arc ^ 1] = numbers[network.tail(arc)];
  return Network({count, tails, heads, {lengths.data(), network.arcs()}, true});
}

RootedTree hang(const Network& network, const LinkSet& links, Index root) {
  RootedTree tree{{root}, std::vector<Index>(network.nodes(), -1)};
  tree.order.reserve(network.nodes());
  for (Size k = 0; k < std::ssize(tree.order); ++k) {
    for (const auto [head, arc] : network.steps_from(tree.order[k])) {
      if (links[arc / 2] == 0 || tree.up[head] >= 0 || head == root) continue;
      tree.up[head] = arc ^ 1;
      tree.order.push_back(head);
    }
  }
  return tree;
}

}  // namespace kantor::graphs
