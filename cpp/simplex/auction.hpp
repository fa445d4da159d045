// A start for assignment problems, from an auction on the shortlist.
#pragma once

#include <optional>
#include <vector>

#include "simplex/cost.hpp"
#include "simplex/shortlist.hpp"

namespace kantor::simplex {

// For as many rows as columns, all of one weight: nearly an optimal basis, on a list that is
// extended as needed; or nothing, if the bidding does not end. `g` is a guess at the potentials.
std::optional<std::vector<Arc>> rank_by_auction(const Cost& cost, Shortlist& list,
                                                std::vector<double> g, Team& team);

}  // namespace kantor::simplex
