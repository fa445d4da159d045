#include "costs/product.hpp"

#include <array>
#include <optional>
#include <type_traits>

#include "core/flush.hpp"

namespace kantor::costs {
namespace {

// A tile of this many rows stays in the first-level cache, and its sums are short enough for single
// precision.
constexpr Index kDepth = 128;

double largest_magnitude(const double* row, Index count) {
  CostBounds bounds;
  simd::kernels().bound_f64(row, count, bounds);
  return std::max({bounds.highest, -bounds.lowest, 1e-300});
}

}  // namespace

Frame frame_of(const Cloud& x, const Cloud& y, double scale) {
  Frame frame{std::vector<double>(x.dims), scale};
  for (const Cloud* cloud : {&x, &y}) {
    const Index samples = std::min<Index>(cloud->size, 64);
    const double share = 0.5 / samples;
    for (Index k = 0; k < samples * (cloud->size / samples); k += cloud->size / samples) {
      for (Index dim = 0; dim < x.dims; ++dim) frame.centre[dim] += share * (*cloud)[k][dim];
    }
  }
  return frame;
}

template <class T>
void multiply(MatrixView<double> left, const Tiles<T>& right, double* out) {
  constexpr bool kIsSingle = std::is_same_v<T, float>;
  const Size height = (Size{left.rows} + kTile - 1) / kTile * kTile;
  const Size pitch = right.pitch();
  std::vector<double> units(left.rows, 1);
  for (Index row = 0; kIsSingle && row < left.rows; ++row)
    units[row] = largest_magnitude(left.row(row), left.cols);

  Aligned<T> block(height * kDepth);
  Aligned<double> sums(height * pitch);
  for (Index first = 0; first < left.cols; first += kDepth) {
    const Index depth = std::min(kDepth, left.cols - first);
    std::optional<FlushSubnormals> flush;
    if (kIsSingle) flush.emplace();
    for (Index row = 0; row < left.rows; ++row) {
      const double scale = 1 / units[row];
      std::transform(left.row(row) + first, left.row(row) + first + depth,
                     &block[Size{row} * kDepth],
                     [scale](double entry) { return static_cast<T>(scale * entry); });
    }
    for (Size col = 0; col < pitch; col += Tiles<T>::kAcross) {
      const T* const tile = right.from(col) + Size{first} * Tiles<T>::kAcross;
      for (Size top = 0; top < height; top += kTile) {
        std::array<const T*, kTile> rows{};
        for (Size k = 0; k < kTile; ++k) rows[k] = &block[(top + k) * kDepth];
        simd::kernels().panels<T>().add_product(rows.data(), tile, depth, &sums[top * pitch + col],
                                                pitch);
      }
    }
  }
  for (Size row = 0; row < left.rows; ++row) {
    for (Size col = 0; col < right.width(); ++col)
      out[row * right.width() + col] = units[row] * sums[row * pitch + col];
  }
}

template void multiply(MatrixView<double>, const Tiles<float>&, double*);
template void multiply(MatrixView<double>, const Tiles<double>&, double*);

}  // namespace kantor::costs
