// Groups of similar rows or columns.
#pragma once

#include <span>

#include "simplex/cost.hpp"

namespace kantor::simplex {

// Splits the items into groups of at most `group_size` by recursive cuts along the feature of
// greatest variance. `features` holds `dims` numbers for each item.
Groups cluster(std::span<const float> features, int dims, std::span<const double> mass,
               Index group_size, Watch& watch);

// The time that clustering takes per item, in entries read from memory.
inline constexpr double kClusteringWork = 1000;

// Rows go in groups of this many.
inline constexpr Index kGroupSize = 4;

// Columns are left alone while they are far fewer than the rows.
inline Index column_group_size(Index rows, Index cols) {
  return Size{cols} * kGroupSize > rows ? kGroupSize : 1;
}

}  // namespace kantor::simplex
