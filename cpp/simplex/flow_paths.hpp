// The plan that a flow stands for.
#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "core/watch.hpp"
#include "simplex/arc.hpp"

namespace kantor::simplex {

// Parcels of mass that wait at the nodes, in linked lists.
template <class Mass>
class Parcels {
 public:
  struct Queue {
    Index first = -1;
    Index last = -1;
  };

  explicit Parcels(Index nodes) : queues_(nodes) {}

  void create(Index origin, const Mass& mass) { append(origin, make(origin, mass)); }

  // Removes `mass` from the front of a node's queue, and returns it as a queue.
  Queue take(Index node, Mass mass) {
    Queue& queue = queues_[node];
    Queue taken{queue.first, queue.first};
    while (parcels_[taken.last].mass < mass) {
      mass -= parcels_[taken.last].mass;
      taken.last = parcels_[taken.last].next;
    }
    const Parcel whole = parcels_[taken.last];
    parcels_[taken.last] = {whole.origin, -1, mass};
    queue.first = whole.next;
    if (whole.mass == mass) return taken;

    queue.first = make(whole.origin, whole.mass - mass).first;
    parcels_[queue.first].next = whole.next;
    if (whole.next < 0) queue.last = queue.first;
    return taken;
  }

  Queue take_all(Index node) { return std::exchange(queues_[node], {}); }

  void append(Index node, Queue more) {
    Queue& queue = queues_[node];
    (queue.first < 0 ? queue.first : parcels_[queue.last].next) = more.first;
    queue.last = more.last;
  }

  template <class Visit>
  void for_each(Queue queue, Visit visit) const {
    for (Index k = queue.first; k >= 0; k = parcels_[k].next)
      visit(parcels_[k].origin, parcels_[k].mass);
  }

 private:
  struct Parcel {
    Index origin;
    Index next;
    Mass mass;
  };

  Queue make(Index origin, const Mass& mass) {
    const auto index = static_cast<Index>(parcels_.size());
    parcels_.push_back({origin, -1, mass});
    return {index, index};
  }

  std::vector<Parcel> parcels_;
  std::vector<Queue> queues_;
};

// Splits the flow on a forest into fewer paths than there are nodes with a surplus or a want, and
// returns their ends. Their costs are left at zero.
//
// A node is served once all its parcels have arrived. Its largest outflow takes whatever the others
// leave, at no cost in time.
template <class Mass>
std::vector<Loaded<Mass>> split_into_paths(std::span<const Loaded<Mass>> forest,
                                           std::span<const Mass> surplus, Watch& watch) {
  const auto nodes = static_cast<Index>(surplus.size());
  std::vector<Index> awaited(nodes);
  std::vector<Index> first_out(nodes, -1);
  std::vector<Index> next_out(forest.size());
  for (Index k = 0; k < std::ssize(forest); ++k) {
    if (forest[k].mass.is_zero()) continue;
    ++awaited[forest[k].col];
    next_out[k] = std::exchange(first_out[forest[k].row], k);
  }
  Parcels<Mass> parcels(nodes);
  std::vector<Index> ready;
  for (Index node = 0; node < nodes; ++node) {
    if (Mass{} < surplus[node]) parcels.create(node, surplus[node]);
    if (awaited[node] == 0) ready.push_back(node);
  }

  std::vector<Loaded<Mass>> paths;
  std::vector<Loaded<Mass>> moves;
  for (Size served = 0; served < std::ssize(ready); ++served) {
    if (served % 4096 == 0) watch.poll();
    const Index node = ready[served];
    moves.clear();
    if (surplus[node].is_negative()) moves.push_back({{node, node, 0}, -surplus[node]});
    for (Index k = first_out[node]; k >= 0; k = next_out[k]) moves.push_back(forest[k]);
    if (moves.empty()) continue;
    std::swap(*std::ranges::max_element(moves, std::less<>{}, &Loaded<Mass>::mass), moves.back());

    for (const Loaded<Mass>& move : moves) {
      const auto taken =
          &move == &moves.back() ? parcels.take_all(node) : parcels.take(node, move.mass);
      if (move.col == node) {
        parcels.for_each(taken, [&](Index origin, const Mass& mass) {
          paths.push_back({{origin, node, 0}, mass});
        });
      } else {
        parcels.append(move.col, taken);
        if (--awaited[move.col] == 0) ready.push_back(move.col);
      }
    }
  }
  return paths;
}

}  // namespace kantor::simplex
