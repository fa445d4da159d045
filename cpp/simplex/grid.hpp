// Exact transport between two histograms on one regular grid.
#pragma once

#include "costs/cloud.hpp"
#include "simplex/transport.hpp"

namespace kantor::simplex {

// Both clouds of `cells` are the grid's.
Transport solve_grid(const costs::Clouds& cells, const Weights& weights, const Earlier& earlier,
                     Detail detail, Team& team);

}  // namespace kantor::simplex
