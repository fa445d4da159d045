// A guess at the optimal basis of a small problem, from entropic transport on the whole matrix.
#pragma once

#include "simplex/start.hpp"

namespace kantor::simplex {

// While the matrix fits in cache, a Sinkhorn sweep over all of it costs about one pivot. Squaring
// the plan halves its temperature, so only the first stage needs exponentials.
Start start_by_dense_smoothing(const Cost& cost, const Marginals& marginals, Watch& watch);

}  // namespace kantor::simplex
