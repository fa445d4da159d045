#include "costs/bounds.hpp"

#include <algorithm>
#include <vector>

#include "simd/kernels.hpp"

namespace kantor::costs {
namespace {

void cover(const float* cost, Size count, CostBounds& bounds) {
  simd::kernels().bound_f32(cost, count, bounds);
}

void cover(const double* cost, Size count, CostBounds& bounds) {
  simd::kernels().bound_f64(cost, count, bounds);
}

template <class T>
void cover_rows(const MatrixView<T>& matrix, Index first, Index last, CostBounds& bounds) {
  if (matrix.col_stride == 1 && matrix.row_stride == matrix.cols) {
    cover(matrix.row(first), Size{last - first} * matrix.cols, bounds);
    return;
  }
  std::vector<T> packed;
  packed.reserve(Size{last - first} * matrix.cols);
  for (Index i = first; i < last; ++i) {
    for (Index j = 0; j < matrix.cols; ++j) packed.push_back(matrix(i, j));
  }
  cover(packed.data(), std::ssize(packed), bounds);
}

}  // namespace

template <class T>
CostBounds find_bounds(MatrixView<T> matrix, Team& team) {
  constexpr Index kEntriesPerTask = 1 << 16;
  if (matrix.is_column_major()) matrix = matrix.transposed();
  const Index rows_per_task = 1 + kEntriesPerTask / matrix.cols;
  const int workers = team.workers_for(static_cast<double>(matrix.rows) * matrix.cols);
  std::vector<CostBounds> parts(workers);
  team.run((matrix.rows - 1) / rows_per_task + 1, workers, [&](Size task, int worker) {
    const auto first = static_cast<Index>(task * rows_per_task);
    cover_rows(matrix, first, first + std::min(rows_per_task, matrix.rows - first), parts[worker]);
  });

  CostBounds bounds;
  for (const CostBounds& part : parts) {
    bounds.lowest = std::min(bounds.lowest, part.lowest);
    bounds.highest = std::max(bounds.highest, part.highest);
    bounds.has_forbidden |= part.has_forbidden;
    bounds.has_invalid |= part.has_invalid;
  }
  return bounds;
}

template CostBounds find_bounds(MatrixView<float>, Team&);
template CostBounds find_bounds(MatrixView<double>, Team&);

}  // namespace kantor::costs
