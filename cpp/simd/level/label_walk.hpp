// How far the potentials of a nearly optimal plan may be from right. Part of kernels.cpp.
//
// Where little mass crosses between groups of labels, a small error in the marginals hides a large
// one in the potentials. Take a random walk along the plan, from column to row to column. With that
// of the heaviest column fixed, the potentials are off, on average, by at most the sum of each
// column's error times the time that the walk takes from there to the heaviest. That time is
// estimated as the steps taken over the chance of having arrived.
#pragma once

#include "simd/level/label_kernel.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

// In each lane, the plan `u[i] kernel[j, i] v[j]`, and how far each column is from its mass `b`.
template <class Real>
struct LanePlans {
  const xsimd::batch<Real>*u, *v, *b, *row_sums, *col_sums, *errors;
};

// Tells in which lanes a walk of up to `most_steps` shows the potentials to be within
// `lanes.most_movement`. `work` has room for two arrays.
template <class Real>
auto are_settled(const Lanes<Real>& lanes, const LanePlans<Real>& plans,
                 xsimd::batch<Real> most_steps, xsimd::batch<Real>* work, void (*poll)(void*),
                 void* context) {
  using Batch = xsimd::batch<Real>;
  // A label that the walk never leaves counts as off by this many epsilons.
  constexpr Real kLost = 100;
  const auto [u, v, b, row_sums, col_sums, errors] = plans;
  const Size size = lanes.size;
  const Batch smallest(kSmallest<Real>), allowed(static_cast<Real>(lanes.most_movement));
  Batch* const arrived = work;
  Batch* const sums = work + size;
  Batch heaviest(0), place(0);
  for (Size j = 0; j < size; ++j) {
    place = xsimd::select(b[j] > heaviest, Batch(static_cast<Real>(j)), place);
    heaviest = xsimd::max(heaviest, b[j]);
    arrived[j] = Batch(0);
  }

  typename Batch::batch_bool_type result(false);
  for (Batch steps(1); xsimd::any(~result & (steps <= most_steps)); steps += 1) {
    poll(context);
    for (Size j = 0; j < size; ++j)
      arrived[j] = xsimd::select(place == Batch(static_cast<Real>(j)), v[j], v[j] * arrived[j]);
    lane_product<false>(lanes.kernel, size, arrived, sums);
    for (Size i = 0; i < size; ++i) sums[i] = sums[i] / xsimd::max(row_sums[i], smallest) * u[i];
    lane_product<true>(lanes.kernel, size, sums, arrived);
    Batch movement(0);
    for (Size j = 0; j < size; ++j) {
      arrived[j] /= xsimd::max(col_sums[j], smallest);
      movement += xsimd::min(steps * errors[j] / xsimd::max(arrived[j], smallest), kLost * b[j]);
    }
    result = result | ((movement <= allowed) & (steps <= most_steps));
  }
  return result;
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
