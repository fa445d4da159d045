// Distances on lines, between items that are sorted once for all of their pairs.
#pragma once

#include <optional>
#include <vector>

#include "core/buffer.hpp"
#include "core/levels.hpp"
#include "core/team.hpp"
#include "pairwise/collection.hpp"

namespace kantor::pairwise {

// The quantile functions of one item, line after line.
struct Quantiles {
  const Step* steps;
  Size size;
  bool is_uniform;
};

// Each coordinate of the points is a line. The two collections may be one object.
class SortedLines {
 public:
  SortedLines(const Collection& xs, const Collection& ys, Team& team);

  // The p-norm of the distances on the lines. Gives nothing where rounding could show, and the
  // masses have to be kept exactly.
  std::optional<double> distance(Index row, Index col, const Ground& ground) const;

 private:
  Size lines_;
  Index first_col_;
  Buffer<Step> steps_;
  std::vector<Quantiles> items_;
};

}  // namespace kantor::pairwise
