// The exact nearest items of a collection, found with few solves.
#pragma once

#include <cstdint>

#include "core/team.hpp"
#include "pairwise/collection.hpp"

namespace kantor::pairwise {

// Writes `count` distances and indices per query, nearest first and with ties in order of index.
// They are those of `fill_exact`, to the bit. A distance beyond the range of doubles is infinite.
void find_nearest(const Collection& queries, const Collection& collection, const Ground& ground,
                  Index count, double* distances, std::int64_t* indices, Team& team);

}  // namespace kantor::pairwise
