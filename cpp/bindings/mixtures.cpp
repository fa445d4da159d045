// What `kantor.mixtures` needs natively. Leading axes broadcast, as in a NumPy gufunc.
#include <algorithm>
#include <cmath>
#include <limits>

#include "bindings/call.hpp"
#include "mixtures/factor.hpp"
#include "simd/kernels.hpp"

namespace kantor::bindings {
namespace {

using Contiguous = py::array_t<double, py::array::c_style>;

// The matrices or pairs that a thread takes at a time.
constexpr Size kRun = 32;

// Python has checked that the axes fit.
Shape leading_axes(const py::array& first, const py::array& second, Size core_axes) {
  Shape shape(std::max(first.ndim(), second.ndim()) - core_axes, 1);
  for (const py::array* array : {&first, &second}) {
    const Size axes = array->ndim() - core_axes;
    for (Size axis = 0; axis < axes; ++axis) {
      if (array->shape(axis) != 1) shape[std::ssize(shape) - axes + axis] = array->shape(axis);
    }
  }
  return shape;
}

// Calls `work(begin, end, watch)` on runs that cover `count` items.
template <class Work>
void for_each_run(const Call& call, Size count, double work_each, Work work) {
  without_gil(call, [&](Team& team) {
    const int workers = team.workers_for(static_cast<double>(count) * work_each);
    team.run((count + kRun - 1) / kRun, workers, [&](Size run, int) {
      team.watch().poll();
      work(run * kRun, std::min(count, (run + 1) * kRun), team.watch());
    });
  });
}

// The factor of a matrix that is no covariance starts with NaN. Also tells whether there is none.
py::tuple factor_covariances(const Array<double>& array, double tolerance, const Call& call) {
  const Shape shape = leading_axes(array, array, 2);
  const Batched<double, 2> matrices(array, shape);
  const Index dims = matrices.extent(0);
  Contiguous factors(Shape(array.shape(), array.shape() + array.ndim()));
  double* const data = factors.mutable_data();
  std::atomic<bool> are_valid = true;
  const double work = std::pow(dims + 4, 3);
  for_each_run(call, count_of(shape), work, [&](Size begin, Size end, Watch& watch) {
    mixtures::Factoriser factoriser(dims, tolerance, watch);
    for (Size k = begin; k < end; ++k) {
      double* const out = data + k * dims * dims;
      if (factoriser.factor(matrices[k], out)) continue;
      *out = std::numeric_limits<double>::quiet_NaN();
      are_valid = false;
    }
  });
  return py::make_tuple(factors, are_valid.load());
}

py::object bures_distances(const Contiguous& first, const Contiguous& second, const Call& call) {
  const Shape shape = leading_axes(first, second, 2);
  const Batched<double, 2> f(Array<double>(first), shape);
  const Batched<double, 2> g(Array<double>(second), shape);
  const Index dims = f.extent(0);
  if (dims > simd::kMostBuresDims) throw py::value_error("too many dimensions for the kernel");
  const Output<double> distances(shape);
  const double work = 8 * std::pow(dims + 1, 3);
  for_each_run(call, count_of(shape), work, [&](Size begin, Size end, Watch&) {
    const double* f_run[kRun];
    const double* g_run[kRun];
    for (Size k = begin; k < end; ++k) {
      f_run[k - begin] = f[k].data;
      g_run[k - begin] = g[k].data;
    }
    simd::kernels().bures(f_run, g_run, static_cast<Index>(end - begin), dims, distances[begin]);
  });
  return distances.array();
}

// At any scale; NaN unless the differences are finite.
double distance_between(VectorView<double> x, VectorView<double> y) {
  double unit = std::numeric_limits<double>::min();
  for (Index k = 0; k < x.size; ++k) unit = std::max(unit, std::abs(x[k] - y[k]));
  const double inverse = 1 / unit;
  double sum = 0;
  for (Index k = 0; k < x.size; ++k) {
    const double difference = (x[k] - y[k]) * inverse;
    sum += difference * difference;
  }
  return unit * std::sqrt(sum);
}

py::object euclidean_distances(const Array<double>& first, const Array<double>& second,
                               const Call& call) {
  const Shape shape = leading_axes(first, second, 1);
  const Batched<double, 1> x(first, shape);
  const Batched<double, 1> y(second, shape);
  const Output<double> distances(shape);
  for_each_run(call, count_of(shape), 8.0 * x.extent(0), [&](Size begin, Size end, Watch&) {
    for (Size k = begin; k < end; ++k) *distances[k] = distance_between(x[k], y[k]);
  });
  return distances.array();
}

py::object costs_between_few(const Array<double>& first, const Array<double>& second, double p,
                             const Call& call) {
  const Batched<double, 2> x(first, call.batch);
  const Batched<double, 2> y(second, call.batch);
  const Batched<double, 1> a(call.a, call.batch);
  const Batched<double, 1> b(call.b, call.batch);
  const Output<double> costs(call.batch);
  const double work = (100.0 + x.extent(1)) * x.extent(0) * y.extent(0);
  for_each_run(call, count_of(call.batch), work, [&](Size begin, Size end, Watch&) {
    for (Size k = begin; k < end; ++k)
      *costs[k] =
          simd::kernels().cost_between_few({x[k], a[k]}, {y[k], b[k]}, p, call.weights.rounding);
  });
  return costs.array();
}

}  // namespace

void bind_mixtures(py::module_& module) {
  module.attr("MOST_BURES_DIMS") = simd::kMostBuresDims;
  module.def("factor_covariances", &factor_covariances);
  module.def("bures_distances", &bures_distances);
  module.def("costs_between_few", &costs_between_few);
  module.def("euclidean_distances", &euclidean_distances);
}

}  // namespace kantor::bindings
