// The bottleneck distance on a line.
#pragma once

#include <span>

#include "core/types.hpp"
#include "core/watch.hpp"

namespace kantor::geometry {

// Positions in increasing order, with positive weights.
struct SortedAtoms {
  std::span<const double> positions;
  std::span<const double> weights;
};

struct Step {
  double length = 0;
  Size from = 0;
  Size to = 0;
};

// The longest step of a plan that places all of `sources` in `targets`, with that step as short as
// can be. The targets must weigh more in all. If no step need exceed `enough`, the result is the
// longest of some plan that has none longer.
Step longest_forced_step(SortedAtoms sources, SortedAtoms targets, double enough, Watch& watch);

}  // namespace kantor::geometry
