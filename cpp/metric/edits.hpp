// Edit distances with a cost for each operation (Wagner and Fischer 1974).
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/team.hpp"
#include "core/types.hpp"

namespace kantor::metric {

// Letters are rows of the matrix of operations, whose last row and column stand for the gap.
using Word = std::span<const Index>;

// One thread's state.
class Aligner {
 public:
  Aligner(MatrixView<double> operations, Watch& watch)
      : operations_(operations), gap_(operations.rows - 1), watch_(watch) {}

  double distance(Word from, Word to) { return fill(from, to, false); }

  // Adds `weight` to an entry of `counts`, laid out as the operations are, for each operation of
  // a best alignment. It takes memory for the product of the lengths.
  void count(Word from, Word to, double weight, double* counts);

 private:
  double fill(Word from, Word to, bool keeps_rows);

  MatrixView<double> operations_;
  Index gap_;
  Watch& watch_;
  std::vector<double> table_;  // the distances between prefixes
};

}  // namespace kantor::metric
