// What `kantor.geometry` and the bottleneck distance need natively. Python has checked the input.
#include <numeric>
#include <span>
#include <tuple>
#include <vector>

#include "bindings/call.hpp"
#include "geometry/aligned_mean.hpp"
#include "geometry/barycenter.hpp"
#include "geometry/bottleneck.hpp"
#include "geometry/quantiles.hpp"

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

// The weighted mean of the factors, each turned toward `target`. Updates `bases` in place.
Contiguous aligned_mean(const Contiguous& factors, const Contiguous& weights,
                        const Contiguous& target, Contiguous bases, const Call& call) {
  const auto dims = static_cast<Index>(target.shape(0));
  if (dims > geometry::kMostAlignedDims) throw py::value_error("too many dimensions");
  Contiguous mean({dims, dims});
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

std::span<const double> entries_of(const Contiguous& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

py::tuple longest_forced_step(const Contiguous& x, const Contiguous& a, const Contiguous& y,
                              const Contiguous& b, double enough, const Call& call) {
  const geometry::SortedAtoms sources{entries_of(x), entries_of(a)};
  const geometry::SortedAtoms targets{entries_of(y), entries_of(b)};
  const geometry::Step step = without_gil(call, [&](Team& team) {
    return geometry::longest_forced_step(sources, targets, enough, team.watch());
  });
  return py::make_tuple(step.length, step.from, step.to);
}

// Each measure is its weights and its positions. So is the result.
py::tuple add_quantiles(const std::vector<std::pair<Contiguous, Contiguous>>& measures,
                        const Call& call) {
  std::vector<geometry::SortedAtoms> atoms;
  atoms.reserve(measures.size());
  for (const auto& [weights, positions] : measures)
    atoms.push_back({entries_of(positions), entries_of(weights)});
  const geometry::Quantiles sum =
      without_gil(call, [&](Team& team) { return geometry::add_quantiles(atoms, team.watch()); });
  Contiguous widths(std::ssize(sum.ends));
  std::adjacent_difference(sum.ends.begin(), sum.ends.end(), widths.mutable_data());
  return py::make_tuple(widths, Contiguous(std::ssize(sum.values), sum.values.data()));
}

}  // namespace

void bind_geometry(py::module_& module) {
  module.attr("MOST_ALIGNED_DIMS") = geometry::kMostAlignedDims;
  module.def("add_quantiles", &add_quantiles);
  module.def("aligned_mean", &aligned_mean);
  module.def("entropic_barycenter", &entropic_barycenter);
  module.def("longest_forced_step", &longest_forced_step);
}

}  // namespace kantor::bindings
