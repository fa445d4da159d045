#include "sinkhorn/solver.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "core/indices.hpp"
#include "costs/point_rows.hpp"
#include "sinkhorn/cpu_engine.hpp"
#include "sinkhorn/iteration.hpp"
#include "sinkhorn/log_engine.hpp"

namespace kantor::sinkhorn {
namespace {

// The iteration keeps dozens of numbers for each column and few for each row, so a wide problem is
// solved as its transpose. That reads a matrix across its rows, which pays while they are few.
bool is_wide(Index rows, Index cols) { return rows <= 128 && cols / 4 > rows; }

bool is_wide(const Problem& problem) {
  return problem.source != nullptr && is_wide(problem.weights.a.size, problem.weights.b.size);
}

class TransposedSource : public costs::RowsSource {
 public:
  explicit TransposedSource(const costs::RowsSource& source) : source_(source) {}

  std::unique_ptr<costs::Rows> select(std::span<const Index> rows, std::span<const Index> cols,
                                      bool transposed) const override {
    return source_.select(cols, rows, !transposed);
  }

 private:
  const costs::RowsSource& source_;
};

// Returns `run` of the problem with its sides exchanged.
template <class Run>
Status with_transpose(const Problem& problem, Run run) {
  const TransposedSource source(*problem.source);
  Weights weights{problem.weights.b, problem.weights.a, problem.weights.totals};
  std::swap(weights.totals.a, weights.totals.b);
  Settings settings = problem.settings;
  std::swap(settings.relax_a, settings.relax_b);
  return run({&source, nullptr, weights, settings, problem.shared, problem.is_feasible});
}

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

Status iterate(const Problem& problem, const PerSide& start, const Results& results, Team& team) {
  if (is_wide(problem)) {
    Results turned = results;
    std::swap(turned.f, turned.g);
    std::swap(turned.k, turned.h);
    std::swap(turned.row_sums, turned.col_sums);
    std::swap(turned.row_gradient, turned.col_gradient);
    return with_transpose(problem, [&](const Problem& tall) {
      return iterate(tall, {start.cols, start.rows}, turned, team);
    });
  }
  const std::vector<double> g = contiguous(start.cols);
  return with_engine(
      problem, team, [&](auto& engine, const Marginals& marginals, const Settings& settings) {
        return Iteration(engine, marginals, settings).run(g.empty() ? nullptr : g.data(), results);
      });
}

// Costs by matrix products are right to a small part of epsilon, which serves the plan. Between
// points that nearly coincide that can be much of the plan's cost, which is then found again.
Status sharpen_cost(const Problem& problem, const Results& results, Team& team) {
  const Settings& settings = problem.settings;
  if (problem.geometry == nullptr || problem.source == nullptr || settings.is_symmetric ||
      settings.tolerance == 0) {
    return Status::ok;
  }
  const Index rows = problem.weights.a.size, cols = problem.weights.b.size;
  const double mass = std::accumulate(results.row_sums, results.row_sums + rows, 0.0);
  const double allowed_error = 10 * settings.tolerance * *results.cost / mass;
  if (!(problem.source->absolute_error() > allowed_error)) return Status::ok;

  const auto source = costs::point_source(*problem.geometry, allowed_error, false, team);
  Results values = results;
  std::vector<double> unused(std::max(rows, cols));
  values.f = values.g = values.k = values.h = values.row_sums = values.col_sums =
      values.row_gradient = values.col_gradient = unused.data();
  const std::int64_t iterations = *results.iterations;
  const Status status =
      iterate({source.get(), nullptr, problem.weights, settings, nullptr, problem.is_feasible},
              {{results.f, rows, 1}, {results.g, cols, 1}}, values, team);
  *results.iterations += iterations;
  return status;
}

}  // namespace

SharedKernel::SharedKernel(const costs::RowsSource& source, Index rows, Index cols,
                           const Settings& settings, Team& team)
    : cost_(source.select(all_indices(rows), all_indices(cols), is_wide(rows, cols))) {
  constexpr double kWidestSpan = 100;
  std::vector<double> base = sample_rows(*cost_, kPenalty * settings.epsilon).mean;
  for (double& value : base) value /= settings.epsilon;
  if (std::ranges::max(base) > kWidestSpan) return;
  kernel_ = make_kernel(Storage::single, *cost_);
  kernel_->rebase(base, settings.epsilon, team);
}

Status solve(const Problem& problem, const PerSide& start, const Results& results, Team& team) {
  const Status status = iterate(problem, start, results, team);
  return status == Status::ok ? sharpen_cost(problem, results, team) : status;
}

Status solve_adjoint(const Problem& problem, const PerSide& scalings, const Adjoint& adjoint,
                     Team& team) {
  if (is_wide(problem)) {
    const Adjoint turned{adjoint.t, adjoint.s, adjoint.col_gradient, adjoint.row_gradient};
    return with_transpose(problem, [&](const Problem& tall) {
      return solve_adjoint(tall, {scalings.cols, scalings.rows}, turned, team);
    });
  }
  const std::vector<double> h = contiguous(scalings.cols);
  return with_engine(problem, team,
                     [&](auto& engine, const Marginals& marginals, const Settings& settings) {
                       return differentiate(engine, marginals, settings, h.data(), adjoint);
                     });
}

}  // namespace kantor::sinkhorn
