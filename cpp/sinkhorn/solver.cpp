#include "sinkhorn/solver.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/indices.hpp"
#include "sinkhorn/cpu_engine.hpp"
#include "sinkhorn/iteration.hpp"

namespace kantor::sinkhorn {
namespace {

// A problem in the iteration's terms.
struct Prepared {
  Prepared(const Problem& problem, Team& team)
      : a(problem.weights.a.scattered()),
        b(problem.weights.b.scattered()),
        marginals(a.data(), b.data(), problem.weights.totals, problem.settings.tolerance),
        settings(problem.settings),
        engine(problem.source, problem.weights, settings, usable_kernel(problem),
               problem.is_feasible, team) {
    for (double& weight : a) weight = weight / problem.weights.totals.a * marginals.total_a;
    for (double& weight : b) weight = weight / problem.weights.totals.b * marginals.total_b;
    settings.has_kernel = usable_kernel(problem) != nullptr;
  }

  // Where nodes are empty, the smaller problem without them is the better saving.
  static const Kernel* usable_kernel(const Problem& problem) {
    const auto is_whole = [](const Side& side) { return std::ssize(side.nodes) == side.size; };
    return is_whole(problem.weights.a) && is_whole(problem.weights.b) ? problem.shared : nullptr;
  }

  std::vector<double> a;
  std::vector<double> b;
  Marginals marginals;
  Settings settings;
  CpuEngine engine;
};

std::vector<double> contiguous(VectorView<double> values) {
  std::vector<double> result(values.size);
  for (Index k = 0; k < values.size; ++k) result[k] = values[k];
  return result;
}

}  // namespace

SharedKernel::SharedKernel(const costs::RowsSource& source, Index rows, Index cols,
                           const Settings& settings, Team& team)
    : cost_(source.select(all_indices(rows), all_indices(cols), false)) {
  constexpr double kWidestSpan = 100;
  std::vector<double> base = mean_of_some_rows(*cost_, kPenalty * settings.epsilon);
  for (double& value : base) value /= settings.epsilon;
  if (std::ranges::max(base) > kWidestSpan) return;
  kernel_ = make_kernel(Storage::single, *cost_);
  kernel_->rebase(base, settings.epsilon, team);
}

Status solve(const Problem& problem, VectorView<double> start, const Results& results, Team& team) {
  Prepared prepared(problem, team);
  const std::vector<double> g = contiguous(start);
  return Iteration(prepared.engine, prepared.marginals, prepared.settings)
      .run(g.empty() ? nullptr : g.data(), results);
}

Status solve_adjoint(const Problem& problem, VectorView<double> h, const Adjoint& adjoint,
                     Team& team) {
  Prepared prepared(problem, team);
  return differentiate(prepared.engine, prepared.marginals, prepared.settings, contiguous(h).data(),
                       adjoint);
}

}  // namespace kantor::sinkhorn
