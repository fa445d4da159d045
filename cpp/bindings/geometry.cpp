// What `kantor.geometry` needs natively. Python has checked every shape and entry.
#include <tuple>
#include <vector>

#include "bindings/call.hpp"
#include "geometry/barycenter.hpp"

namespace kantor::bindings {
namespace {

using Contiguous = py::array_t<double, py::array::c_style>;

// For each axis of a grid, the costs of its offsets.
using Axes = std::vector<Contiguous>;

// The fields of `BarycenterProblem` from `first_epsilon` on.
using Options = std::tuple<double, double, bool, double, std::int64_t>;

costs::SeparableGrid grid_of(const Axes& axes) {
  costs::SeparableGrid grid{{}, 1};
  for (const Contiguous& axis : axes) {
    const auto size = static_cast<Index>((axis.size() + 1) / 2);
    grid.axes.push_back({size, {axis.data(), axis.data() + axis.size()}});
    grid.cells *= size;
  }
  return grid;
}

// The cost is `matrix` or, without one, the sum over `axes`. Updates `state` in place.
py::tuple entropic_barycenter(const std::optional<Contiguous>& matrix, const Axes& axes,
                              const Contiguous& histograms, const Contiguous& weights,
                              const Options& options, Contiguous state, const Call& call) {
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

}  // namespace

void bind_geometry(py::module_& module) { module.def("entropic_barycenter", &entropic_barycenter); }

}  // namespace kantor::bindings
