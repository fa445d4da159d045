// The caller's weights, checked and brought to equal totals.
#pragma once

#include <vector>

#include "core/totals.hpp"
#include "core/types.hpp"

namespace kantor {

// The nodes of one side that have weight.
struct Side {
  Index size = 0;  // counting those that have none
  std::vector<Index> nodes;
  std::vector<double> weights;

  // A weight for every node.
  std::vector<double> scattered() const {
    std::vector<double> all(size);
    for (Size k = 0; k < std::ssize(nodes); ++k) all[nodes[k]] = weights[k];
    return all;
  }
};

struct Weights {
  Side a;
  Side b;
  Totals totals;
};

// A view without data stands for uniform weights of total 1.
Weights read_weights(VectorView<double> a, VectorView<double> b, const WeightOptions& options);

}  // namespace kantor
