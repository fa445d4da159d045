// Squared distances as |x|^2 + |y|^2 - 2 x.y: faster than differences, and less accurate.
#pragma once

#include <memory>

#include "costs/cloud.hpp"
#include "costs/rows.hpp"

namespace kantor::costs {

// The stored cost, or null if it is no squared distance or could be off by more than allowed.
std::unique_ptr<RowsSource> costs_by_matrix_product(const Geometry& geometry, double allowed_error,
                                                    bool allows_single, Team& team);

}  // namespace kantor::costs
