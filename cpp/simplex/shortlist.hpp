// The arcs that the simplex works on.
#pragma once

#include <span>
#include <vector>

#include "simplex/arc.hpp"

namespace kantor::simplex {

// A growing set of arcs, grouped by row.
class Shortlist {
 public:
  Shortlist(Index rows, Index cols) : begin_(rows + 1), col_count_(cols) {}

  Index rows() const { return static_cast<Index>(begin_.size()) - 1; }
  std::span<const Arc> arcs() const { return arcs_; }

  // The column of each arc, packed for the pricing loop.
  std::span<const Index> cols() const { return cols_; }

  // Where a row's arcs start; `begin(rows())` is the end.
  Size begin(Index row) const { return begin_[row]; }

  std::span<const Arc> arcs_of(Index row) const {
    return {arcs_.data() + begin_[row], arcs_.data() + begin_[row + 1]};
  }

  // Adds those of `arcs` that are not there yet, and returns their number.
  Size add(std::span<const Arc> arcs);

 private:
  std::vector<Size> begin_;
  std::vector<Arc> arcs_;
  std::vector<Index> cols_;
  Index col_count_;
};

}  // namespace kantor::simplex
