// The triangle inequalities of a square matrix: testing them, and projecting on them.
#pragma once

#include "core/team.hpp"
#include "core/types.hpp"

namespace kantor::metric {

// Whether `cost(i, j) <= cost(i, k) + cost(k, j)` throughout, up to rounding. The rows are
// contiguous, and no entry is negative.
bool has_triangles(MatrixView<double> cost, Team& team);

// Replaces a symmetric C-ordered matrix with a zero diagonal by the nearest one, in the Frobenius
// norm, that obeys the triangle inequalities. It stops once no inequality fails by more than
// `tolerance` and no step is longer, and then raises all entries off the diagonal by the worst
// failure, so that none is left.
Status project(double* matrix, Index size, double tolerance, Team& team);

}  // namespace kantor::metric
