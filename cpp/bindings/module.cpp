// The extension `kantor._core`.
#include "bindings/call.hpp"
#include "simd/kernels.hpp"

namespace py = pybind11;
using namespace kantor;
using namespace kantor::bindings;

PYBIND11_MODULE(_core, module) {
  module.attr("simd") = simd::kernels().name;
  module.def("available_threads", &available_threads);

  using Side = std::optional<Array<double>>;
  py::class_<Call>(module, "Call")
      .def(py::init([](Shape batch, Side a, Side b, const WeightArgument& weights, int threads,
                       py::object report) {
        return Call{std::move(batch),        std::move(a), std::move(b),
                    weight_options(weights), threads,      std::move(report)};
      }));

  bind_exact(module);
  bind_entropic(module);
  bind_mixtures(module);
  bind_labels(module);
  bind_pairwise(module);
  bind_metric(module);
  bind_geometry(module);
  bind_graphs(module);
  bind_robust(module);
}
