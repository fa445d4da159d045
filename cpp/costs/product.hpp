// Matrix products with a right-hand side that is laid out once.
#pragma once

#include <algorithm>
#include <vector>

#include "core/buffer.hpp"
#include "costs/cloud.hpp"

namespace kantor::costs {

// Rows that are multiplied together, so that each tile is fetched once for all of them.
inline constexpr Index kProductRows = 64;

// Moves points to about the origin, where their products lose least.
struct Frame {
  std::vector<double> centre;
  double scale;

  double operator()(const Cloud& cloud, Index k, Index dim) const {
    return (cloud[k][dim] - centre[dim]) * scale;
  }
};

Frame frame_of(const Cloud& x, const Cloud& y, double scale);

// A matrix cut into tiles of `kAcross` columns, each stored row after row and padded with zeros.
template <class T>
class Tiles {
 public:
  static constexpr Index kAcross = simd::kGramBytes / sizeof(T);

  Tiles() = default;

  template <class Entry>
  Tiles(Index depth, Index width, Entry entry)
      : depth_(depth), width_(width), entries_(make_buffer<T>(pitch() * depth)) {
    T* out = entries_.get();
    for (Index first = 0; first < width; first += kAcross) {
      const Index count = std::min(kAcross, width - first);
      for (Index row = 0; row < depth; ++row, out += kAcross) {
        for (Index k = 0; k < count; ++k) out[k] = static_cast<T>(entry(row, first + k));
        std::fill(out + count, out + kAcross, T{0});
      }
    }
  }

  Index width() const { return width_; }

  // The width with its padding.
  Size pitch() const { return (Size{width_} + kAcross - 1) / kAcross * kAcross; }

  // The tile that starts at column `first`.
  const T* from(Size first) const { return entries_.get() + first * depth_; }

 private:
  Index depth_ = 0;
  Index width_ = 0;
  Buffer<T> entries_;
};

// Writes the product to the C-ordered matrix `out`. Each row of `left` is contiguous, and keeps its
// digits in single precision whatever its scale.
template <class T>
void multiply(MatrixView<double> left, const Tiles<T>& right, double* out);

}  // namespace kantor::costs
