// A measure on a line.
#pragma once

#include <span>

namespace kantor::geometry {

// Positions in increasing order, with their weights.
struct SortedAtoms {
  std::span<const double> positions;
  std::span<const double> weights;
};

}  // namespace kantor::geometry
