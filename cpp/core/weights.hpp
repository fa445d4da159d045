// The caller's weights, checked and brought to equal totals.
#pragma once

#include <optional>
#include <vector>

#include "core/types.hpp"

namespace kantor {

struct WeightOptions {
  // Move only this much.
  std::optional<double> mass;

  // Scale each side to total 1.
  bool normalise = false;

  // The totals need not agree: the marginals are penalties.
  bool is_relaxed = false;

  // Totals that differ by no more than this, relatively, are taken to be equal.
  double total_tolerance = 0;

  // The relative error of one weight.
  double rounding = 0;
};

// The nodes of one side that have weight.
struct Side {
  Index size = 0;  // counting those that have none
  std::vector<Index> nodes;
  std::vector<double> weights;
  double total = 0;

  // A weight for every node.
  std::vector<double> scattered() const {
    std::vector<double> all(size);
    for (Size k = 0; k < std::ssize(nodes); ++k) all[nodes[k]] = weights[k];
    return all;
  }
};

struct Weights {
  Status status = Status::ok;
  Side a;
  Side b;

  // How much is to move; less than a side's total only in partial transport. Negative if the
  // marginals are relaxed.
  double moved = 0;

  // The relative error of the weights, counting any difference between their totals.
  double rounding = 0;

  // Masses are to be divided by this in the end. Dividing first would disturb exact ties.
  double divisor = 1;

  bool is_partial() const { return moved >= 0 && (moved < a.total || moved < b.total); }
};

// A view without data stands for uniform weights of total 1.
Weights read_weights(VectorView<double> a, VectorView<double> b, const WeightOptions& options);

}  // namespace kantor
