// The vocabulary shared by every solver.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

namespace kantor {

// A row or column. Products of two indices are always formed in `Size`.
using Index = std::int32_t;
using Size = std::ptrdiff_t;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

// How a solve ended. Python turns each failure into a worded exception.
enum class Status : std::uint8_t {
  ok,
  invalid_cost,     // NaN or -inf
  invalid_points,   // not finite, or a zero vector under the cosine metric
  invalid_weights,  // negative, not finite, or without mass
  unequal_totals,
  excess_mass,  // more is to be moved than one side holds
  infeasible,
  out_of_range,  // the costs in use are too near the largest double to be summed
  not_converged,
  cost_changed,  // a matrix is no longer the one that was solved
  interrupted,
};

// A borrowed vector; the stride counts elements.
template <class T>
struct VectorView {
  const T* data = nullptr;
  Index size = 0;
  Size stride = 1;

  T operator[](Index i) const { return data[i * stride]; }
};

// A borrowed matrix; the strides count elements and may be zero or negative.
template <class T>
struct MatrixView {
  const T* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  Size row_stride = 0;
  Size col_stride = 1;

  T operator()(Index i, Index j) const { return data[i * row_stride + j * col_stride]; }
  const T* row(Index i) const { return data + i * row_stride; }
  bool is_column_major() const {
    return rows > 1 && (cols == 1 || row_stride * row_stride < col_stride * col_stride);
  }
  MatrixView transposed() const { return {data, cols, rows, col_stride, row_stride}; }
};

// The least and the greatest finite cost; `lowest > highest` when none is finite.
struct CostBounds {
  double lowest = kInfinity;
  double highest = -kInfinity;
  bool has_forbidden = false;
  bool has_invalid = false;
};

}  // namespace kantor
