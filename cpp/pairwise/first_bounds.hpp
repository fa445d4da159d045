// The cheapest lower bounds of a search: from one query to every item, in linear time each.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "pairwise/collection.hpp"

namespace kantor::pairwise {

// A distance or a bound, and its item.
using Ranked = std::pair<double, Index>;

class FirstBounds {
 public:
  virtual ~FirstBounds() = default;

  // Bounds on the cost between items scaled to total 1, for those from `first` in steps of
  // `stride`.
  virtual std::vector<Ranked> of(Index query, Index first, Index stride) const = 0;
};

// The collections must outlive the result.
std::unique_ptr<FirstBounds> first_bounds(const Collection& queries, const Collection& collection,
                                          const Ground& ground);

}  // namespace kantor::pairwise
