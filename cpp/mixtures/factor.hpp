// Square roots of covariance matrices, singular ones included.
#pragma once

#include <numeric>
#include <vector>

#include "core/types.hpp"
#include "core/watch.hpp"
#include "simd/kernels.hpp"

namespace kantor::mixtures {

// From this size one matrix takes long enough for Ctrl-C to be awaited.
inline constexpr Index kLeastWatchedDims = 64;

inline double dot(const double* x, const double* y, Size count) {
  // A short one takes less time than a call.
  return count < 16 ? std::inner_product(x, x + count, y, 0.0) : simd::kernels().dot(x, y, count);
}

// Cholesky's method with diagonal pivoting, for matrices of one size.
class Factoriser {
 public:
  // Each entry may be out by `tolerance` times the greatest variance.
  Factoriser(Index dims, double tolerance, Watch& watch)
      : dims_(dims),
        tolerance_(tolerance),
        watch_(watch),
        deviations_(dims),
        unexplained_(dims),
        rounding_(dims) {}

  // Writes a row-major F such that F F' is the symmetric part of the matrix. The columns past its
  // rank are zero. Returns false if the matrix is no covariance.
  bool factor(MatrixView<double> matrix, double* out);

  // Whether the last covariance had full rank.
  bool is_regular() const { return open_.empty(); }

 private:
  // The position in `open_` of the next pivot, or -1 if only rounding is left to explain.
  Size choose_pivot() const;

  // The entry of the matrix less that of the product of the first `rank` columns.
  double remainder(const MatrixView<double>& matrix, const double* factor, Index rank, Index i,
                   Index j) const;

  Index dims_;
  double tolerance_;
  Watch& watch_;
  std::vector<double> deviations_;   // the roots of the diagonal
  std::vector<double> unexplained_;  // the diagonal of the remainder
  std::vector<double> rounding_;     // how much of it may be rounding
  std::vector<Index> open_;          // the coordinates that have not been pivots
};

}  // namespace kantor::mixtures
