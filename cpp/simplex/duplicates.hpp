// Coincident points, solved as one.
#pragma once

#include <vector>

#include "core/watch.hpp"
#include "core/weights.hpp"
#include "costs/cloud.hpp"
#include "simplex/arc.hpp"

namespace kantor::simplex {

// Copies of a point tie in every row or column, which fills the shortlist with equal arcs.
class Duplicates {
 public:
  // Moves the weight of all copies of a point to the first of them, and leaves the others empty.
  Duplicates(const costs::Cloud& cloud, Side& side, Watch& watch);

  // Shares out among the copies what a plan ships at the first. `end` says which side this is.
  void split(std::vector<Shipment>& plan, Index Arc::* end, double divisor) const;

 private:
  struct Copy {
    Index first;
    Index node;
    double weight;
  };

  // Of the points that have copies, grouped by `first` and within that from the lightest.
  std::vector<Copy> copies_;
};

}  // namespace kantor::simplex
