// A flow is a transport problem in which each node is both a row and a column, joined by a free
// arc. That arc holds more than can ever pass through the node, so it never leaves the tree.
#include "simplex/flow.hpp"

#include <algorithm>
#include <utility>

#include "core/disjoint_sets.hpp"
#include "simplex/network_simplex.hpp"

namespace kantor::simplex {
namespace {

using Mass = FlowMass;
using Price = WideInt<1>;

// Any spanning tree of the graph carries exactly one flow. An edge without mass points to the root,
// which makes the tree strongly feasible.
SpanningTree<Mass, Price> first_tree(std::span<const Arc> ranked, std::vector<Mass> surplus) {
  const auto nodes = static_cast<Index>(surplus.size());
  Mass plenty = Mass::one();
  for (const Mass& mass : surplus) plenty += mass.is_negative() ? -mass : mass;

  std::vector<Arc> forest;
  std::vector<Loaded<Mass>> basis;
  for (Index node = 0; node < nodes; ++node) {
    forest.push_back({node, node, 0});
    basis.push_back({forest.back(), plenty});
  }
  DisjointSets trees(nodes);
  for (const Arc& edge : ranked) {
    if (trees.unite(edge.row, edge.col)) forest.push_back(edge);
  }
  const Index root = nodes / 2;
  peel_leaves<Arc>(forest, nodes, nodes, root, [&](const Arc& edge, bool leaf_is_row) {
    if (edge.row == edge.col) return;
    const Index leaf = leaf_is_row ? edge.row : edge.col;
    const Index stem = leaf_is_row ? edge.col : edge.row;
    const Mass mass = surplus[leaf];
    surplus[stem] += mass;
    basis.push_back(mass.is_negative() ? Loaded<Mass>{{stem, leaf, edge.cost}, -mass}
                                       : Loaded<Mass>{{leaf, stem, edge.cost}, mass});
  });
  return {nodes, nodes, root, basis};
}

// Parcels of mass that wait at a node, as a linked list.
struct Queue {
  Index first = -1;
  Index last = -1;
};

class Parcels {
 public:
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

}  // namespace

Flow solve_flow(std::span<const Arc> edges, std::span<const Arc> ranked, std::vector<Mass> surplus,
                Watch& watch) {
  const auto nodes = static_cast<Index>(surplus.size());
  std::vector<Arc> arcs(edges.begin(), edges.end());
  for (const Arc& edge : edges) arcs.push_back({edge.col, edge.row, edge.cost});
  Shortlist list(nodes, nodes);
  list.add(arcs);

  const FixedPoint<1> format(std::ranges::max(edges, {}, &Arc::cost).cost, std::uint64_t(nodes));
  const auto price_of = [&](const Arc& arc) { return format.encode(arc.cost); };
  std::vector<Price> prices(list.arcs().size());
  std::ranges::transform(list.arcs(), prices.begin(), price_of);
  SpanningTree<Mass, Price> tree = first_tree(ranked, std::move(surplus));
  tree.reprice(price_of);

  Flow flow;
  flow.pivots = optimise<Mass, Price>(tree, list, prices, {}, watch);
  tree.for_each_arc([&](const Arc& arc, const Mass& mass) {
    if (arc.row != arc.col) flow.tree.push_back({arc, mass});
  });
  for (const Price& g : tree.g()) flow.potentials.push_back(format.decode(tree.g()[0] - g));
  return flow;
}

// Mass runs downhill, so by the time a node is reached all its parcels have arrived. Its largest
// outflow takes whatever the others leave, at no cost in time.
std::vector<Loaded<Mass>> split_into_paths(const Flow& flow, std::span<const Mass> surplus,
                                           Watch& watch) {
  const auto nodes = static_cast<Index>(surplus.size());
  Parcels parcels(nodes);
  std::vector<Loaded<Mass>> moves;
  for (Index node = 0; node < nodes; ++node) {
    if (Mass{} < surplus[node]) parcels.create(node, surplus[node]);
    if (surplus[node].is_negative()) moves.push_back({{node, node, 0}, -surplus[node]});
  }
  for (const Loaded<Mass>& edge : flow.tree) {
    if (!edge.mass.is_zero()) moves.push_back(edge);
  }
  std::ranges::sort(moves, [&](const Loaded<Mass>& left, const Loaded<Mass>& right) {
    if (left.row == right.row)
      return left.mass == right.mass ? left.col < right.col : left.mass < right.mass;
    return std::pair(-flow.potentials[left.row], left.row) <
           std::pair(-flow.potentials[right.row], right.row);
  });

  std::vector<Loaded<Mass>> paths;
  for (Size k = 0; k < std::ssize(moves); ++k) {
    if (k % 4096 == 0) watch.poll();
    const Loaded<Mass>& move = moves[k];
    const bool is_last = k + 1 == std::ssize(moves) || moves[k + 1].row != move.row;
    const Queue taken = is_last ? parcels.take_all(move.row) : parcels.take(move.row, move.mass);
    if (move.col != move.row) {
      parcels.append(move.col, taken);
    } else {
      parcels.for_each(taken, [&](Index origin, const Mass& mass) {
        paths.push_back({{origin, move.row, 0}, mass});
      });
    }
  }
  return paths;
}

}  // namespace kantor::simplex
