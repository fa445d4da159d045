// A Gibbs kernel that is applied to several histograms at once, in the log domain.
#pragma once

#include <memory>

#include "core/team.hpp"
#include "costs/grid.hpp"

namespace kantor::geometry {

// Rows are the bins of the histograms, and columns those of their barycenter.
class StackKernel {
 public:
  virtual ~StackKernel() = default;

  virtual void set_epsilon(double epsilon) = 0;

  // `lse[s, i] = log sum_j exp(h[s, j] - C[i, j] / epsilon)` for `count` rows s, or the same with
  // C transposed. Every entry is right to double precision, however small its sum.
  virtual void reduce(bool transposed, Index count, const double* h, double* lse, Team& team) = 0;

  // `product = exp(-C / epsilon) factors` for a cost with a zero diagonal, and moderate factors
  // that are padded to whole registers. Entries of the kernel under a rounding of 1 may be left
  // out.
  virtual void multiply(const double* factors, double* product, Team& team) = 0;
};

// Each borrows its cost. The matrix is finite, and its rows are contiguous.
std::unique_ptr<StackKernel> make_stack_kernel(MatrixView<double> cost);
std::unique_ptr<StackKernel> make_stack_kernel(const costs::SeparableGrid& grid);

}  // namespace kantor::geometry
