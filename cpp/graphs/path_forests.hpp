// The primal-dual method, with all sources served at once.
//
// No arc has a negative reduced cost, and the links that carry mass have none and form a forest.
// Each round grows shortest paths from all the nodes on one side, and sweeps what is still
// misplaced toward them. The sides take turns. Once nothing is misplaced, the flow is optimal.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <ranges>
#include <utility>
#include <vector>

#include "core/buffer.hpp"
#include "core/hash.hpp"
#include "graphs/radix_heap.hpp"
#include "graphs/start.hpp"

namespace kantor::graphs {

// In the units of `Clipped::format<1>`. Potentials wrap around; reduced costs and distances fit.
using Price = std::uint64_t;

class PathForests {
 public:
  using Mass = FlowMass;

  // With `breaks_ties`, each price is raised by up to a millionth, so that paths are unique.
  explicit PathForests(const Clipped& graph, bool breaks_ties = false)
      : network_(graph.network),
        surplus_(network_.nodes()),
        misplaced_(network_.nodes()),
        carried_(network_.arcs() / 2),
        loaded_way_(network_.arcs() / 2),
        loaded_degree_(network_.nodes()),
        labels_(network_.nodes()),
        up_(network_.nodes()) {
    const auto format = graph.format<1>();
    for (const Way way : {outward, inward}) {
      if (way == inward && network_.is_symmetric()) break;
      prices_[way] = reserved<Price>(network_.arcs());
      for (const auto step : network_.steps()) {
        const Price price = format.encode(graph.length(step.arc ^ way)).word[0];
        const Price noise = breaks_ties ? (price >> 20U) * pick(step.arc / 2, 0, 1 << 16) : 0;
        prices_[way].push_back(price + (noise >> 16U));
      }
    }
    order_.reserve(network_.nodes());
  }

  // Of each of the network's steps.
  std::span<const Price> prices() const { return prices_[outward]; }

  // Goes on from the present flow to one for `surplus`, as far as that many rounds take it.
  void route(std::span<const Mass> surplus, int rounds, Watch& watch, Way first = inward) {
    for (Index node = 0; node < network_.nodes(); ++node)
      misplaced_[node] += surplus[node] - std::exchange(surplus_[node], surplus[node]);
    const Way second = first == inward ? outward : inward;
    for (int round = 0; round < rounds && advance(round / 2 % 2 == 0 ? first : second); ++round)
      watch.poll();
  }

  // Before any mass is routed: frees each node's path to the root of least distance less bonus.
  void draw_regions(std::span<const Index> roots, std::span<const double> bonuses, Way way) {
    const auto most = std::ranges::max_element(bonuses);
    begin_search();
    for (Size k = 0; k < std::ssize(roots); ++k)
      reach(roots[k], -1, static_cast<Price>(std::min(*most - bonuses[k], 0x1p61)));
    settle(roots[most - bonuses.begin()], -1, 0);
    search_all(way);
  }

  // In place of routing: takes feasible potentials, and a forest of links for `finish` to keep.
  void adopt(std::span<const Price> potentials, LinkSet forest) {
    for (Index node = 0; node < network_.nodes(); ++node)
      labels_[node].potential = potentials[node];
    loaded_way_ = std::move(forest);
    for (Index arc = 0; arc < network_.arcs(); ++arc)
      loaded_degree_[network_.tail(arc)] += loaded_way_[arc / 2];
  }

  // The loaded links, and shortest paths from them to the root, the way that idle arcs must point.
  RootedTree finish(Index root) && {
    begin_search();
    settle(root, -1, 0);
    search_all(inward);
    return {std::move(order_), std::move(up_)};
  }

 private:
  struct Label {
    Price potential = 0;
    Price distance = 0;  // `kSettled` is added once it is final
  };

  static constexpr Price kSettled = Price{1} << 63U;
  static constexpr Price kUnreached = kSettled - 1;

  bool is_settled(Index node) const { return labels_[node].distance >= kSettled; }

  // Returns false, and does nothing, if no mass is misplaced.
  bool advance(Way way) {
    begin_search();
    Index wanted = 0;
    for (Index node = 0; node < network_.nodes(); ++node) {
      if (misplaced_[node].is_zero()) continue;
      ++wanted;
      if (misplaced_[node].is_negative() == (way == inward) && !is_settled(node))
        settle(node, -1, 0);
    }
    if (wanted == 0) return false;
    search(way, [&](Index node) { return !misplaced_[node].is_zero() && --wanted == 0; });
    for (const Index node : order_ | std::views::reverse) {
      if (up_[node] >= 0 && !misplaced_[node].is_zero()) pass_up(node, way);
    }
    return true;
  }

  void search_all(Way way) {
    search(way, [&](Index) { return std::ssize(order_) == network_.nodes(); });
  }

  void begin_search() {
    for (Label& label : labels_) label.distance = kUnreached;
    order_.clear();
    heap_.clear();
  }

  void reach(Index node, Index arc_up, Price distance) {
    labels_[node].distance = distance;
    up_[node] = arc_up;
    heap_.push({distance, node});
  }

  // A whole tree of loaded links is entered at one node, so new links can close no cycle.
  void settle(Index entry, Index arc_up, Price distance) {
    const auto add = [&](Index node, Index arc) {
      labels_[node].distance = kSettled + distance;
      up_[node] = arc;
      order_.push_back(node);
    };
    add(entry, arc_up);
    if (loaded_degree_[entry] == 0) return;
    for (Size k = std::ssize(order_) - 1; k < std::ssize(order_); ++k) {
      const Index node = order_[k];
      if (node != entry && loaded_degree_[node] == 1) continue;
      for (const auto [head, arc] : network_.steps_from(node)) {
        if (loaded_way_[arc / 2] != 0 && arc != up_[node]) add(head, arc ^ 1);
      }
    }
  }

  // Dijkstra's algorithm on reduced costs, up to the node that `is_last`. The potentials then make
  // the paths found free.
  template <class IsLast>
  void search(Way way, IsLast is_last) {
    const Price* const prices = prices_[network_.is_symmetric() ? outward : way].data();
    const Network::Step* const steps = network_.steps().data();
    const Price sign = way == outward ? 1 : std::numeric_limits<Price>::max();
    Price distance = 0;
    for (Size k = 0; !is_last(order_[k]); ++k) {
      const Index node = order_[k];
      const Price potential = labels_[node].potential;
      for (Index slot = network_.begin(node); slot < network_.begin(node + 1); ++slot) {
        const auto [head, arc] = steps[slot];
        Label& label = labels_[head];
        if (label.distance >= kSettled) continue;
        const Price farther = distance + prices[slot] + sign * (label.potential - potential);
        if (farther == distance) {
          settle(head, arc ^ 1, distance);
        } else if (farther < label.distance) {
          reach(head, arc ^ 1, farther);
        }
      }
      if (k + 1 < std::ssize(order_)) continue;
      const auto nearest = heap_.pop(
          [&](const RadixHeap::Entry& entry) { return labels_[entry.node].distance != entry.key; });
      distance = nearest.key;
      settle(nearest.node, up_[nearest.node], distance);
    }
    for (const Index node : order_)
      labels_[node].potential += sign * (distance - (labels_[node].distance - kSettled));
  }

  // Hands a node's surplus or want to its parent, as far as the link's flow need not turn round.
  void pass_up(Index node, Way way) {
    const Index arc = up_[node];
    const Index parent = network_.head(arc);
    Mass& carried = carried_[arc / 2];
    std::uint8_t& loaded_way = loaded_way_[arc / 2];
    const bool was_loaded = loaded_way != 0;
    const bool leads_up = was_loaded ? loaded_way == 1 + arc % 2 : way == inward;

    Mass gain = leads_up ? misplaced_[node] : -misplaced_[node];
    if ((carried + gain).is_negative()) gain = -carried;
    carried += gain;
    const Mass passed = leads_up ? gain : -gain;
    misplaced_[node] -= passed;
    misplaced_[parent] += passed;

    loaded_way = carried.is_zero() ? 0 : 1 + (leads_up ? arc : arc ^ 1) % 2;
    const Index change = Index{loaded_way != 0} - Index{was_loaded};
    loaded_degree_[node] += change;
    loaded_degree_[parent] += change;
  }

  const Network& network_;
  std::array<std::vector<Price>, 2> prices_;  // of each step, and of the step back if they differ
  std::vector<Mass> surplus_;
  std::vector<Mass> misplaced_;
  std::vector<Mass> carried_;
  std::vector<std::uint8_t> loaded_way_;  // 1 or 2 for a link's first or second arc; else 0
  std::vector<Index> loaded_degree_;

  std::vector<Label> labels_;
  std::vector<Index> up_;
  std::vector<Index> order_;
  RadixHeap heap_;
};

}  // namespace kantor::graphs
