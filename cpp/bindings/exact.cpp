// The exact solvers, for a whole batch in one call.
#include <algorithm>
#include <tuple>

#include "bindings/call.hpp"
#include "bindings/cost_arguments.hpp"
#include "costs/bounds.hpp"
#include "simplex/dense_cost.hpp"
#include "simplex/grid.hpp"
#include "simplex/points.hpp"
#include "simplex/pull.hpp"
#include "simplex/sparse_cost.hpp"

namespace kantor::bindings {
namespace {

using simplex::Detail;
using simplex::Transport;

// Potentials f and g, then the rows, columns and masses of a plan.
using Init = std::tuple<std::optional<Array<double>>, std::optional<Array<double>>,
                        std::optional<Array<Index>>, std::optional<Array<Index>>,
                        std::optional<Array<double>>>;

class BatchInit {
 public:
  BatchInit(const Init& init, const Shape& batch)
      : f_(std::get<0>(init), batch),
        g_(std::get<1>(init), batch),
        rows_(std::get<2>(init), batch),
        cols_(std::get<3>(init), batch),
        masses_(std::get<4>(init), batch) {}

  simplex::Earlier operator[](Size k) const {
    return {f_[k], g_[k], rows_[k], cols_[k], masses_[k]};
  }

 private:
  Batched<double, 1> f_, g_;
  Batched<Index, 1> rows_, cols_;
  Batched<double, 1> masses_;
};

// A basic plan has fewer entries than there are nodes; the rest of its run is zero. With no
// rows and columns, only the scalars are kept.
class Results {
 public:
  Results(const Shape& batch, Index rows, Index cols)
      : entries_(std::max<Size>(Size{rows} + cols - 1, 0)),
        cost_(batch),
        unit_(batch),
        marginal_error_(batch),
        iterations_(batch),
        f_(batch, rows),
        g_(batch, cols),
        rows_(batch, entries_),
        cols_(batch, entries_),
        masses_(batch, entries_) {}

  Status write(Size k, const Transport& transport) const {
    if (transport.status != Status::ok) return transport.status;
    *cost_[k] = transport.cost;
    *unit_[k] = transport.unit;
    *marginal_error_[k] = transport.marginal_error;
    *iterations_[k] = transport.pivots;
    if (entries_ == 0) return Status::ok;
    std::ranges::copy(transport.f, f_[k]);
    std::ranges::copy(transport.g, g_[k]);
    for (Size entry = 0; entry < entries_; ++entry) {
      const auto shipment =
          entry < std::ssize(transport.plan) ? transport.plan[entry] : simplex::Shipment{};
      rows_[k][entry] = shipment.row;
      cols_[k][entry] = shipment.col;
      masses_[k][entry] = shipment.mass;
    }
    return Status::ok;
  }

  py::tuple to_python(const Failure& failure) const {
    return failure.with(cost_, unit_, marginal_error_, iterations_, f_, g_, rows_, cols_, masses_);
  }

 private:
  Size entries_;
  Output<double> cost_, unit_, marginal_error_;
  Output<std::int64_t> iterations_;
  Output<double> f_, g_;
  Output<Index> rows_, cols_;
  Output<double> masses_;
};

// Partial transport adds what stays behind on one side to the other side's total, which must not
// overflow. Masses are scaled back by the divisor.
Weights with_room_for_slack(Weights weights) {
  Totals& totals = weights.totals;
  if (!totals.is_partial() || std::max(totals.a, totals.b) < 0x1p1021) return weights;
  constexpr double kScale = 0.125;
  for (double* total : {&totals.a, &totals.b, &totals.moved, &totals.divisor}) *total *= kScale;
  for (Side* side : {&weights.a, &weights.b}) {
    for (double& weight : side->weights) weight = std::max(weight * kScale, 0x1p-1074);
  }
  return weights;
}

// `prepare(team)` runs once and returns the function that solves one problem.
template <class Prepare>
py::tuple solve_batch(const Call& call, const Init& init, Detail detail, Index rows, Index cols,
                      Prepare prepare) {
  const BatchWeights weights(call, rows, cols);
  const BatchInit earlier(init, call.batch);
  const bool full = detail == Detail::full;
  const Results results(call.batch, full ? rows : 0, full ? cols : 0);
  const double work = static_cast<double>(rows) * cols + 2000.0 * (rows + cols);
  return results.to_python(without_gil(call, [&](Team& whole_team) {
    const auto solve = prepare(whole_team);
    return for_each_problem(count_of(call.batch), work, whole_team, [&](Size k, Team& team) {
      const Weights problem = with_room_for_slack(weights[k]);
      if (problem.totals.status != Status::ok) return problem.totals.status;
      return results.write(k, solve(k, problem, earlier[k], team));
    });
  }));
}

template <class T>
py::tuple exact_dense(const Array<T>& array, const Call& call, const Init& init, bool cost_only) {
  const Detail detail = cost_only ? Detail::cost_only : Detail::full;
  const Batched<T, 2> costs(array, call.batch);
  return solve_batch(call, init, detail, costs.extent(0), costs.extent(1), [&](Team& whole_team) {
    std::optional<CostBounds> shared;
    if (costs.is_shared() && count_of(call.batch) > 0)
      shared = costs::find_bounds(costs[0], whole_team);
    return [&costs, shared, detail](Size k, const Weights& weights, const simplex::Earlier& earlier,
                                    Team& team) {
      const CostBounds bounds = shared ? *shared : costs::find_bounds(costs[k], team);
      if (bounds.has_invalid) return Transport::failure(Status::invalid_cost);
      return solve_transport(simplex::DenseSource<T>(costs[k], bounds), weights, earlier, detail,
                             team);
    };
  });
}

py::tuple exact_sparse(const SparseArgument& argument, const Call& call, const Init& init,
                       bool cost_only) {
  const Detail detail = cost_only ? Detail::cost_only : Detail::full;
  const costs::SparseMatrix matrix = read_sparse(argument);
  return solve_batch(call, init, detail, matrix.rows, matrix.cols, [&](Team&) {
    return [&](Size, const Weights& weights, const simplex::Earlier& earlier, Team& team) {
      return solve_transport(simplex::SparseSource(matrix), weights, earlier, detail, team);
    };
  });
}

py::tuple exact_points(const CloudsArgument& argument, const Call& call, const Init& init,
                       bool cost_only) {
  const Detail detail = cost_only ? Detail::cost_only : Detail::full;
  const BatchClouds<double> clouds(argument, call.batch);
  return solve_batch(call, init, detail, clouds.rows(), clouds.cols(), [&](Team&) {
    return [&](Size k, const Weights& weights, const simplex::Earlier& earlier, Team& team) {
      const auto solve = clouds.is_grid() ? simplex::solve_grid : simplex::solve_points;
      return solve(clouds[k], weights, earlier, detail, team);
    };
  });
}

// The units and the weights have a last axis of 1.
py::tuple exact_pull(const CloudsArgument& argument, const Call& call, const Array<Index>& rows,
                     const Array<Index>& cols, const Array<double>& masses,
                     const Array<double>& units, const Array<double>& weights) {
  const BatchClouds<double> clouds(argument, call.batch);
  const Batched<Index, 1> row(rows, call.batch), col(cols, call.batch);
  const Batched<double, 1> mass(masses, call.batch), unit(units, call.batch),
      weight(weights, call.batch);
  const Output<double> on_x(call.batch, Size{clouds.rows()} * clouds.dims());
  const Output<double> on_y(call.batch, Size{clouds.cols()} * clouds.dims());
  const double work = (20.0 + 4 * clouds.dims()) * mass.extent(0);
  without_gil(call, [&](Team& whole_team) {
    return for_each_problem(count_of(call.batch), work, whole_team, [&](Size k, Team& team) {
      simplex::pull_on_points(clouds[k], {row[k], col[k], mass[k]}, unit[k][0], weight[k][0],
                              on_x[k], on_y[k], team.watch());
      return Status::ok;
    });
  });
  return py::make_tuple(on_x.array(), on_y.array());
}

// The rows, columns and masses of a batch of plans, padded with zero masses.
using EntriesArgument = std::tuple<Array<Index>, Array<Index>, Array<double>>;

class BatchEntries {
 public:
  BatchEntries(const EntriesArgument& argument, const Shape& batch)
      : count_(count_of(batch)),
        rows_(std::get<0>(argument), batch),
        cols_(std::get<1>(argument), batch),
        masses_(std::get<2>(argument), batch) {}

  // Calls `visit(problem, row, col, mass)` on each entry that has mass, without the GIL.
  template <class Visit>
  void for_each(Visit visit) const {
    const py::gil_scoped_release released;
    for (Size k = 0; k < count_; ++k) {
      const VectorView<Index> rows = rows_[k], cols = cols_[k];
      const VectorView<double> masses = masses_[k];
      for (Index entry = 0; entry < masses.size; ++entry) {
        if (masses[entry] > 0) visit(k, rows[entry], cols[entry], masses[entry]);
      }
    }
  }

 private:
  Size count_;
  Batched<Index, 1> rows_, cols_;
  Batched<double, 1> masses_;
};

// Adds the weighted plans to the C-ordered `out`, which broadcasts to the batch. The weights have
// a last axis of 1.
template <class T>
void sparse_sum(const EntriesArgument& entries, const Shape& batch, const Array<double>& weights,
                Array<T> out) {
  const Batched<double, 1> weight(weights, batch);
  const Batched<T, 2> matrices(out, batch);
  T* const first = out.mutable_data();
  BatchEntries(entries, batch).for_each([&](Size k, Index row, Index col, double mass) {
    first[matrices[k].row(row) - first + col] += static_cast<T>(weight[k][0] * mass);
  });
}

// Adds the product of each plan and its matrix `v` to its own part of the C-ordered `out`.
void sparse_product(const EntriesArgument& entries, const Shape& batch, const Array<double>& v,
                    Array<double> out) {
  const Batched<double, 2> operands(v, batch);
  const Size height = out.shape(out.ndim() - 2), width = operands.extent(1);
  double* const first = out.mutable_data();
  BatchEntries(entries, batch).for_each([&](Size k, Index row, Index col, double mass) {
    const MatrixView<double> operand = operands[k];
    double* const sums = first + (k * height + row) * width;
    for (Index j = 0; j < width; ++j) sums[j] += mass * operand(col, j);
  });
}

}  // namespace

void bind_exact(py::module_& module) {
  module.def("exact_dense", &exact_dense<double>);
  module.def("exact_dense", &exact_dense<float>);
  module.def("exact_sparse", &exact_sparse);
  module.def("exact_points", &exact_points);
  module.def("exact_pull", &exact_pull);
  // Floats first, or a converted copy of a float `out` could be the one that is filled.
  module.def("sparse_sum", &sparse_sum<float>);
  module.def("sparse_sum", &sparse_sum<double>);
  module.def("sparse_product", &sparse_product);
}

}  // namespace kantor::bindings
