// The native parts of robust transport.

#include "bindings/call.hpp"
#include "robust/small_minimax.hpp"

namespace kantor::bindings {
namespace {

// The status that a solver would give the weights of a batch.
py::tuple check_weights(const Call& call, Index rows, Index cols) {
  const BatchWeights weights(call, rows, cols);
  const auto check = [&](Size k, Team&) { return weights[k].totals.status; };
  return without_gil(call,
                     [&](Team& team) {
                       return for_each_problem(count_of(call.batch), rows + cols, team, check);
                     })
      .with();
}

// Python has made the problem small and finite. Returns the masses and the weights.
py::tuple small_minimax(const Contiguous<double>& costs, const Contiguous<double>& marginals,
                        const Contiguous<Size>& pairs) {
  const auto extent = [&](int axis) { return static_cast<Index>(costs.shape(axis)); };
  const robust::Minimax problem{extent(1),   extent(2),       extent(0),
                                view(costs), view(marginals), view(pairs)};
  const robust::Saddle saddle = [&] {
    const py::gil_scoped_release released;
    return robust::solve_small(problem);
  }();
  return py::make_tuple(Contiguous<double>(std::ssize(saddle.masses), saddle.masses.data()),
                        Contiguous<double>(std::ssize(saddle.weights), saddle.weights.data()));
}

}  // namespace

void bind_robust(py::module_& module) {
  module.def("check_weights", &check_weights);
  module.def("small_minimax", &small_minimax);
}

}  // namespace kantor::bindings
