// Q is the polar factor of `F' target`, by the one-sided Jacobi method.
#include "geometry/aligned_mean.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace kantor::geometry {
namespace {

constexpr int kMostSweeps = 40;

double dot(const double* x, const double* y, Size dims) {
  return std::inner_product(x, x + dims, y, 0.0);
}

void rotate(double* x, double* y, Size dims, double cosine, double sine) {
  for (Size k = 0; k < dims; ++k) {
    const double first = x[k];
    x[k] = cosine * first - sine * y[k];
    y[k] = sine * first + cosine * y[k];
  }
}

// Rotates pairs of rows until they are orthogonal, and those of `basis` with them. Rows whose
// square is at most `negligible` are rounding.
void orthogonalise(Size dims, double* rows, double* basis, double negligible) {
  bool has_turned = true;
  for (int sweep = 0; has_turned && sweep < kMostSweeps; ++sweep) {
    has_turned = false;
    for (Size i = 0; i < dims; ++i) {
      for (Size j = 0; j < i; ++j) {
        double* const x = rows + i * dims;
        double* const y = rows + j * dims;
        const double xx = dot(x, x, dims);
        const double yy = dot(y, y, dims);
        const double xy = dot(x, y, dims);
        if (xx <= negligible || yy <= negligible || xy * xy <= 1e-30 * xx * yy) continue;
        const double gap = (yy - xx) / 2;
        const double tangent = xy / (gap + std::copysign(std::sqrt(gap * gap + xy * xy), gap));
        const double cosine = 1 / std::sqrt(1 + tangent * tangent);
        rotate(x, y, dims, cosine, cosine * tangent);
        rotate(basis + i * dims, basis + j * dims, dims, cosine, cosine * tangent);
        // Convergence is quadratic, so small turns leave nothing for another sweep.
        has_turned |= xy * xy > 1e-16 * xx * yy || std::abs(tangent) > 1e-8;
      }
    }
  }
}

}  // namespace

void add_aligned(Index dims, const double* factor, const double* target, double weight,
                 double* basis, double* mean) {
  const Size size = dims;
  // Row k is `F' target basis[k]`.
  std::array<double, Size{kMostAlignedDims} * kMostAlignedDims> rows;
  std::fill_n(rows.begin(), size * size, 0.0);
  for (Size k = 0; k < size; ++k) {
    for (Size i = 0; i < size; ++i) {
      const double along = dot(target + i * size, basis + k * size, size);
      for (Size j = 0; j < size; ++j) rows[k * size + j] += along * factor[i * size + j];
    }
  }
  const double negligible = 1e-60 * dot(rows.data(), rows.data(), size * size);
  orthogonalise(size, rows.data(), basis, negligible);
  for (Size k = 0; k < size; ++k) {
    const double* const row = &rows[k * size];
    const double square = dot(row, row, size);
    if (square <= negligible) continue;
    const double scale = weight / std::sqrt(square);
    for (Size i = 0; i < size; ++i) {
      const double along = scale * dot(factor + i * size, row, size);
      for (Size j = 0; j < size; ++j) mean[i * size + j] += along * basis[k * size + j];
    }
  }
}

}  // namespace kantor::geometry
