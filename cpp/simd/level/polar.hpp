// The Bures geometry of one pair of well-conditioned factors, by products. Part of kernels.cpp.
//
// The orthogonal Q of least `|F - G Q|` is the polar factor of G'F. The scaled Newton-Schulz
// iteration of Chen and Chow drives the singular values of that product to 1.
#pragma once

#include "simd/level/matrices.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

// Factors are left to a decomposition if their product has a singular value under this share of
// the greatest, or if their distance is under that share of their size.
constexpr double kLeastSingularValue = 1e-6;
constexpr double kLeastDistance = 1e-4;

double greatest_in_column(const double* matrix, Index dims, Index col) {
  double greatest = 0;
  for (Size row = 0; row < dims; ++row)
    greatest = -lesser(-greatest, -__builtin_fabs(matrix[row * dims + col]));
  return greatest;
}

// Turns x into its polar factor, given a guess at its least singular value. False if it is too far
// from regular. The other two matrices are scratch.
bool orthogonalise(Padded& x, double guess, Padded next, Padded excess) {
  constexpr int kMostSteps = 24;
  // A step for a lower bound than this would take large singular values so near to zero that they
  // lost digits (Nakatsukasa and Higham).
  constexpr double kBoldest = 0.05;
  const double root_dims = __builtin_sqrt(x.rows);

  excess.assign_gram(x);
  // The norm of X'X bounds its eigenvalues, so the singular values of `x / size` are at most 1.
  double squared_size = __builtin_sqrt(excess.squared_norm());
  double size = __builtin_sqrt(squared_size);
  double least = lesser(guess / size, 1);
  if (!(least > kLeastSingularValue)) return false;
  for (int step = 0; step < kMostSteps; ++step) {
    for (Index k = 0; k < x.rows; ++k) excess(k, k) -= squared_size;
    const double error = __builtin_sqrt(excess.squared_norm()) / squared_size;
    const double proved = __builtin_sqrt(1 - lesser(error, 1));
    // The guess was too high if the error is more than it allows.
    if (error > root_dims * (1 - least * least)) least = lesser(least, 0.3);
    if (proved > least) least = proved;

    const double bound = least < kBoldest ? kBoldest : least;
    const double scale = __builtin_sqrt(3 / (1 + bound + bound * bound));
    least *= scale * (3 - scale * least * scale * least) / 2;
    const double own = scale * (3 - scale * scale) / 2 / size;
    const double other = -scale * scale * scale / 2 / size / squared_size;
    excess.left_multiply(x.view(), [=](Index row, Index col, Doubles sum) {
      next.set(row, col, xsimd::fma(Doubles(other), sum, own * x.get(row, col)));
    });
    const Padded spent = x;
    x = next;
    next = spent;
    // Convergence is quadratic.
    if (error < 1e-8) return true;
    excess.assign_gram(x);
    size = squared_size = 1;
  }
  return false;
}

double align_factors(const double* f, const double* g, Index dims, double* scratch,
                     double* rotation) {
  const double refused = __builtin_nan("");
  // Pivoting leaves the greatest entry in the first column, and the least pivot in the last.
  const double f_unit = greatest_in_column(f, dims, 0);
  const double g_unit = greatest_in_column(g, dims, 0);
  const double guess = greatest_in_column(f, dims, dims - 1) / f_unit *
                       (greatest_in_column(g, dims, dims - 1) / g_unit);
  if (!(guess > kLeastSingularValue)) return refused;

  const auto slot = [&](int index) { return Padded::square(scratch, dims, index); };
  const Padded first = slot(0);
  const Padded second = slot(1);
  Padded x = slot(2);
  first.read(f, 1 / f_unit);
  second.read(g, 1 / g_unit);
  first.left_multiply(second.transposed(), x.setter());
  if (!orthogonalise(x, guess / 2, slot(3), slot(4))) return refused;
  if (rotation != nullptr) x.write(rotation);

  const double unit = f_unit > g_unit ? f_unit : g_unit;
  const double f_share = f_unit / unit;
  const double g_share = g_unit / unit;
  const Padded difference = slot(4);
  x.left_multiply(second.view(), [=](Index row, Index col, Doubles sum) {
    difference.set(row, col, f_share * first.get(row, col) - g_share * sum);
  });
  const double square = difference.squared_norm();
  const double least = kLeastDistance * f_share;
  return square > least * least * first.squared_norm() ? unit * __builtin_sqrt(square) : refused;
}

// Solves `F' Y = P'` by substitution, with the rows of F from its last pivot to its first.
bool divide_by_factor(const double* p, const double* f, Index dims, double* scratch, double* out) {
  if (!(greatest_in_column(f, dims, dims - 1) > 0)) return false;
  const Padded triangle = Padded::square(scratch, dims, 0);
  const Padded y = Padded::square(scratch, dims, 1);
  Index step_of[kMostIteratedDims];
  double inverses[kMostIteratedDims];
  for (Index row = 0; row < dims; ++row) {
    const double* const entries = f + Size{row} * dims;
    // A row ends at its own pivot.
    Index pivot = dims - 1;
    while (pivot > 0 && entries[pivot] == 0) --pivot;
    const Index step = step_of[row] = dims - 1 - pivot;
    inverses[step] = 1 / entries[pivot];
    for (Index col = 0; col < dims; ++col) {
      triangle(dims - 1 - col, step) = entries[col];
      y(dims - 1 - col, row) = p[Size{row} * dims + col];
    }
  }
  for (Index step = 0; step < dims; ++step) {
    const MatrixView<double> known{&triangle(step, 0), 1, step, 0, 1};
    y.left_multiply<1>(known, [=, inverse = inverses[step]](Index, Index col, Doubles sum) {
      y.set(step, col, (y.get(step, col) - sum) * inverse);
    });
  }
  for (Index row = 0; row < dims; ++row) {
    for (Index col = 0; col < dims; ++col)
      out[Size{row} * dims + col] = y(step_of[row], col) / 2 + y(step_of[col], row) / 2;
  }
  return true;
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
