// The one pass that checks a cost matrix and finds its range.
#pragma once

#include "core/team.hpp"
#include "core/types.hpp"

namespace kantor::costs {

template <class T>
CostBounds find_bounds(MatrixView<T> matrix, Team& team);

}  // namespace kantor::costs
