// One step toward the barycenter of Gaussians in few dimensions.
#pragma once

#include "core/types.hpp"

namespace kantor::geometry {

inline constexpr Index kMostAlignedDims = 16;

// Adds `weight * F Q` to `mean`, where the orthogonal Q brings `F Q` nearest to `target`. What F
// has outside the range of the target is left out. All are square and row-major.
//
// The rows of `basis` are orthonormal. They are turned into the right singular vectors of
// `F' target`, which takes little time if they are those of a similar target.
void add_aligned(Index dims, const double* factor, const double* target, double weight,
                 double* basis, double* mean);

}  // namespace kantor::geometry
