// The entropic solver and the uses of its plan, for a whole batch in one call.
#include <algorithm>
#include <tuple>

#include "bindings/call.hpp"
#include "bindings/cost_input.hpp"
#include "core/indices.hpp"
#include "sinkhorn/plan.hpp"
#include "sinkhorn/solver.hpp"

namespace kantor::bindings {
namespace {

using sinkhorn::Settings;
using Optional = std::optional<Array<double>>;
using Vectors = Batched<double, 1>;

double work_of(const CostInput& input) {
  return (20.0 + input.dims()) * input.rows() * input.cols() +
         500.0 * (input.rows() + input.cols());
}

// Calls `visit(problem, cost, team)` on every problem. A cost that they share is opened once.
template <class Prepare>
Failure for_each_cost(const Call& call, const CostInput& input, Use use, Prepare prepare) {
  const Size count = count_of(call.batch);
  return without_gil(call, [&](Team& whole_team) {
    std::optional<OpenCost> shared;
    if (count > 0 && input.is_shared()) shared = input.open(0, use, whole_team);
    if (shared && shared->status != Status::ok) return Failure{shared->status, 0};
    const auto visit = prepare(shared ? &*shared : nullptr, whole_team);
    return for_each_problem(count, work_of(input), whole_team, [&](Size k, Team& team) {
      if (shared) return visit(k, *shared, team);
      const OpenCost cost = input.open(k, use, team);
      return cost.status == Status::ok ? visit(k, cost, team) : cost.status;
    });
  });
}

// Calls `solve(k, problem, team)` on every problem.
template <class Solve>
Failure for_each_solve(const Call& call, const CostInput& input, const Settings& settings, Use use,
                       Solve solve) {
  const BatchWeights weights(call, input.rows(), input.cols());
  std::optional<sinkhorn::SharedKernel> shared;
  return for_each_cost(call, input, use, [&](const OpenCost* common, Team& whole_team) {
    if (common != nullptr && common->source && count_of(call.batch) > 1) {
      shared.emplace(*common->source, input.rows(), input.cols(), settings, whole_team);
    }
    return [&](Size k, const OpenCost& cost, Team& team) {
      const Weights masses = weights[k];
      if (masses.totals.status != Status::ok) return masses.totals.status;
      if (cost.geometry && !cost.geometry->has_directions(masses.a.nodes, masses.b.nodes))
        return Status::invalid_points;
      const auto is_feasible = [&] { return input.is_feasible(k, cost, masses, team); };
      const auto log_kernel = cost.log_kernel();
      return solve(k,
                   {cost.source.get(), log_kernel.get(), masses, settings,
                    shared ? shared->get() : nullptr, is_feasible, cost.geometry.get()},
                   team);
    };
  });
}

py::tuple entropic_solve(const CostArgument& argument, const Call& call,
                         const SettingsArgument& fields, const Optional& start_f,
                         const Optional& start_g) {
  const Settings settings = settings_from(fields);
  const CostInput input(argument, call.batch);
  const Vectors row_starts(start_f, call.batch), col_starts(start_g, call.batch);
  const Output<double> cost(call.batch), objective(call.batch), error(call.batch);
  const Output<std::int64_t> iterations(call.batch);
  const auto per_row = [&] { return Output<double>(call.batch, input.rows()); };
  const auto per_col = [&] { return Output<double>(call.batch, input.cols()); };
  const Output<double> f = per_row(), k = per_row(), row_sums = per_row(), row_gradient = per_row();
  const Output<double> g = per_col(), h = per_col(), col_sums = per_col(), col_gradient = per_col();

  // The rest of a batch is solved even if one problem does not converge, for the partial result.
  std::vector<char> is_unconverged(count_of(call.batch));
  Failure failure = for_each_solve(
      call, input, settings, Use::solve, [&](Size n, const sinkhorn::Problem& problem, Team& team) {
        const Status status =
            solve(problem, {row_starts[n], col_starts[n]},
                  {cost[n], objective[n], error[n], iterations[n], f[n], g[n], k[n], h[n],
                   row_sums[n], col_sums[n], row_gradient[n], col_gradient[n]},
                  team);
        is_unconverged[n] = static_cast<char>(status == Status::not_converged);
        return status == Status::not_converged ? Status::ok : status;
      });
  const auto first = std::ranges::find(is_unconverged, 1);
  if (failure.status == Status::ok && first != is_unconverged.end()) {
    failure = {Status::not_converged, first - is_unconverged.begin()};
  }
  return failure.with(cost, objective, error, iterations, f, g, k, h, row_sums, col_sums,
                      row_gradient, col_gradient);
}

py::tuple entropic_adjoint(const CostArgument& argument, const Call& call,
                           const SettingsArgument& fields, const Array<double>& k,
                           const Array<double>& h) {
  const Settings settings = settings_from(fields);
  const CostInput input(argument, call.batch);
  const Vectors row_scalings(k, call.batch), col_scalings(h, call.batch);
  const Output<double> s(call.batch, input.rows()), row_gradient(call.batch, input.rows());
  const Output<double> t(call.batch, input.cols()), col_gradient(call.batch, input.cols());
  const Failure failure =
      for_each_solve(call, input, settings, Use::products,
                     [&](Size n, const sinkhorn::Problem& problem, Team& team) {
                       return solve_adjoint(problem, {row_scalings[n], col_scalings[n]},
                                            {s[n], t[n], row_gradient[n], col_gradient[n]}, team);
                     });
  return failure.with(s, t, row_gradient, col_gradient);
}

// epsilon; the error of the sums; k and h; alpha and beta, each with a last axis of 1; s and t; the
// row and column sums.
using WeightingArgument = std::tuple<double, double, Optional, Optional, Optional, Optional,
                                     Optional, Optional, Optional, Optional>;

class BatchWeighting {
 public:
  BatchWeighting(const WeightingArgument& argument, const Shape& batch)
      : epsilon_(std::get<0>(argument)),
        sum_error_(std::get<1>(argument)),
        parts_(
            std::apply([&](double, double,
                           const auto&... arrays) { return std::array{Vectors(arrays, batch)...}; },
                       argument)) {}

  sinkhorn::Weighting operator[](Size n) const {
    const auto& [k, h, alpha, beta, s, t, row_sums, col_sums] = parts_;
    return {epsilon_,
            k[n],
            h[n],
            alpha[n].size > 0 ? alpha[n][0] : 1,
            beta[n].size > 0 ? beta[n][0] : 0,
            s[n],
            t[n],
            row_sums[n],
            col_sums[n],
            sum_error_};
  }

 private:
  double epsilon_;
  double sum_error_;
  std::array<Vectors, 8> parts_;
};

std::unique_ptr<costs::Rows> whole(const OpenCost& cost, const CostInput& input, bool transposed) {
  return cost.source->select(all_indices(input.rows()), all_indices(input.cols()), transposed);
}

template <class Visit>
Failure for_each_plan(const Call& call, const CostInput& input, Use use, Visit visit) {
  return for_each_cost(call, input, use, [&](const OpenCost*, Team&) { return visit; });
}

// Adds each problem's matrix to its own part of the C-ordered `out` or, if that is 2-D, to all of
// it.
template <class T>
py::tuple entropic_plan(const CostArgument& argument, const Call& call,
                        const WeightingArgument& weighting, Array<T> out) {
  const CostInput input(argument, call.batch);
  const BatchWeighting weightings(weighting, call.batch);
  T* const entries = out.mutable_data();
  if (out.ndim() > 2) {
    return for_each_plan(call, input, Use::rows,
                         [&](Size n, const OpenCost& cost, Team& team) {
                           return add_plan(*whole(cost, input, false), weightings[n],
                                           entries + n * input.rows() * input.cols(), team);
                         })
        .with();
  }
  return without_gil(call,
                     [&](Team& team) {
                       for (Size n = 0; n < count_of(call.batch); ++n) {
                         team.watch().poll();
                         const OpenCost cost = input.open(n, Use::rows, team);
                         const Status status =
                             add_plan(*whole(cost, input, false), weightings[n], entries, team);
                         if (status != Status::ok) return Failure{status, n};
                       }
                       return Failure{};
                     })
      .with();
}

py::tuple entropic_apply(const CostArgument& argument, const Call& call,
                         const WeightingArgument& weighting, const Array<double>& v,
                         bool transposed) {
  const CostInput input(argument, call.batch);
  const BatchWeighting weightings(weighting, call.batch);
  const Batched<double, 2> operands(v, call.batch);
  const Output<double> products(
      call.batch, Size{transposed ? input.cols() : input.rows()} * operands.extent(1));
  return for_each_plan(call, input, Use::products,
                       [&](Size n, const OpenCost& cost, Team& team) {
                         if (const auto kernel = cost.log_kernel()) {
                           apply_plan(*kernel, weightings[n], transposed, operands[n], products[n],
                                      team);
                           return Status::ok;
                         }
                         return apply_plan(*whole(cost, input, transposed),
                                           transposed ? weightings[n].transposed() : weightings[n],
                                           operands[n], products[n], team);
                       })
      .with(products);
}

// A side that is not wanted comes back empty.
py::tuple entropic_pull(const CostArgument& argument, const Call& call,
                        const WeightingArgument& weighting, bool wants_x, bool wants_y) {
  const CostInput input(argument, call.batch);
  const BatchWeighting weightings(weighting, call.batch);
  const Output<double> on_x(call.batch, wants_x ? Size{input.rows()} * input.dims() : 0);
  const Output<double> on_y(call.batch, wants_y ? Size{input.cols()} * input.dims() : 0);
  return for_each_plan(call, input, Use::rows,
                       [&](Size n, const OpenCost& cost, Team& team) {
                         if (wants_x)
                           pull_on_points(*cost.source, weightings[n], *cost.geometry, false,
                                          on_x[n], team);
                         if (wants_y)
                           pull_on_points(*cost.source, weightings[n].transposed(), *cost.geometry,
                                          true, on_y[n], team);
                         return Status::ok;
                       })
      .with(on_x, on_y);
}

}  // namespace

void bind_entropic(py::module_& module) {
  module.def("entropic_solve", &entropic_solve);
  module.def("entropic_adjoint", &entropic_adjoint);
  module.def("entropic_plan", &entropic_plan<double>);
  module.def("entropic_plan", &entropic_plan<float>);
  module.def("entropic_apply", &entropic_apply);
  module.def("entropic_pull", &entropic_pull);
}

}  // namespace kantor::bindings
