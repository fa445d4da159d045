// Products of matrices so small that a call of BLAS would outlast them. Part of kernels.cpp.
//
// Their rows lie `padded_stride` apart and are used in whole registers, four rows at a time.
#pragma once

#include "simd/level/common.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

// Passes `finish(row, col, sums)` one tile of `a b`.
template <int Rows, int Vectors, class Finish>
[[gnu::always_inline]] inline void multiply_tile(const MatrixView<double>& a, const double* b,
                                                 Size stride, Index row, Index col,
                                                 const Finish& finish) {
  Doubles sums[Rows][Vectors];
  for (auto& line : sums) {
    for (Doubles& sum : line) sum = 0.0;
  }
  const double* left = a.data + row * a.row_stride;
  const double* right = b + col;
  for (Index k = 0; k < a.cols; ++k, left += a.col_stride, right += stride) {
    for (int r = 0; r < Rows; ++r) {
      const Doubles entry = left[r * a.row_stride];
      for (Size v = 0; v < Vectors; ++v)
        sums[r][v] = xsimd::fma(entry, Doubles::load_unaligned(right + v * kWidth), sums[r][v]);
    }
  }
#pragma GCC unroll 4
  for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) finish(row + r, col + v * kWidth, sums[r][v]);
  }
}

// Likewise the columns of `a b` from `col` to `cols`.
template <int Rows = 4, int Vectors = kRegisters / 16 + 2, class Finish>
void multiply(MatrixView<double> a, const double* b, Size stride, Index col, Index cols,
              Finish finish) {
  for (; col + (Vectors - 1) * kWidth < cols; col += Vectors * kWidth) {
    for (Index row = 0; row < a.rows; row += Rows)
      multiply_tile<Rows, Vectors>(a, b, stride, row, col, finish);
  }
  if constexpr (Vectors > 1) {
    if (col < cols) multiply<Rows, Vectors - 1>(a, b, stride, col, cols, finish);
  }
}

// A matrix in scratch memory.
struct Padded {
  double* data;
  Index rows;
  Index cols;
  Size stride = padded_stride(cols);

  // The square matrix in a slot of the scratch.
  static Padded square(double* scratch, Index dims, int slot) {
    return {scratch + slot * padded_size(dims), dims, dims};
  }

  MatrixView<double> view() const { return {data, rows, cols, stride, 1}; }
  MatrixView<double> transposed() const { return {data, cols, rows, 1, stride}; }
  double& operator()(Index row, Index col) const { return data[row * stride + col]; }
  Doubles get(Index row, Index col) const { return Doubles::load_unaligned(&(*this)(row, col)); }
  void set(Index row, Index col, Doubles value) const { value.store_unaligned(&(*this)(row, col)); }

  // Passes `finish(row, col, sums)` the product of a matrix with this one.
  template <int Rows = 4, class Finish>
  void left_multiply(MatrixView<double> a, Finish finish) const {
    multiply<Rows>(a, data, stride, 0, cols, finish);
  }

  auto setter() const {
    return [self = *this](Index row, Index col, Doubles value) { self.set(row, col, value); };
  }

  // Sets this to X'X. Blocks below the diagonal are copied from above it.
  void assign_gram(const Padded& x) const {
    constexpr Index kBlock = 32;
    for (Index start = 0; start < cols; start += kBlock) {
      const Index end = start + kBlock < cols ? start + kBlock : cols;
      multiply({x.data, end, x.rows, 1, stride}, x.data, stride, start, end, setter());
      for (Index col = 0; col < start; ++col) {
        for (Index row = start; row < end; ++row) (*this)(row, col) = (*this)(col, row);
      }
    }
  }

  void read(const double* from, double scale) const {
    for (Index row = 0; row < rows; ++row, from += cols) {
      for (Index col = 0; col < cols; ++col) (*this)(row, col) = scale * from[col];
    }
  }

  void write(double* to) const {
    // What a register spills past the end of a row, the next row overwrites.
    Size left = Size{rows} * cols;
    for (Index row = 0; row < rows; ++row, to += cols, left -= cols) {
      for (Index col = 0; col < cols; col += kWidth) store(get(row, col), to + col, left - col);
    }
  }

  // The padding must be zero.
  double squared_norm() const {
    Doubles total = 0.0;
    for (Index row = 0; row < rows; ++row) {
      Doubles sum = 0.0;
      for (Index col = 0; col < cols; col += kWidth)
        sum = xsimd::fma(get(row, col), get(row, col), sum);
      total += sum;
    }
    return xsimd::reduce_add(total);
  }
};

double dot(const double* x, const double* y, Size count) {
  Doubles sums = 0.0;
  Size k = 0;
  for (; k + kWidth <= count; k += kWidth)
    sums = xsimd::fma(Doubles::load_unaligned(x + k), Doubles::load_unaligned(y + k), sums);
  double sum = xsimd::reduce_add(sums);
  for (; k < count; ++k) sum += x[k] * y[k];
  return sum;
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
