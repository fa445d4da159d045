// Gibbs kernels that are applied through their structure, and never read as rows.
#pragma once

#include <memory>

#include "core/team.hpp"
#include "costs/grid.hpp"
#include "costs/sparse.hpp"

namespace kantor::sinkhorn {

// One application. With `p[i, j] = exp(h[j] - C[i, j] / epsilon - lse[i])`, whose rows sum to 1:
//
//   lse[i]  = log sum_j exp(h[j] - C[i, j] / epsilon), or `kLogOfNothing` if the sum is empty
//   mean[i] = sum_j p[i, j] * (values[j] + C[i, j] / epsilon)
//
// Every row is right to double precision, however small its sum.
struct Reduction {
  bool transposed = false;
  double epsilon = 1;
  const double* h = nullptr;
  double* lse = nullptr;

  double* mean = nullptr;          // may be null
  const double* values = nullptr;  // zeros if null
  bool adds_cost = false;          // whether the mean has its second term
};

// One solve's kernel. It may keep what it has learned of the scalings.
class LogKernel {
 public:
  virtual ~LogKernel() = default;

  virtual void reduce(const Reduction& reduction, Team& team) = 0;

  // Like an entry of the cost, but finite even where most pairs are forbidden.
  virtual double sample(Index row, Index col) const = 0;

  // Potentials to start from, in the units of the cost. Costs `reach` above the others are no
  // guide.
  virtual void guess_potentials(double reach, double* g) const = 0;
};

// Whether convolutions are faster than rows, and the costs are not too many epsilons for them.
bool suits_convolutions(const costs::SeparableGrid& grid, double epsilon);

// Each borrows its cost.
std::unique_ptr<LogKernel> make_log_kernel(const costs::SeparableGrid& grid);
std::unique_ptr<LogKernel> make_log_kernel(const costs::SparseMatrix& matrix);

}  // namespace kantor::sinkhorn
