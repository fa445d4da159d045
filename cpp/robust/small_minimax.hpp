// The plan whose greatest cost under several matrices is least, where all of them are tiny.
#pragma once

#include <span>
#include <vector>

#include "core/types.hpp"

namespace kantor::robust {

// A pair is `row * cols + col`. Costs are of order 1, and each side's weights have total 1.
struct Minimax {
  Index rows;
  Index cols;
  Index count;
  std::span<const double> costs;      // one matrix after another
  std::span<const double> marginals;  // of the rows, then of the columns
  std::span<const Size> first_pairs;  // a forest that carries a plan
};

// In doubles, and unproved. The caller checks both sides.
struct Saddle {
  std::vector<double> masses;   // per pair
  std::vector<double> weights;  // per matrix
};

// A step takes time in proportion to the square of `rows + cols + count`.
Saddle solve_small(const Minimax& problem);

}  // namespace kantor::robust
