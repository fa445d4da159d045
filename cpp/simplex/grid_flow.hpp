// The cityblock distance on a grid, as a flow between neighbouring cells.
#pragma once

#include <span>

#include "simplex/transport.hpp"

namespace kantor::simplex {

// Whether the flow's integer lengths are precise enough for these spacings.
bool suits_flow(std::span<const double> spacing, Index cells);

// The weights are balanced. The result has a potential in `f` for every cell, and none in `g`.
Solution solve_grid_flow(std::span<const Index> shape, std::span<const double> spacing,
                         const Weights& weights, Watch& watch);

}  // namespace kantor::simplex
