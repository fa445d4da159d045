#include "mixtures/factor.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kantor::mixtures {
namespace {

// Errors allowed in a correlation, so that a large variance hides no fault among small ones. The
// asymmetry lets an inverted precision matrix through, and stops a triangular factor.
constexpr double kAsymmetry = 1e-4;
constexpr double kShortfall = 1e-9;

// The root of a remainder that is only rounding would put an error of 1e-8 in the factor. Rounding
// is judged by each coordinate's own variance, so that unlike units lose nothing, and by what it
// inherits from the pivots.
constexpr double kLeastRounding = 6 * kEpsilon;
constexpr double kMostRounding = 1e-11;

}  // namespace

Size Factoriser::choose_pivot() const {
  Size best = -1;
  double greatest = 0;
  for (Size k = 0; k < std::ssize(open_); ++k) {
    const Index i = open_[k];
    if (unexplained_[i] > greatest && unexplained_[i] > rounding_[i]) {
      best = k;
      greatest = unexplained_[i];
    }
  }
  return best;
}

inline double Factoriser::remainder(const MatrixView<double>& matrix, const double* factor,
                                    Index rank, Index i, Index j) const {
  const double* row = factor + Size{i} * dims_;
  const double explained = dot(row, factor + Size{j} * dims_, rank);
  return matrix(i, j) + (matrix(j, i) - matrix(i, j)) / 2 - explained;
}

bool Factoriser::factor(MatrixView<double> matrix, double* out) {
  double size = 0;
  for (Index i = 0; i < dims_; ++i) {
    unexplained_[i] = matrix(i, i);
    rounding_[i] = kLeastRounding * matrix(i, i);
    deviations_[i] = std::sqrt(std::max(matrix(i, i), 0.0));
    size = std::max(size, matrix(i, i));
  }
  const auto is_within = [&](double error, double share, Index i, Index j) {
    return std::abs(error) <= share * deviations_[i] * deviations_[j] + tolerance_ * size;
  };
  for (Index i = 0; i < dims_; ++i) {
    for (Index j = 0; j <= i; ++j) {
      if (!is_within(matrix(i, j) - matrix(j, i), kAsymmetry, i, j)) return false;
    }
  }

  std::fill_n(out, Size{dims_} * dims_, 0.0);
  open_.resize(dims_);
  std::iota(open_.begin(), open_.end(), 0);
  Index rank = 0;
  for (Size place = 0; (place = choose_pivot()) >= 0; ++rank) {
    if (dims_ >= kLeastWatchedDims) watch_.poll();
    const Index pivot = open_[place];
    open_.erase(open_.begin() + place);
    const double root = out[Size{pivot} * dims_ + rank] = std::sqrt(unexplained_[pivot]);
    const double pivot_rounding = rounding_[pivot] / unexplained_[pivot];
    for (const Index i : open_) {
      const double wanted = remainder(matrix, out, rank, i, pivot) / root;
      // No semidefinite matrix passes this bound. Rounding does, and a tiny pivot would magnify it.
      double entry = wanted;
      if (!(std::abs(wanted) <= root)) {
        const double bound = std::sqrt(std::max(unexplained_[pivot], unexplained_[i]));
        entry = std::clamp(wanted, -bound, bound);
        if (!is_within((wanted - entry) * root, kShortfall, i, pivot)) return false;
      }
      out[Size{i} * dims_ + rank] = entry;
      unexplained_[i] -= entry * entry;
      const double inherited = entry * entry * pivot_rounding;
      rounding_[i] = std::min(rounding_[i] + inherited, kMostRounding * matrix(i, i));
    }
  }

  for (const Index i : open_) {
    if (dims_ >= kLeastWatchedDims) watch_.poll();
    for (const Index j : open_) {
      if (j <= i && !is_within(remainder(matrix, out, rank, i, j), kShortfall, i, j)) return false;
    }
  }
  return true;
}

}  // namespace kantor::mixtures
