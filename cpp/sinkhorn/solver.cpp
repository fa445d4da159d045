#include "sinkhorn/solver.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/indices.hpp"
#include "sinkhorn/cpu_engine.hpp"
#include "sinkhorn/iteration.hpp"
#include "sinkhorn/log_engine.hpp"

namespace kantor::sinkhorn {
namespace {

// Where nodes are empty, the smaller problem without them is the better saving.
const Kernel* usable_kernel(const Problem& problem) {
  const auto is_whole = [](const Side& side) { return std::ssize(side.nodes) == side.size; };
  return is_whole(problem.weights.a) && is_whole(problem.weights.b) ? problem.shared : nullptr;
}

// Returns `run(engine, marginals, settings)`: the problem in the iteration's terms.
template <class Run>
Status with_engine(const Problem& problem, Team& team, Run run) {
  const Weights& weights = problem.weights;
  std::vector<double> a = weights.a.scattered();
  std::vector<double> b = weights.b.scattered();
  const Marginals marginals(a.data(), b.data(), weights.totals, problem.settings.tolerance);
  for (double& weight : a) weight = weight / weights.totals.a * marginals.total_a;
  for (double& weight : b) weight = weight / weights.totals.b * marginals.total_b;

  Settings settings = problem.settings;
  if (problem.log_kernel != nullptr) {
    LogEngine engine(*problem.log_kernel, weights.a.size, weights.b.size, problem.is_feasible,
                     team);
    return run(engine, marginals, settings);
  }
  const Kernel* const shared = usable_kernel(problem);
  settings.has_kernel = shared != nullptr;
  CpuEngine engine(*problem.source, weights, settings, shared, problem.is_feasible, team);
  return run(engine, marginals, settings);
}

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
  std::vector<double> base = sample_rows(*cost_, kPenalty * settings.epsilon).mean;
  for (double& value : base) value /= settings.epsilon;
  if (std::ranges::max(base) > kWidestSpan) return;
  kernel_ = make_kernel(Storage::single, *cost_);
  kernel_->rebase(base, settings.epsilon, team);
}

Status solve(const Problem& problem, VectorView<double> start, const Results& results, Team& team) {
  const std::vector<double> g = contiguous(start);
  return with_engine(
      problem, team, [&](auto& engine, const Marginals& marginals, const Settings& settings) {
        return Iteration(engine, marginals, settings).run(g.empty() ? nullptr : g.data(), results);
      });
}

Status solve_adjoint(const Problem& problem, VectorView<double> h, const Adjoint& adjoint,
                     Team& team) {
  return with_engine(
      problem, team, [&](auto& engine, const Marginals& marginals, const Settings& settings) {
        return differentiate(engine, marginals, settings, contiguous(h).data(), adjoint);
      });
}

}  // namespace kantor::sinkhorn
