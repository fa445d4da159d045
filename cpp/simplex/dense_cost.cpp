#include "simplex/dense_cost.hpp"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "simd/kernels.hpp"
#include "simplex/averaging.hpp"

namespace kantor::simplex {

template <class T>
DenseCost<T>::DenseCost(MatrixView<T> matrix, std::vector<Index> rows, std::vector<Index> cols,
                        const CostBounds& bounds, Buffer<T> storage)
    : RowCost(static_cast<Index>(rows.size()), static_cast<Index>(cols.size()), bounds),
      matrix_(matrix),
      row_ids_(std::move(rows)),
      col_ids_(std::move(cols)),
      storage_(std::move(storage)) {}

template <class T>
void DenseCost<T>::load(std::span<const Index> rows, std::vector<double>& buffer,
                        const double** out) const {
  const Size count = std::ssize(rows);
  const Index width = cols();
  const bool contiguous = matrix_.col_stride == 1 && width == matrix_.cols;
  const T* sources[kPanelRows];
  for (Size k = 0; k < count; ++k) sources[k] = matrix_.row(row_ids_[rows[k]]);
  if constexpr (std::is_same_v<T, double>) {
    if (contiguous) {
      std::copy_n(sources, count, out);
      return;
    }
  }

  // An odd number of cache lines between rows keeps them out of each other's cache sets.
  const Size pitch = (width / 16 + 1) * 16 + 8;
  buffer.resize(kPanelRows * pitch);
  double* const panel = buffer.data();
  for (Size k = 0; k < count; ++k) out[k] = panel + k * pitch;
  if constexpr (std::is_same_v<T, float>) {
    if (contiguous) {
      for (Size k = 0; k < count; ++k) simd::kernels().widen(sources[k], width, panel + k * pitch);
      return;
    }
  }
  for (Index j = 0; j < width; ++j) {
    const Size offset = col_ids_[j] * matrix_.col_stride;
    for (Size k = 0; k < count; ++k) panel[k * pitch + j] = sources[k][offset];
  }
}

template <class T>
std::unique_ptr<Coarsening> DenseCost<T>::coarsen(std::span<const double> a,
                                                  std::span<const double> b, Team& team) const {
  return average_blocks<T>(*this, a, b, team);
}

// Reading across the grain is slower, so it is done only for a clearly better shape.
template <class T>
bool DenseSource<T>::prefers_transposed(Index rows, Index cols) const {
  constexpr Size kLopsided = 3;
  return matrix_.is_column_major() ? rows <= kLopsided * cols : cols > kLopsided * rows;
}

template <class T>
std::unique_ptr<Cost> DenseSource<T>::select(std::span<const Index> rows,
                                             std::span<const Index> cols, bool transposed,
                                             Team& /*team*/) const {
  if (transposed) std::swap(rows, cols);
  return std::make_unique<DenseCost<T>>(transposed ? matrix_.transposed() : matrix_,
                                        std::vector(rows.begin(), rows.end()),
                                        std::vector(cols.begin(), cols.end()), bounds_);
}

template class DenseSource<float>;
template class DenseSource<double>;
template class DenseCost<float>;
template class DenseCost<double>;

}  // namespace kantor::simplex
