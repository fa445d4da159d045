// The cost alone, where one side has weight on a few nodes: transport on their distances.
#pragma once

#include <optional>

#include "core/team.hpp"
#include "core/weights.hpp"
#include "graphs/network.hpp"

namespace kantor::graphs {

// Nothing if a flow is the faster way, or is needed to tell why there is no finite cost.
std::optional<double> cost_from_distances(const Edges& edges, const Weights& weights, Team& team);

}  // namespace kantor::graphs
