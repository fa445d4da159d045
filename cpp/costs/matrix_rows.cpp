#include "costs/matrix_rows.hpp"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "simd/kernels.hpp"

namespace kantor::costs {

template <class T>
MatrixRows<T>::MatrixRows(MatrixView<T> matrix, std::span<const Index> rows,
                          std::span<const Index> cols, Buffer<T> storage)
    : Rows(static_cast<Index>(rows.size()), static_cast<Index>(cols.size())),
      matrix_(matrix),
      row_ids_(rows.begin(), rows.end()),
      col_ids_(cols.begin(), cols.end()),
      storage_(std::move(storage)) {}

template <class T>
void MatrixRows<T>::load(std::span<const Index> rows, Aligned<double>& buffer,
                         const double** out) const {
  const Size count = std::ssize(rows);
  const Index width = cols();
  const bool contiguous = matrix_.col_stride == 1 && width == matrix_.cols;
  // A short panel repeats its last row, so that the gather below has a fixed length.
  const T* sources[kPanelRows];
  for (Size k = 0; k < kPanelRows; ++k)
    sources[k] = matrix_.row(row_ids_[rows[std::min(k, count - 1)]]);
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
    for (Size k = 0; k < kPanelRows; ++k) panel[k * pitch + j] = sources[k][offset];
  }
}

template class MatrixRows<float>;
template class MatrixRows<double>;

}  // namespace kantor::costs
