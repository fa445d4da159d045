// A start from cost scaling, with pushes and relabels (Goldberg and Tarjan 1990).
//
// Mass moves only where the potential falls by more than the price, and none falls by more than
// `epsilon` beyond it. Each phase takes back the flow that is not free and routes it again under a
// smaller epsilon. The last one leaves a nearly optimal flow, whose heaviest links start the
// simplex.
#include <algorithm>
#include <deque>
#include <limits>
#include <utility>
#include <vector>

#include "core/disjoint_sets.hpp"
#include "graphs/path_forests.hpp"

namespace kantor::graphs {
namespace {

using Mass = FlowMass;
using Slack = std::int64_t;

// How fast epsilon falls, and how far below the price of a short arc.
constexpr Slack kStep = 8;
constexpr Slack kPrecision = 1 << 13;

class CostScaling {
 public:
  CostScaling(const Clipped& graph, std::span<const Mass> surplus)
      : network_(graph.network),
        moves_(network_.arcs()),
        prices_(network_.arcs()),
        inflows_(network_.arcs()),
        excess_(surplus.begin(), surplus.end()),
        potentials_(network_.nodes()),
        current_(network_.nodes()),
        ranks_(network_.nodes()) {
    const auto format = graph.format<1>();
    std::vector<Index> slots(network_.arcs());
    for (Index slot = 0; slot < network_.arcs(); ++slot) slots[network_.steps()[slot].arc] = slot;
    for (Index slot = 0; slot < network_.arcs(); ++slot) {
      const auto [head, arc] = network_.steps()[slot];
      prices_[slot] = static_cast<Slack>(format.encode(graph.length(arc)).word[0]);
      moves_[slot] = {head, slots[arc ^ 1], prices_[slot]};
    }
  }

  void run(Watch& watch) {
    std::vector<Slack> positive = prices_;
    std::erase(positive, 0);
    if (positive.empty()) return;
    const auto short_one = positive.begin() + std::ssize(positive) / 8;
    std::ranges::nth_element(positive, short_one);
    const Slack last = std::max<Slack>(*short_one / kPrecision, 1);
    for (epsilon_ = std::ranges::max(positive); epsilon_ > last;) {
      epsilon_ = std::max(epsilon_ / kStep, last);
      unload();
      refine(watch);
      make_feasible(watch);
    }
  }

  std::span<const Price> potentials() const { return potentials_; }

  // The loaded links, without the lightest of each cycle.
  LinkSet forest() const {
    std::vector<Index> loaded;
    for (Index slot = 0; slot < network_.arcs(); ++slot) {
      if (!inflows_[slot].is_zero()) loaded.push_back(slot);
    }
    std::ranges::sort(loaded, [&](Index left, Index right) {
      return inflows_[left] == inflows_[right] ? left < right : inflows_[right] < inflows_[left];
    });
    LinkSet links(network_.arcs() / 2);
    DisjointSets trees(network_.nodes());
    for (const Index slot : loaded) {
      const auto [head, arc] = network_.steps()[slot];
      if (trees.unite(network_.tail(arc), head)) links[arc / 2] = 1;
    }
    return links;
  }

 private:
  // The cheapest way to send mass along a step. While mass comes in by it, that is to send less.
  struct Move {
    Index head;
    Index back;  // the slot of the opposite step
    Slack price;
  };

  bool is_active(Index node) const { return Mass{} < excess_[node]; }

  Slack slack(Index tail, Index head, Slack price) const {
    return price + static_cast<Slack>(potentials_[head] - potentials_[tail]);
  }
  Slack slack(Index tail, const Move& move) const { return slack(tail, move.head, move.price); }

  // Takes the flow off every link along which the potential falls by less than the price.
  void unload() {
    for (Index node = 0; node < network_.nodes(); ++node) {
      for (Index slot = network_.begin(node); slot < network_.begin(node + 1); ++slot) {
        Move& move = moves_[slot];
        if (slack(node, move) >= 0) continue;
        excess_[node] -= inflows_[slot];
        excess_[move.head] += std::exchange(inflows_[slot], {});
        move.price = prices_[slot];
      }
    }
  }

  // The moves with negative slack start as none and never form a cycle, so this ends.
  void refine(Watch& watch) {
    for (Index node = 0; node < network_.nodes(); ++node) {
      if (is_active(node)) queue_.push_back(node);
    }
    for (Size scanned = network_.arcs(); !queue_.empty(); queue_.pop_front()) {
      if (scanned >= network_.arcs()) {
        watch.poll();
        relabel_all();
        scanned = 0;
      }
      scanned += discharge(queue_.front());
    }
  }

  // Pushes on all of a node's excess. Returns the number of steps read to relabel it.
  Size discharge(Index node) {
    const Index begin = network_.begin(node);
    const Index end = network_.begin(node + 1);
    for (Size scanned = 0;; scanned += end - begin) {
      for (Index& slot = current_[node]; slot < end; ++slot) {
        while (slack(node, moves_[slot]) < 0) {
          push(node, slot);
          if (excess_[node].is_zero()) return scanned;
        }
      }
      Slack least = std::numeric_limits<Slack>::max();
      for (Index slot = begin; slot < end; ++slot)
        least = std::min(least, slack(node, moves_[slot]));
      potentials_[node] += least + epsilon_;
      current_[node] = begin;
    }
  }

  void push(Index node, Index slot) {
    Move& move = moves_[slot];
    Mass mass = excess_[node];
    if (Mass& inflow = inflows_[slot]; inflow.is_zero()) {
      inflows_[move.back] += mass;
      moves_[move.back].price = -move.price;
    } else {
      if (inflow < mass) mass = inflow;
      inflow -= mass;
      if (inflow.is_zero()) move.price = prices_[slot];
    }
    const bool was_active = is_active(move.head);
    excess_[node] -= mass;
    excess_[move.head] += mass;
    if (!was_active && is_active(move.head)) queue_.push_back(move.head);
  }

  // Opens a path from each active node to one that wants mass. A rank counts the epsilons by which
  // a node has to rise for that.
  void relabel_all() {
    heap_.clear();
    for (Index node = 0; node < network_.nodes(); ++node) {
      ranks_[node] = excess_[node].is_negative() ? 0 : std::numeric_limits<Slack>::max();
      if (ranks_[node] == 0) heap_.push({0, node});
    }
    Price rank = 0;
    for (Size wanted = std::ssize(queue_); wanted > 0;) {
      const auto [key, node] =
          heap_.pop([&](const RadixHeap::Entry& entry) { return ranks_[entry.node] != entry.key; });
      rank = key;
      wanted -= is_active(node) ? 1 : 0;
      for (Index slot = network_.begin(node); slot < network_.begin(node + 1); ++slot) {
        const auto [head, back, price] = moves_[slot];
        if (ranks_[head] <= rank) continue;
        const Price reach = rank + (slack(head, node, moves_[back].price) + epsilon_) / epsilon_;
        if (reach >= ranks_[head]) continue;
        ranks_[head] = reach;
        heap_.push({reach, head});
      }
    }
    for (Index node = 0; node < network_.nodes(); ++node) {
      potentials_[node] += std::min(ranks_[node], rank) * epsilon_;
      current_[node] = network_.begin(node);
    }
  }

  // Lowers potentials until none falls along an arc by more than its price.
  void make_feasible(Watch& watch) {
    constexpr Size kNodesBetweenPolls = 1 << 16;
    std::vector<std::uint8_t> is_waiting(network_.nodes(), 1);
    for (Index node = 0; node < network_.nodes(); ++node) queue_.push_back(node);
    for (Size count = 1; !queue_.empty(); queue_.pop_front(), ++count) {
      if (count % kNodesBetweenPolls == 0) watch.poll();
      const Index node = queue_.front();
      is_waiting[node] = 0;
      for (Index slot = network_.begin(node); slot < network_.begin(node + 1); ++slot) {
        const auto [head, back, price] = moves_[slot];
        const Slack left = slack(head, node, prices_[back]);
        if (left >= 0) continue;
        potentials_[head] += left;
        if (std::exchange(is_waiting[head], 1) == 0) queue_.push_back(head);
      }
    }
  }

  const Network& network_;
  std::vector<Move> moves_;    // for each step of the network
  std::vector<Slack> prices_;  // of its arc
  std::vector<Mass> inflows_;  // on the opposite arc
  std::vector<Mass> excess_;
  std::vector<Price> potentials_;
  std::vector<Index> current_;  // a node's earlier steps have no negative slack
  std::vector<Price> ranks_;
  std::deque<Index> queue_;
  RadixHeap heap_;
  Slack epsilon_ = 0;
};

}  // namespace

RootedTree tree_from_scaling(const Clipped& graph, std::span<const Mass> surplus, Index root,
                             Watch& watch) {
  CostScaling scaling(graph, surplus);
  scaling.run(watch);
  PathForests forests(graph);
  forests.adopt(scaling.potentials(), scaling.forest());
  return std::move(forests).finish(root);
}

}  // namespace kantor::graphs
