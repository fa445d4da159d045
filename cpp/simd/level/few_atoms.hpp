// The cost of transport between a few atoms, for batches of thousands of problems. Part of
// kernels.cpp.
#pragma once

#include "simd/level/paths.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

constexpr Index kManyAtoms = 128;

bool normalise(VectorView<double> given, Index count, double* weights) {
  double total = 0;
  for (Index k = 0; k < count; ++k) {
    weights[k] = given.data != nullptr ? given[k] : 1;
    if (!(weights[k] >= 0)) return false;
    total += weights[k];
  }
  for (Index k = 0; k < count; ++k) weights[k] /= total;
  return total > 0 && total < kInfinity;
}

// Padding repeats the first column.
template <Index kCols>
void square_distances(MatrixView<double> x, MatrixView<double> y, double* out) {
  constexpr Index kBlock = 16;
  alignas(64) double tile[kBlock][kCols];
  for (Index first = 0; first < x.cols; first += kBlock) {
    const Index dims = x.cols - first < kBlock ? x.cols - first : kBlock;
    for (Index k = 0; k < dims; ++k) {
      for (Index col = 0; col < kCols; ++col) tile[k][col] = y(col < y.rows ? col : 0, first + k);
    }
    for (Index row = 0; row < x.rows; ++row) {
      for (Index col = 0; col < kCols; col += kWidth) {
        double* const sums = out + row * kCols + col;
        Doubles sum = first == 0 ? Doubles(0.0) : Doubles::load_aligned(sums);
        for (Index k = 0; k < dims; ++k) {
          const Doubles apart = x(row, first + k) - Doubles::load_aligned(tile[k] + col);
          sum = xsimd::fma(apart, apart, sum);
        }
        sum.store_aligned(sums);
      }
    }
  }
}

// The columns are padded to `kCols`.
template <Index kCols>
double solve_padded(const Atoms& many, const Atoms& few, double p, double rounding) {
  const Index rows = many.points.rows;
  const Index cols = few.points.rows;
  double a[kManyAtoms];
  double b[kCols];
  if (rows > kManyAtoms || cols > kCols || !normalise(many.weights, rows, a) ||
      !normalise(few.weights, cols, b))
    return kUnproved;

  alignas(64) double cost[kManyAtoms * kCols];
  square_distances<kCols>(many.points, few.points, cost);
  for (Index k = 0; p != 2 && k < rows * kCols; k += kWidth) {
    const Doubles squares = Doubles::load_aligned(cost + k);
    (p == 1 ? xsimd::sqrt(squares) : xsimd::pow(squares, Doubles(p / 2))).store_aligned(cost + k);
  }
  return solve_small({cost, rows, cols, kCols, a, b, rounding});
}

double cost_between_few(const Atoms& first, const Atoms& second, double p, double rounding) {
  const bool is_larger = first.points.rows >= second.points.rows;
  const Atoms& many = is_larger ? first : second;
  const Atoms& few = is_larger ? second : first;
  if (few.points.rows <= 8) return solve_padded<8>(many, few, p, rounding);
  if (few.points.rows <= 16) return solve_padded<16>(many, few, p, rounding);
  return solve_padded<32>(many, few, p, rounding);
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
