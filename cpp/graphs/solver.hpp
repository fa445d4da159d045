// W1 between weights on the nodes of a graph, as the cheapest flow on its edges (Beckmann 1952).
#pragma once

#include <vector>

#include "core/weights.hpp"
#include "graphs/network.hpp"
#include "simplex/transport.hpp"

namespace kantor::graphs {

// The mass that leaves `tail` by an edge.
struct EdgeFlow {
  Index edge;
  Index tail;
  double mass;
};

struct GraphTransport : simplex::Transport {
  std::vector<EdgeFlow> flows;
};

// The weights are on the first nodes of the network, and only those get a potential in `f`. The
// plan and `g` are filled in for `Detail::full`.
GraphTransport solve(const Network& network, const Weights& weights, simplex::Detail detail,
                     Team& team);

}  // namespace kantor::graphs
