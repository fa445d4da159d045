// What the vectorised solver of small exact problems is given.
#pragma once

#include "core/types.hpp"

namespace kantor::simd {

// The most rows, and the most columns.
inline constexpr Index kMostNodes = 512;

struct Flow {
  Index row;
  Index col;
  double mass;
};

// Balanced transport of a total of at most about 1, at costs that are not negative.
struct SmallProblem {
  // Aligned rows, padded with finite numbers to a pitch that is a multiple of 8.
  const double* cost = nullptr;
  Index rows = 0;
  Index cols = 0;
  Index pitch = 0;
  const double* a = nullptr;
  const double* b = nullptr;

  // The relative precision of the weights.
  double rounding = 0;

  // The solve is abandoned once the least cost is proved to be above this.
  double limit = kInfinity;

  // Potentials of the columns to start from, if any.
  const double* guess = nullptr;

  // If not null, these receive a proved solution. The plan has room for `rows + cols` entries, of
  // which those beyond its own are left as they were.
  Flow* plan = nullptr;
  double* f = nullptr;
  double* g = nullptr;
};

}  // namespace kantor::simd
