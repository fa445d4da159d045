// Slight changes of a cost that leave no two plans tied.
#pragma once

#include <vector>

#include "core/hash.hpp"

namespace kantor::simplex {

// What is added to each entry: a number under `size` that looks random. Rows read overlapping
// stretches of one table, each at a scale of its own.
class Jitter {
 public:
  struct Row {
    const double* table;
    double scale;

    double operator[](Index col) const { return scale * table[col]; }
  };

  Jitter(Index cols, double size) : table_(kStretches + cols) {
    for (Index k = 0; k < std::ssize(table_); ++k) table_[k] = size / kDraws * pick(4, k, kDraws);
  }

  Row operator[](Index row) const {
    const Index draw = pick(5, row, kDraws);
    return {table_.data() + draw % kStretches, 0.5 + 0.5 / kDraws * draw};
  }

 private:
  static constexpr Index kStretches = 256;
  static constexpr Index kDraws = 1 << 30;

  std::vector<double> table_;
};

}  // namespace kantor::simplex
