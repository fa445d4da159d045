// Squared distances as |x|^2 + |y|^2 - 2 x.y: faster than differences, and less accurate.
#pragma once

#include <memory>

#include "costs/cloud.hpp"
#include "costs/point_rows.hpp"

namespace kantor::costs {

// Null unless the cost is a Euclidean distance or its square, and cannot be off by more than
// allowed. It borrows `geometry`.
std::unique_ptr<RowsSource> costs_by_matrix_product(const Geometry& geometry, double allowed_error,
                                                    bool allows_single, Team& team);

// Rows that load lower bounds on those of `exact`, which they borrow, in a quarter of the time;
// their single entries are the true ones. Null unless the cost is a Euclidean distance or its
// square, within the range of single precision.
std::unique_ptr<Rows> bounds_by_matrix_product(const PointRows& exact, Team& team);

}  // namespace kantor::costs
