// Weighted k-means, from exact differences, so that a far point costs the others no digits.
#pragma once

#include <vector>

#include "core/types.hpp"
#include "core/watch.hpp"

namespace kantor::geometry {

// Each centre is the best of this many points drawn.
inline constexpr Index kSeedTrials = 8;

struct WeightedCloud {
  MatrixView<double> points;  // with contiguous rows
  const double* weights;      // positive
};

struct Clustering {
  std::vector<double> centres;  // row after row
  std::vector<Index> labels;    // the nearest centre of each point
  double cost = 0;              // the weighted sum of squared distances to those
};

// Finds a local minimum with `most` centres, or fewer if there are no more distinct points.
// `draws` holds `most * kSeedTrials` uniform numbers from [0, 1).
Clustering k_means(const WeightedCloud& cloud, Index most, const double* draws, Watch& watch);

}  // namespace kantor::geometry
