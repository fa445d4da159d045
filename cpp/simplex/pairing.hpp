// Assignments in which most rows simply take their nearest column, as when points have moved a
// little. Building a basis would take longer than solving them.
#pragma once

#include <optional>

#include "simplex/cost.hpp"
#include "simplex/masses.hpp"

namespace kantor::simplex {

// A matching whose arcs are tight under its potentials and that is optimal among the cheapest few
// arcs of each row; or nothing, soon, if the problem is not of that kind. It is yet to be proved.
std::optional<Solution> pair_off(const Cost& cost, const Marginals& marginals, Team& team);

}  // namespace kantor::simplex
