// Exact transport on a line, by sorting.
#pragma once

#include "simplex/transport.hpp"

namespace kantor::simplex {

// For the cost `|x - y| ^ p` with p >= 1, the monotone plan is optimal. Not for partial transport.
Transport solve_line(VectorView<double> x, VectorView<double> y, double p, const Weights& weights,
                     Detail detail, Team& team);

}  // namespace kantor::simplex
