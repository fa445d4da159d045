// The bottleneck distance on a line.
#pragma once

#include "core/types.hpp"
#include "core/watch.hpp"
#include "geometry/sorted_atoms.hpp"

namespace kantor::geometry {

struct Step {
  double length = 0;
  Size from = 0;
  Size to = 0;
};

// The longest step of a plan that places all of `sources` in `targets`, with that step as short as
// can be. Weights are positive, and the targets weigh more in all. If no step need exceed `enough`,
// the result is the longest of some plan that has none longer.
Step longest_forced_step(SortedAtoms sources, SortedAtoms targets, double enough, Watch& watch);

}  // namespace kantor::geometry
