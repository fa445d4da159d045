// A graph in the form that the flow solvers walk.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/types.hpp"

namespace kantor::graphs {

// Edges as they were given: in any order, with loops, parallels and infinite lengths.
struct Edges {
  Index nodes = 0;
  std::span<const Index> tails;
  std::span<const Index> heads;
  VectorView<double> lengths;
  bool directed = false;
};

// Whether paths lead away from their roots or to them.
enum Way : std::uint8_t { outward, inward };

// A connected graph with at most one link between two nodes. Link k is the pair of opposite arcs
// 2k and 2k + 1, each as long as the shortest edge that leads its way. Where there is none, as on
// the links that are added to join components, the arc is infinitely long.
class Network {
 public:
  struct Step {
    Index head;
    Index arc;
  };

  explicit Network(const Edges& edges);

  Index nodes() const { return static_cast<Index>(begin_.size()) - 1; }
  Index arcs() const { return static_cast<Index>(tails_.size()); }
  bool is_tree() const { return arcs() / 2 < nodes(); }
  bool is_symmetric() const { return is_symmetric_; }

  Index tail(Index arc) const { return tails_[arc]; }
  Index head(Index arc) const { return tails_[arc ^ 1]; }
  double length(Index arc) const { return lengths_[arc]; }
  std::span<const double> lengths() const { return lengths_; }

  // The edge that an arc of finite length stands for.
  Index edge(Index arc) const { return edges_[arc]; }

  // The arcs out of all nodes, in the order of the nodes; and where those of one node begin.
  std::span<const Step> steps() const { return steps_; }
  Index begin(Index node) const { return begin_[node]; }
  std::span<const Step> steps_from(Index node) const {
    return {steps_.data() + begin_[node], steps_.data() + begin_[node + 1]};
  }

  // The link between two neighbours.
  Index link_between(Index first, Index second) const;

 private:
  void add_link(Index first, Index second);
  void merge_edges(const Edges& edges);
  void join_components(Index nodes);
  void list_steps();

  bool is_symmetric_;
  std::vector<Index> tails_;
  std::vector<double> lengths_;
  std::vector<Index> edges_;
  std::vector<Index> begin_;
  std::vector<Step> steps_;
};

// The network in which each node has a new number below `count`, which others may share, and each
// arc a new, finite length. Its edges are the old arcs.
Network renumber(const Network& network, std::span<const Index> numbers, Index count,
                 std::span<const double> lengths);

// Nonzero for each link that is in a set.
using LinkSet = std::vector<std::uint8_t>;

// A spanning tree of a network.
struct RootedTree {
  std::vector<Index> order;  // the root first, and each node after its parent
  std::vector<Index> up;     // for each node but the root, the arc to its parent

  Index root() const { return order[0]; }
  std::span<const Index> below_root() const { return std::span(order).subspan(1); }
};

// The breadth-first tree over the given links, which must connect the network.
RootedTree hang(const Network& network, const LinkSet& links, Index root);

}  // namespace kantor::graphs
