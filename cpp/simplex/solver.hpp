// The exact solver.
#pragma once

#include "simplex/cost.hpp"
#include "simplex/masses.hpp"
#include "simplex/start.hpp"

namespace kantor::simplex {

// Finds an optimal plan and proves it against every pair: the duality gap is at most 2^-32 of the
// sum of `mass * |cost|` over the plan.
Solution solve(const Cost& cost, const Marginals& marginals, const Hint& hint, Team& team);

// Good enough to guide a finer problem, and with finite potentials whatever happens.
Solution solve_roughly(const Cost& cost, const Marginals& marginals, Team& team);

}  // namespace kantor::simplex
