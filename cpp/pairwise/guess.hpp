// Nearly optimal potentials for a small problem, from a few sweeps of Sinkhorn's iteration.
#pragma once

#include <vector>

#include "core/buffer.hpp"
#include "simd/small_problem.hpp"

namespace kantor::pairwise {

// A bound that may owe something to overflow says nothing.
inline double trusted(double bound) { return bound < 1e100 ? bound : 0; }

// The sweeps are in single precision and prove nothing. Any potentials give a valid lower bound,
// and a valid start for the shortest paths, which are the shorter the better these are.
class Guess {
 public:
  // Gives the problem a guess if it is large enough to repay one. Returns true, perhaps early, if
  // its cost is proved to be above its limit.
  bool improve(simd::SmallProblem& problem);

 private:
  double start(const simd::SmallProblem& problem);
  void sweep(const simd::SmallProblem& problem, double epsilon);
  double tighten(const simd::SmallProblem& problem);

  std::vector<double> f_;
  Aligned<double> g_;
  Aligned<float> kernel_;
  Aligned<float> a_, u_;
  Aligned<float> b_, v_, log_v_, velocity_, sums_;
};

}  // namespace kantor::pairwise
