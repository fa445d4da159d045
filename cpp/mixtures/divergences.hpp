// f-divergences between Gaussians, as sums of terms that are never negative.
#pragma once

#include <cstdint>
#include <vector>

#include "mixtures/factor.hpp"

namespace kantor::mixtures {

enum class Formula : std::uint8_t {
  kl,
  hellinger,   // squared
  separation,  // the Mahalanobis distance, or -1 unless the covariances are equal
};

// The form of a covariance: one full block, or a block for each coordinate. A block is kept as its
// lower triangle, row after row.
struct Blocks {
  Index count;
  Index size;

  Size dims() const { return Size{count} * size; }
  Size triangle() const { return Size{size} * (size + 1) / 2; }
  Size entries() const { return count * triangle(); }
};

// The components of one mixture.
class Normals {
 public:
  struct Component {
    const double* mean;
    const double* covariance;
    const double* factor;    // Cholesky's
    const double* whitener;  // its inverse, for KL from the second mixture
    // Between two components, `first.terms . second.terms` is the textbook's trace in KL, and the
    // square of `first.scales . second.scales` bounds the size of what it adds up in a block.
    const double* terms;
    const double* scales;
    double log_determinant;
    double log_size;  // the sum of the magnitudes of the logarithms in that
    bool has_density;
  };

  // `covariances` has a row for each component, or one for all: a flat matrix, or the variances.
  // Those of the second mixture are `inverted` in the terms.
  Normals(MatrixView<double> means, MatrixView<double> covariances, Blocks blocks, double tolerance,
          Formula formula, bool inverted, Watch& watch);

  const Component& operator[](Index k) const { return components_[k]; }

 private:
  std::vector<double> storage_;
  std::vector<Component> components_;
};

// Evaluates a formula, with the scratch memory of one thread.
class Divergence {
 public:
  Divergence(Formula formula, Blocks blocks, Watch& watch);

  // NaN unless both have a density; infinite where the value overflows.
  double operator()(const Normals::Component& first, const Normals::Component& second);

 private:
  double kl(const Normals::Component& first, const Normals::Component& second);
  double hellinger(const Normals::Component& first, const Normals::Component& second);

  // `|R^-1 (x - y)|^2`, for the factor R.
  double shift(const double* x, const double* y, const double* reference);
  // `tr(W W') - d - log det(W W')`, for the triangular `W = R^-1 F`.
  double mismatch(const double* factor, const double* reference);

  Formula formula_;
  Blocks blocks_;
  Watch& watch_;
  std::vector<double> column_;
  std::vector<double> middle_;
};

}  // namespace kantor::mixtures
