// What `kantor.mixtures` needs natively.
#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>

#include "bindings/stacks.hpp"
#include "mixtures/divergences.hpp"
#include "simd/kernels.hpp"

namespace kantor::bindings {
namespace {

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

// The means; the covariances, each a flat matrix or its variances; and the tolerance of those.
using Mixture = std::tuple<Array<double>, Contiguous<double>, double>;

// One side of a batch of problems.
class Side {
 public:
  Side(const Mixture& given, const Shape& batch, mixtures::Formula formula, bool is_second)
      : means_(std::get<0>(given), batch),
        covariances_(Array<double>(std::get<1>(given)), batch),
        tolerance_(std::get<2>(given)),
        formula_(formula),
        is_second_(is_second) {}

  Index count() const { return means_.extent(0); }

  mixtures::Blocks blocks() const {
    const Index dims = means_.extent(1);
    return covariances_.extent(1) == dims ? mixtures::Blocks{dims, 1} : mixtures::Blocks{1, dims};
  }

  // Before the first problem: factors the components once if all problems have the same.
  void share(Watch& watch) {
    if (means_.is_shared() && covariances_.is_shared()) shared_ = normals(0, watch);
  }

  std::shared_ptr<const mixtures::Normals> normals(Size problem, Watch& watch) const {
    if (shared_) return shared_;
    return std::make_shared<mixtures::Normals>(means_[problem], covariances_[problem], blocks(),
                                               tolerance_, formula_, is_second_, watch);
  }

 private:
  Batched<double, 2> means_;
  Batched<double, 2> covariances_;
  double tolerance_;
  mixtures::Formula formula_;
  bool is_second_;
  std::shared_ptr<const mixtures::Normals> shared_;
};

// A formula between all pairs of components. Also tells whether every value is finite.
py::tuple gaussian_divergences(const Mixture& first, const Mixture& second, int index,
                               const Call& call) {
  const auto formula = static_cast<mixtures::Formula>(index);
  Side x(first, call.batch, formula, false);
  Side y(second, call.batch, formula, true);
  const Index rows = x.count();
  const Index cols = y.count();
  const Size problems = count_of(call.batch);
  const mixtures::Blocks blocks = x.blocks();
  Shape shape = call.batch;
  shape.push_back(rows);
  const Output<double> values(shape, cols);
  const double each = formula == mixtures::Formula::kl ? 2 : 20 + blocks.size;
  const double work = each * static_cast<double>(blocks.entries() + 20) * rows * cols;
  std::atomic<bool> are_finite = true;
  without_gil(call, [&](Team& all) {
    if (problems > 1) {
      x.share(all.watch());
      y.share(all.watch());
    }
    return for_each_problem(problems, work, all, [&](Size k, Team& team) {
      Watch& watch = team.watch();
      const auto from = x.normals(k, watch);
      const auto to = y.normals(k, watch);
      team.run(rows, team.workers_for(work), [&](Size i, int) {
        watch.poll();
        mixtures::Divergence divergence(formula, blocks, watch);
        double* const out = values[k * rows + i];
        for (Index j = 0; j < cols; ++j) {
          out[j] = divergence((*from)[static_cast<Index>(i)], (*to)[j]);
          if (!std::isfinite(out[j])) are_finite = false;
        }
      });
      return Status::ok;
    });
  });
  return py::make_tuple(values.array(), are_finite.load());
}

}  // namespace

void bind_mixtures(py::module_& module) {
  bind_gaussians(module);
  module.def("costs_between_few", &costs_between_few);
  module.def("euclidean_distances", &euclidean_distances);
  module.def("gaussian_divergences", &gaussian_divergences);
}

}  // namespace kantor::bindings
