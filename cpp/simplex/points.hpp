// Exact transport between point clouds.
#pragma once

#include "costs/cloud.hpp"
#include "simplex/transport.hpp"

namespace kantor::simplex {

// The result is in a unit of length chosen so that p-th powers neither overflow nor vanish.
Transport solve_points(const costs::Clouds& clouds, const Weights& weights, const Earlier& earlier,
                       Detail detail, Team& team);

}  // namespace kantor::simplex
