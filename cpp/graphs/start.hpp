// A first spanning tree for the simplex. It changes the time taken, never the answer.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "core/team.hpp"
#include "graphs/basis.hpp"

namespace kantor::graphs {

using simplex::FlowMass;

// The number of nodes that send or want mass.
inline Index count_ends(std::span<const FlowMass> surplus) {
  return static_cast<Index>(std::ssize(surplus) - std::ranges::count(surplus, FlowMass{}));
}

// Those nodes.
struct Ends {
  std::vector<Index> sources;
  std::vector<Index> sinks;
};

// Whether a search from each of the few ends of one side is the fastest way to the many others.
bool are_hubs(Size few, Size many);

// Chooses between the methods below.
RootedTree first_tree(const Clipped& graph, std::span<const FlowMass> surplus, Index root,
                      Team& team);

// Moves mass along forests of shortest paths. The tree is usually optimal.
RootedTree tree_from_paths(const Clipped& graph, std::span<const FlowMass> surplus, Index root,
                           Watch& watch);

// Does so for a few nodes on one side, after sharing out those of the other among them.
RootedTree tree_from_hubs(const Clipped& graph, std::span<const FlowMass> surplus, const Ends& ends,
                          Index root, Team& team);

// Pushes mass under ever finer prices. The tree is nearly optimal.
RootedTree tree_from_scaling(const Clipped& graph, std::span<const FlowMass> surplus, Index root,
                             Watch& watch);

// Solves a network with a single cycle outright.
RootedTree tree_from_cycle(const Clipped& graph, std::span<const FlowMass> surplus, Index root);

// Solves the problem between clusters of nodes, and expands its tree.
RootedTree tree_from_clusters(const Clipped& graph, std::span<const FlowMass> surplus, Index root,
                              Team& team);

}  // namespace kantor::graphs
