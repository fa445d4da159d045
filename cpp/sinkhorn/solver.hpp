// Entropic transport on the CPU.
#pragma once

#include <functional>
#include <memory>

#include "core/weights.hpp"
#include "costs/cloud.hpp"
#include "sinkhorn/adjoint.hpp"
#include "sinkhorn/kernel.hpp"
#include "sinkhorn/log_kernel.hpp"

namespace kantor::sinkhorn {

// The kernel of a cost that every problem of a batch has, built once.
class SharedKernel {
 public:
  SharedKernel(const costs::RowsSource& source, Index rows, Index cols, const Settings& settings,
               Team& team);

  // Null if the cost spans so many epsilons that each problem needs a kernel of its own.
  const Kernel* get() const { return kernel_.get(); }

 private:
  std::unique_ptr<costs::Rows> cost_;
  std::unique_ptr<Kernel> kernel_;
};

struct Problem {
  // The cost is one of these two.
  const costs::RowsSource* source;
  LogKernel* log_kernel;

  const Weights& weights;
  const Settings& settings;
  const Kernel* shared;

  // Whether some plan avoids the forbidden pairs. It is asked only if the iteration stalls.
  std::function<bool()> is_feasible;

  // The points that `source` is computed from, if any.
  const costs::Geometry* geometry = nullptr;
};

struct PerSide {
  VectorView<double> rows;
  VectorView<double> cols;
};

// `start` holds potentials, or no data.
Status solve(const Problem& problem, const PerSide& start, const Results& results, Team& team);

// `scalings` are the `k` and `h` that `solve` gave.
Status solve_adjoint(const Problem& problem, const PerSide& scalings, const Adjoint& adjoint,
                     Team& team);

}  // namespace kantor::sinkhorn
