// A problem as the caller posed it: with empty nodes, either way round, whole or partial.
#pragma once

#include <vector>

#include "core/weights.hpp"
#include "simplex/cost.hpp"

namespace kantor::simplex {

// The result of an earlier solve. Any part may be empty.
struct Earlier {
  VectorView<double> f;
  VectorView<double> g;
  VectorView<Index> rows;
  VectorView<Index> cols;
  VectorView<double> masses;
};

// A solution in the caller's numbering, with a potential for every node.
//
// In partial transport the multiplier of the mass constraint is shared equally between the two
// sides, so `f + g <= cost` still holds, with equality on the plan.
struct Transport : Solution {
  double cost = 0;
  double marginal_error = 0;

  // Between points, costs and potentials are multiples of `unit ^ p`.
  double unit = 1;

  static Transport failure(Status status) { return {{status, {}, {}, {}}}; }
};

// What the caller needs of a solve.
enum class Detail : std::uint8_t { cost_only, full };

Transport solve_transport(const CostSource& source, const Weights& weights, const Earlier& earlier,
                          Detail detail, Team& team);

// Tidies the plan, sums its cost and fixes the constant in the potentials. The nodes are numbered
// as in `a` and `b`, which are the weights of `weights` in some order.
void summarise(std::span<const double> a, std::span<const double> b, const Weights& weights,
               Detail detail, Transport& transport);

}  // namespace kantor::simplex
