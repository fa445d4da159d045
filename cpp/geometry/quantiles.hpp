// Sums of quantile functions.
#pragma once

#include <span>
#include <vector>

#include "core/watch.hpp"
#include "geometry/sorted_atoms.hpp"

namespace kantor::geometry {

// An increasing step function on (0, 1]: where each step ends, and its value.
struct Quantiles {
  std::vector<double> ends;
  std::vector<double> values;
};

// Of one or more measures, each scaled to total 1. No step of the result is empty.
Quantiles add_quantiles(std::span<const SortedAtoms> measures, Watch& watch);

}  // namespace kantor::geometry
