// Coarsening of a cost that is known only by its entries.
#pragma once

#include <memory>
#include <span>

#include "simplex/row_cost.hpp"

namespace kantor::simplex {

// Groups similar rows and similar columns, sums their masses and averages their costs, which it
// stores as `T`.
template <class T>
std::unique_ptr<Coarsening> average_blocks(const RowCost& cost, std::span<const double> a,
                                           std::span<const double> b, Team& team);

}  // namespace kantor::simplex
