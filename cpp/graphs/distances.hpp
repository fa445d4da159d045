// The lengths of the shortest paths between a few nodes and many.
#pragma once

#include <span>

#include "core/buffer.hpp"
#include "core/team.hpp"
#include "graphs/network.hpp"

namespace kantor::graphs {

// A row for each of `roots` and a column for each of `ends`, infinite where no path leads that
// `way`.
Buffer<double> find_distances(const Edges& edges, std::span<const Index> roots,
                              std::span<const Index> ends, Way way, Team& team);

}  // namespace kantor::graphs
