// The tilt of a debiased barycenter, which is the potential of its transport to itself.
//
// With `d = exp(tilt)` and `m` the geometric mean of the plans' column factors, the best d solves
// `Kd = m` wherever it is positive. That deconvolution takes thousands of steps, but each is one
// product with the kernel, and m hardly depends on the fine detail that they settle. So many of
// them are taken for each step of the plans.
#pragma once

#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "geometry/kernel.hpp"
#include "geometry/pace.hpp"

namespace kantor::geometry {

class Tilt {
 public:
  // Works on `logs` in place.
  Tilt(std::span<double> logs, StackKernel& kernel, Team& team);

  // Forgets the momentum and the target, as it must when epsilon changes.
  void restart();

  // Takes the target toward m, and then steps toward the target. The steps end early once the
  // tilt's own error is under `enough`. `mean` and `blurred` are the logs of m and Kd.
  void follow(const double* mean, const double* blurred, Pace pace, double enough);

  // Whether the last step went against the momentum.
  bool has_turned() const { return has_turned_; }
  void drop_momentum() { streak_ = 0; }

  // Bounds how far the barycenter's objective is above the least, in epsilons.
  double duality_gap(const double* mean, const double* blurred, double tolerance) const;

 private:
  std::span<double> logs_;
  StackKernel& kernel_;
  Team& team_;
  std::vector<double> log_target_;
  Aligned<double> state_;  // the arrays of a `simd::Deconvolution`
  double streak_ = 0;      // the steps since momentum was dropped
  bool has_turned_ = false;
};

}  // namespace kantor::geometry
