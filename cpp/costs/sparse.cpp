#include "costs/sparse.hpp"

#include <algorithm>
#include <numeric>

#include "core/indices.hpp"
#include "simd/kernels.hpp"

namespace kantor::costs {

double SparseMatrix::at(Index row, Index col) const {
  const auto last = indices.begin() + begin[row + 1];
  const auto place = std::lower_bound(indices.begin() + begin[row], last, col);
  return place != last && *place == col ? values[place - indices.begin()] : kInfinity;
}

CostBounds SparseMatrix::bounds() const {
  // Without any entry, zero stands for the finite costs.
  if (values.empty()) return {.lowest = 0, .highest = 0, .has_forbidden = true};
  CostBounds result{.has_forbidden = entries() < Size{rows} * cols};
  simd::kernels().bound_f64(values.data(), entries(), result);
  return result;
}

SparseMatrix SparseMatrix::select(std::span<const Index> chosen_rows,
                                  std::span<const Index> chosen_cols) const {
  if (std::ssize(chosen_rows) == rows && std::ssize(chosen_cols) == cols) return *this;
  const std::vector<Index> position = positions_of(chosen_cols, cols);
  SparseMatrix result{
      static_cast<Index>(chosen_rows.size()), static_cast<Index>(chosen_cols.size()), {0}, {}, {}};
  for (const Index row : chosen_rows) {
    for (Size k = begin[row]; k < begin[row + 1]; ++k) {
      if (position[indices[k]] < 0) continue;
      result.indices.push_back(position[indices[k]]);
      result.values.push_back(values[k]);
    }
    result.begin.push_back(result.entries());
  }
  return result;
}

SparseMatrix SparseMatrix::transposed() const {
  SparseMatrix result{cols, rows, std::vector<Size>(cols + 1), std::vector<Index>(entries()),
                      std::vector<double>(entries())};
  for (const Index col : indices) ++result.begin[col + 1];
  std::partial_sum(result.begin.begin(), result.begin.end(), result.begin.begin());
  std::vector<Size> next = result.begin;
  for (Index row = 0; row < rows; ++row) {
    for (Size k = begin[row]; k < begin[row + 1]; ++k) {
      const Size place = next[indices[k]]++;
      result.indices[place] = row;
      result.values[place] = values[k];
    }
  }
  return result;
}

}  // namespace kantor::costs
