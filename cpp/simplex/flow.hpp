// Least-cost flow on the edges of an undirected graph.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/watch.hpp"
#include "simplex/arc.hpp"
#include "simplex/masses.hpp"

namespace kantor::simplex {

using FlowMass = WideInt<2>;

// An edge is an arc between two nodes, whose cost is its length.
struct Flow {
  // A spanning tree of the graph. Each edge points the way its mass goes.
  std::vector<Loaded<FlowMass>> tree;

  // Falls by an edge's length along each edge of the tree, and by no more along any other.
  std::vector<double> potentials;

  std::int64_t pivots = 0;
};

// `surplus` is what each node sends, and adds up to zero. The first tree is the one that prefers
// the earlier of `ranked`, which must connect the graph. Lengths are rounded to 2^-60 of the
// longest, times the number of nodes.
Flow solve_flow(std::span<const Arc> edges, std::span<const Arc> ranked,
                std::vector<FlowMass> surplus, Watch& watch);

// Splits a flow into fewer paths than there are nodes with a surplus or a want, and returns their
// ends. Their costs are left at zero.
std::vector<Loaded<FlowMass>> split_into_paths(const Flow& flow, std::span<const FlowMass> surplus,
                                               Watch& watch);

}  // namespace kantor::simplex
