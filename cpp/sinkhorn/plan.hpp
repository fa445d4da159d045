// Uses of an entropic plan that never hold more than a few of its rows.
#pragma once

#include <span>

#include "costs/cloud.hpp"
#include "costs/rows.hpp"
#include "sinkhorn/log_kernel.hpp"

namespace kantor::sinkhorn {

// The matrix `W = P * (alpha + beta * (s[i] + t[j] - C / epsilon))`, for the plan
// `P = exp(k[i] + h[j] - C / epsilon)`. It is the plan itself by default, and otherwise a gradient.
struct Weighting {
  double epsilon = 1;
  VectorView<double> k;
  VectorView<double> h;
  double alpha = 1;
  double beta = 0;
  VectorView<double> s;  // read only if `beta` is not zero
  VectorView<double> t;

  // If given, the sums that P must have; otherwise the cost is not the one that was solved.
  VectorView<double> row_sums;
  VectorView<double> col_sums;
  double sum_error = 0;  // relative

  Weighting transposed() const {
    return {epsilon, h, k, alpha, beta, t, s, col_sums, row_sums, sum_error};
  }
};

// Adds W to the C-ordered matrix `out`.
template <class T>
Status add_plan(const costs::Rows& cost, const Weighting& weighting, T* out, Team& team);

// Writes `W v` to the C-ordered matrix `out`.
Status apply_plan(const costs::Rows& cost, const Weighting& weighting, MatrixView<double> v,
                  double* out, Team& team);

// The same for the plan itself, through its kernel.
void apply_plan(LogKernel& kernel, const Weighting& plan, bool transposed, MatrixView<double> v,
                double* out, Team& team);

// Writes the gradient of `<W, C>` in the points `x` of the rows, with W held fixed. Under the
// cosine metric that is the gradient in their directions.
void pull_on_points(const costs::RowsSource& source, const Weighting& weighting,
                    const costs::Geometry& geometry, bool transposed, double* out, Team& team);

}  // namespace kantor::sinkhorn
