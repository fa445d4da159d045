// What `kantor.geometry` and the distances on a line need natively.
#include <array>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "bindings/call.hpp"
#include "geometry/aligned_mean.hpp"
#include "geometry/barycenter.hpp"
#include "geometry/bottleneck.hpp"
#include "geometry/line.hpp"
#include "simplex/line.hpp"
#include "simplex/line_plan.hpp"

namespace kantor::bindings {
namespace {

// For each axis of a grid, the costs of its offsets.
using Axes = std::vector<Contiguous<double>>;

// The fields of `BarycenterProblem` from `first_epsilon` on.
using Options = std::tuple<double, double, bool, double, std::int64_t>;

costs::SeparableGrid grid_of(const Axes& axes) {
  costs::SeparableGrid grid{{}, 1};
  for (const Contiguous<double>& axis : axes) {
    const auto size = static_cast<Index>((axis.size() + 1) / 2);
    grid.axes.push_back({size, {axis.data(), axis.data() + axis.size()}});
    grid.cells *= size;
  }
  return grid;
}

// The cost is `matrix` or, without one, the sum over `axes`. Updates `state` in place.
py::tuple entropic_barycenter(const std::optional<Contiguous<double>>& matrix, const Axes& axes,
                              const Contiguous<double>& histograms,
                              const Contiguous<double>& weights, const Options& options,
                              Contiguous<double> state, const Call& call) {
  const auto rows = static_cast<Index>(histograms.shape(1));
  const auto cols = static_cast<Index>(state.shape(1));
  const auto problem = std::apply(
      [&](auto... values) {
        return geometry::BarycenterProblem{static_cast<Index>(weights.size()),
                                           rows,
                                           cols,
                                           histograms.data(),
                                           weights.data(),
                                           values...};
      },
      options);
  const costs::SeparableGrid grid = grid_of(axes);
  const MatrixView<double> cost{matrix ? matrix->data() : nullptr, rows, cols, cols};
  const Output<double> barycenter({}, cols);
  double* const potentials = state.mutable_data();
  const auto report = without_gil(call, [&](Team& team) {
    const auto kernel =
        matrix ? geometry::make_stack_kernel(cost) : geometry::make_stack_kernel(grid);
    return geometry::find_barycenter(problem, *kernel, potentials, barycenter[0], team);
  });
  return py::make_tuple(static_cast<int>(report.status), report.error, report.iterations,
                        barycenter.array());
}

// The weighted mean of the factors, each turned toward `target`. Updates `bases` in place.
Contiguous<double> aligned_mean(const Contiguous<double>& factors,
                                const Contiguous<double>& weights, const Contiguous<double>& target,
                                Contiguous<double> bases, const Call& call) {
  const auto dims = static_cast<Index>(target.shape(0));
  if (dims > geometry::kMostAlignedDims) throw py::value_error("too many dimensions");
  Contiguous<double> mean({dims, dims});
  double* const sums = mean.mutable_data();
  double* const basis = bases.mutable_data();
  const Size entries = mean.size();
  std::fill_n(sums, entries, 0.0);
  without_gil(call, [&](Team& team) {
    for (Size k = 0; k < weights.size(); ++k) {
      team.watch().poll();
      geometry::add_aligned(dims, factors.data() + k * entries, target.data(), weights.data()[k],
                            basis + k * entries, sums);
    }
  });
  return mean;
}

// A batch of clouds with one coordinate.
class BatchLines {
 public:
  BatchLines(const Array<double>& clouds, const Shape& batch) : clouds_(clouds, batch) {}

  Index size() const { return clouds_.extent(0); }

  VectorView<double> operator[](Size problem) const {
    const MatrixView<double> cloud = clouds_[problem];
    return {cloud.data, cloud.rows, cloud.row_stride};
  }

 private:
  Batched<double, 2> clouds_;
};

// Calls `solve(problem, team)` on each pair of lines.
template <class Solve>
Failure for_each_line(const BatchLines& x, const BatchLines& y, const Call& call, Solve solve) {
  const double work = simplex::kLineWork * (static_cast<double>(x.size()) + y.size());
  return without_gil(
      call, [&](Team& team) { return for_each_problem(count_of(call.batch), work, team, solve); });
}

// The distances, and then those of their gradients in x, y, a and b that are `wanted`.
py::tuple line_distances(const Array<double>& first, const Array<double>& second, double p,
                         const std::array<bool, 4>& wanted, const Call& call) {
  const BatchLines x(first, call.batch), y(second, call.batch);
  const BatchWeights weights(call, x.size(), y.size());
  const Output<double> distances(call.batch);
  py::list slopes;
  std::array<std::span<double>, 4> of_first;
  for (std::size_t k = 0; k < wanted.size(); ++k) {
    if (!wanted[k]) continue;
    const Index size = (k % 2 == 0 ? x : y).size();
    const Output<double> slope(call.batch, size);
    of_first[k] = std::span(slope[0], size);
    slopes.append(slope.array());
  }
  // The lines of a sliced distance share their weights.
  std::optional<Weights> shared;
  const auto is_shared = [&](const auto& side) {
    return Batched<double, 1>(side, call.batch).is_shared();
  };
  if (count_of(call.batch) > 1 && is_shared(call.a) && is_shared(call.b))
    shared = without_gil(call, [&](Team&) { return weights[0]; });
  const Failure failure = for_each_line(x, y, call, [&](Size k, Team& team) {
    std::optional<Weights> unshared;
    const Weights& problem = shared ? *shared : unshared.emplace(weights[k]);
    if (problem.totals.status != Status::ok) return problem.totals.status;
    const auto own = [k](std::span<double> run) {
      return std::span(run.data() + k * run.size(), run.size());
    };
    const simplex::LineSlopes out{own(of_first[0]), own(of_first[1]), own(of_first[2]),
                                  own(of_first[3])};
    const auto [status, value] = simplex::line_distance(x[k], y[k], p, problem, out, team);
    *distances[k] = value;
    return status;
  });
  return py::make_tuple(static_cast<int>(failure.status), failure.problem, distances.array(),
                        slopes);
}

// The distances, and the row and the column that lie so far apart.
py::tuple line_bottlenecks(const Array<double>& first, const Array<double>& second, double kept,
                           const Call& call) {
  const BatchLines x(first, call.batch), y(second, call.batch);
  const Batched<double, 1> a(call.a, call.batch), b(call.b, call.batch);
  const Output<double> lengths(call.batch);
  const Output<Index> rows(call.batch, 1), cols(call.batch, 1);
  const Failure failure = for_each_line(x, y, call, [&](Size k, Team& team) {
    const auto [status, move] = geometry::line_bottleneck(x[k], a[k], y[k], b[k], kept, team);
    *lengths[k] = move.length;
    *rows[k] = move.from;
    *cols[k] = move.to;
    return status;
  });
  return failure.with(lengths, rows, cols);
}

VectorView<double> view_of(const Array<double>& line) { return Batched<double, 1>(line, {})[0]; }

// Python has checked the input. Returns the knots and their images.
py::tuple line_map(const Array<double>& x, const Array<double>& y, const Call& call) {
  const VectorView<double> from = view_of(x), to = view_of(y);
  const BatchWeights weights(call, from.size, to.size);
  const auto [knots, images] =
      without_gil(call, [&](Team& team) { return geometry::line_map(from, to, weights[0], team); });
  return py::make_tuple(Contiguous<double>(std::ssize(knots), knots.data()),
                        Contiguous<double>(std::ssize(images), images.data()));
}

// Python has checked the positions, masses and share of each measure. Returns positions and masses.
py::tuple line_barycenter(
    const std::vector<std::tuple<Array<double>, Array<double>, double>>& given, const Call& call) {
  std::vector<geometry::LineMeasure> measures;
  measures.reserve(given.size());
  for (const auto& [positions, masses, share] : given)
    measures.push_back({view_of(positions), view_of(masses), share});
  const std::vector<Step> steps = without_gil(
      call, [&](Team& team) { return geometry::line_barycenter(measures, team.watch()); });
  const Output<double> positions({}, std::ssize(steps)), masses({}, std::ssize(steps));
  for (Size k = 0; k < std::ssize(steps); ++k) {
    positions[0][k] = steps[k].position;
    masses[0][k] = steps[k].level - (k > 0 ? steps[k - 1].level : 0);
  }
  return py::make_tuple(positions.array(), masses.array());
}

}  // namespace

void bind_geometry(py::module_& module) {
  module.attr("MOST_ALIGNED_DIMS") = geometry::kMostAlignedDims;
  module.def("aligned_mean", &aligned_mean);
  module.def("entropic_barycenter", &entropic_barycenter);
  module.def("line_barycenter", &line_barycenter);
  module.def("line_bottlenecks", &line_bottlenecks);
  module.def("line_distances", &line_distances);
  module.def("line_map", &line_map);
}

}  // namespace kantor::bindings
