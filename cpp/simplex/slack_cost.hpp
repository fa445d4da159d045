// Partial transport as a balanced problem.
#pragma once

#include <memory>

#include "simplex/cost.hpp"

namespace kantor::simplex {

// Appends a row, a column or both at no cost, to take the mass that stays behind. The pair of the
// two is forbidden, which fixes how much the real arcs carry.
std::unique_ptr<Cost> with_slack(std::unique_ptr<Cost> cost, bool slack_row, bool slack_col);

}  // namespace kantor::simplex
