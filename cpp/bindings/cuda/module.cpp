// The extension `kantor._cuda`. Python allocates every array, and passes addresses and strides.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>
#include <utility>

#include "bindings/common.hpp"
#include "launch.hpp"

namespace py = pybind11;
using namespace kantor;
using namespace kantor::cuda;

namespace {

using Address = std::uintptr_t;

// An address, and the bytes from one problem's run to the next.
using RunsArgument = std::pair<Address, Size>;
using CloudArgument = std::array<RunsArgument, 3>;

template <class T>
T* pointer(Address address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

template <class T>
Runs<T> runs(const RunsArgument& argument) {
  return {pointer<T>(argument.first), argument.second / Size{sizeof(T)}};
}

Cloud cloud(const CloudArgument& parts) {
  return {runs<const double>(parts[0]), runs<const float>(parts[1]), runs<const float>(parts[2])};
}

Cost matrix_cost(Index rows, Index cols, bool is_single, const RunsArgument& matrix,
                 Size row_stride, Size col_stride) {
  Cost cost;
  cost.kind = is_single ? Cost::Kind::matrix32 : Cost::Kind::matrix64;
  cost.rows = rows;
  cost.cols = cols;
  cost.matrix = runs<const char>(matrix);
  cost.row_stride = row_stride;
  cost.col_stride = col_stride;
  return cost;
}

Cost point_cost(Index rows, Index cols, const CloudArgument& x, const CloudArgument& y, Index dims,
                Index pitch, bool is_cityblock, double power, double scale) {
  return {.rows = rows,
          .cols = cols,
          .scale = scale,
          .matrix = {},
          .x = cloud(x),
          .y = cloud(y),
          .dims = dims,
          .pitch = pitch,
          .is_cityblock = is_cityblock,
          .power = power};
}

// `inputs` are a, b and the start; `outputs` are the scalars and the vectors of rows and of
// columns.
void run_solve(const Cost& cost, Size count, const bindings::WeightArgument& weights,
               const bindings::SettingsArgument& settings, bool is_adjoint,
               const std::array<RunsArgument, 3>& inputs,
               const std::array<RunsArgument, 3>& outputs, const Layout& layout, Address workspace,
               Address control, const Place& place, const py::object& report) {
  const SolveJob job{.cost = cost,
                     .count = count,
                     .a = runs<const double>(inputs[0]),
                     .b = runs<const double>(inputs[1]),
                     .weights = bindings::weight_options(weights),
                     .settings = bindings::settings_from(settings),
                     .is_adjoint = is_adjoint,
                     .start = runs<const double>(inputs[2]),
                     .scalars = runs<double>(outputs[0]),
                     .per_row = runs<double>(outputs[1]),
                     .per_col = runs<double>(outputs[2]),
                     .layout = layout,
                     .workspace = pointer<double>(workspace),
                     .control = pointer<Control>(control)};
  Watch watch = bindings::watch_signals(report);
  const py::gil_scoped_release released;
  solve(job, place, watch);
}

// `parts` are k, h, alpha, beta, s and t.
void run_plan(const Cost& cost, Size count, int use, bool is_precise, double epsilon, double power,
              const std::array<RunsArgument, 6>& parts, const RunsArgument& v, Index width,
              Address out, Index splits, const Place& place) {
  const auto part = [&](int k) { return runs<const double>(parts[k]); };
  const py::gil_scoped_release released;
  use_plan(
      {cost, count, static_cast<PlanJob::Use>(use), is_precise, epsilon, power, part(0), part(1),
       part(2), part(3), part(4), part(5), runs<const char>(v), width, pointer<void>(out), splits},
      place);
}

}  // namespace

PYBIND11_MODULE(_cuda, module) {
  py::class_<Cost>(module, "Cost", py::module_local()).def("transposed", &Cost::transposed);
  py::class_<Place>(module, "Place", py::module_local()).def(py::init<int, Address>());
  py::class_<Layout>(module, "Layout", py::module_local())
      .def("workspace_doubles", &Layout::workspace_doubles);
  module.def("architectures", &architectures);
  module.def("device_count", &device_count);
  module.def("matrix_cost", &matrix_cost);
  module.def("point_cost", &point_cost);
  module.def("layout_for", &layout_for);
  module.def("splits_for", &splits_for);
  module.def("solve", &run_solve);
  module.def("use_plan", &run_plan);
}
