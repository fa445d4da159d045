// The cost of transport between a few atoms, for batches of thousands of problems.
//
// At this size the network simplex spends its time setting up. Successive shortest paths in plain
// doubles need no set-up, and no result is given unless its duality gap proves it right.
#pragma once

#include "core/types.hpp"

namespace kantor::mixtures {

// The most atoms on the larger side and on the smaller.
inline constexpr Index kMostRows = 64;
inline constexpr Index kMostCols = 16;

// Between the weights scaled to total 1, at the Euclidean distance to the power p. A view without
// data stands for equal weights; `rounding` is the relative precision of those given. NaN if the
// input is invalid or the result could not be proved.
double cost_between_few(MatrixView<double> x, MatrixView<double> y, VectorView<double> a,
                        VectorView<double> b, double p, double rounding);

}  // namespace kantor::mixtures
