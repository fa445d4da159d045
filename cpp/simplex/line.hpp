// Exact transport on a line, by sorting.
#pragma once

#include <span>

#include "simplex/transport.hpp"

namespace kantor::simplex {

// For the cost `|x - y| ^ p` with p >= 1, the monotone plan is optimal. Not for partial transport.
Transport solve_line(VectorView<double> x, VectorView<double> y, double p, const Weights& weights,
                     Detail detail, Team& team);

// Where to write the gradients of a distance. Those that are not wanted are empty. The ones in the
// weights hold up to a constant.
struct LineSlopes {
  std::span<double> x, y, a, b;
};

struct LineDistance {
  Status status;
  double value;
};

// The p-th root of that cost, for weights that are normalised.
LineDistance line_distance(VectorView<double> x, VectorView<double> y, double p,
                           const Weights& weights, const LineSlopes& slopes, Team& team);

}  // namespace kantor::simplex
