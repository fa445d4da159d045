// One row of a Gibbs kernel, scaled so that it cannot overflow or vanish.
#pragma once

#include <span>

#include "simd/kernels.hpp"
#include "sinkhorn/problem.hpp"

namespace kantor::sinkhorn {

inline double least_reduced_cost(const double* costs, std::span<const double> g) {
  return simd::kernels()
      .row_minima(costs, g.data(), static_cast<Index>(g.size()), 1, -kInfinity)
      .least;
}

// The log of the greatest entry of `exp((g - costs) / epsilon)`.
inline double log_peak(double least, double epsilon) {
  return greater(-least / epsilon, kLogOfNothing);
}

// Writes `exp((least - (costs - g)) / epsilon)`, and zeros up to the padded length.
template <class Real>
void gibbs_row(const double* costs, std::span<const double> g, double least, double epsilon,
               Real* out, const double* upcoming) {
  simd::kernels().panels<Real>().gibbs(costs, g.data(), static_cast<Index>(g.size()),
                                       least < kInfinity ? least : 0, 1 / epsilon, out, upcoming);
}

}  // namespace kantor::sinkhorn
