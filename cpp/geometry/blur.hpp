// The Gibbs kernel of a grid as banded matrix products, for sums that need no logs.
#pragma once

#include <vector>

#include "core/buffer.hpp"
#include "core/team.hpp"
#include "costs/grid.hpp"

namespace kantor::geometry {

class Blur {
 public:
  explicit Blur(const costs::SeparableGrid& grid) : grid_(grid) {}

  // `product = exp(-C / epsilon) factors`, without the entries of the kernel under a rounding of 1.
  void apply(double epsilon, const double* factors, double* product, Team& team);

 private:
  struct Band {
    Index size;
    Index reach;               // the greatest offset that counts
    std::vector<double> taps;  // of the offsets from `1 - size` to `size - 1`
  };

  void set_epsilon(double epsilon);
  void apply_to_strip(Index first, const double* factors, double* product, double* scratch) const;

  const costs::SeparableGrid& grid_;
  double epsilon_ = 0;
  std::vector<Band> bands_;
  Aligned<double> shifted_;  // the last axis's taps, once for each position of a strip
  Aligned<double> scratch_;
};

}  // namespace kantor::geometry
