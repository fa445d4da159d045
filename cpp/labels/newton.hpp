// Entropic transport from many labels to a few, by Newton's method on the few potentials.
#pragma once

#include <span>
#include <vector>

#include "labels/relaxed.hpp"

namespace kantor::labels {

// Transport from a prediction to a target, with the costs to each label of the target.
template <class Real>
struct NarrowProblem {
  simd::Columns<Real> columns;
  Prediction<Real>& prediction;
  std::span<const double> demands;
};

// The plan sends the mass of label i to the columns in proportion to exp((g[j] - C[i, j]) /
// epsilon). An iteration is one pass over the kernel, and a linear system with a row per column.
template <class Real>
class Newton {
 public:
  Newton(const Smoothing& smoothing, Watch& watch) : smoothing_(smoothing), watch_(watch) {}

  // Returns Frogner's objective, with its gradient in `prediction.f`; or NaN if the marginal error
  // does not come down to the tolerance.
  double solve(const NarrowProblem<Real>& problem);

  // Returns rough potentials for an epsilon of `sharpness` times less than the costs' spread.
  std::span<const double> estimate(const NarrowProblem<Real>& problem, double sharpness);

  // How much the costs of a typical label differ between the columns of the last problem.
  double spread() const;

 private:
  // Potentials, and the dual's derivatives there, in units of the plan's mass.
  struct Point {
    std::vector<double> g;
    std::vector<double> demands;
    std::vector<double> shortfalls;  // demand less supply
    std::vector<double> couplings;   // minus the Hessian's entries below the diagonal
    double error = 0;
    Balance balance;  // of a relaxed problem
  };

  void anneal(double spread, double epsilon);
  bool converge(double epsilon, double tolerance, double precision, int most_iterations);
  double rounding_movement();
  void scale_to(const Point& point);
  void measure(Point& point);
  double relax(Point& point);
  void soften(Real* f) const;
  void find_step(double radius);

  Smoothing smoothing_;
  Watch& watch_;
  const NarrowProblem<Real>* problem_ = nullptr;
  Index count_ = 0;
  double epsilon_ = 0;

  // Where one label has nearly all of the target, the gradient is only as large as the rest. The
  // breadth is a few times their mass, up to 1, and errors are measured against it.
  Size heaviest_ = 0;
  double breadth_ = 1;

  Point point_, trial_;
  std::vector<double> step_, system_;

  // The kernel holds the potentials `base_`, and `scalings_` what has been added since.
  double kernel_epsilon_ = 0;
  std::vector<Real> base_, scalings_;
  Aligned<Real> kernel_;
  Aligned<Real> sent_;  // by each label of a relaxed problem
};

}  // namespace kantor::labels
