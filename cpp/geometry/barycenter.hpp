// The entropic barycenter of histograms on a fixed support.
#pragma once

#include <cstdint>

#include "geometry/kernel.hpp"

namespace kantor::geometry {

struct BarycenterProblem {
  Index count = 0;  // of the histograms
  Index rows = 0;
  Index cols = 0;
  const double* histograms = nullptr;  // `count` by `rows`, each with total 1
  const double* weights = nullptr;     // with total 1

  double first_epsilon = 1;  // where annealing starts
  double epsilon = 1;
  bool is_debiased = false;  // needs a cost with a zero diagonal and a semidefinite kernel
  double tolerance = 0;
  std::int64_t max_iterations = 0;
};

struct BarycenterReport {
  Status status = Status::ok;
  // The greatest L1 distance of a plan's marginal from the barycenter or, if it is debiased and
  // that is more, the duality gap in epsilons.
  double error = kInfinity;
  std::int64_t iterations = 0;
};

// Plan s is `exp(u[s, i] + v[s, j] + tilt[j] - C[i, j] / epsilon)`, where the weighted mean of v
// over s is zero. `state` holds v and then the tilt, `count + 1` rows in all; they are read at
// `first_epsilon`, and left at the solution. Only debiasing moves the tilt.
BarycenterReport find_barycenter(const BarycenterProblem& problem, StackKernel& kernel,
                                 double* state, double* barycenter, Team& team);

}  // namespace kantor::geometry
