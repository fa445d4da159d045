// A cost of which only some pairs are allowed.
#pragma once

#include <span>
#include <vector>

#include "core/types.hpp"

namespace kantor::costs {

// Compressed rows of finite costs, each row in the order of its columns.
struct SparseMatrix {
  Index rows = 0;
  Index cols = 0;
  std::vector<Size> begin;  // one more than there are rows
  std::vector<Index> indices;
  std::vector<double> values;

  Size entries() const { return std::ssize(values); }

  // Infinite for a pair that is absent.
  double at(Index row, Index col) const;

  CostBounds bounds() const;

  // The chosen rows and columns, which are in increasing order.
  SparseMatrix select(std::span<const Index> chosen_rows, std::span<const Index> chosen_cols) const;

  SparseMatrix transposed() const;
};

}  // namespace kantor::costs
