// What `kantor._gaussian` and the adapters need natively.
#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>

#include "bindings/stacks.hpp"
#include "mixtures/extent.hpp"
#include "mixtures/factor.hpp"
#include "simd/kernels.hpp"

namespace kantor::bindings {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// Up to here, a register full of pairs takes less time than the products of each.
constexpr Index kMostLaneDims = 6;
// The points between two looks for Ctrl-C.
constexpr Size kPoints = 4096;

// Padded matrices of zeros, which start on a cache line.
class Scratch {
 public:
  Scratch(Index dims, Size matrices) : storage_(matrices * simd::padded_size(dims) + 8) {}

  double* data() {
    void* start = storage_.data();
    std::size_t room = storage_.size() * sizeof(double);
    return static_cast<double*>(std::align(64, 0, start, room));
  }

 private:
  std::vector<double> storage_;
};

// Two stacks of square matrices.
struct Pairs {
  Pairs(const Contiguous<double>& left, const Contiguous<double>& right)
      : shape(leading_axes(left, right, 2)),
        first(Array<double>(left), shape),
        second(Array<double>(right), shape),
        dims(first.extent(0)) {
    if (dims > simd::kMostIteratedDims) throw py::value_error("too many dimensions");
  }

  double work() const { return 4 * std::pow(dims + 3, 3); }

  Shape shape;
  Batched<double, 2> first;
  Batched<double, 2> second;
  Index dims;
};

// The factor of a matrix that is no covariance starts with NaN. Also tells whether there is none.
py::tuple factor_covariances(const Array<double>& array, double tolerance, const Call& call) {
  const Shape shape = leading_axes(array, array, 2);
  const Batched<double, 2> matrices(array, shape);
  const Index dims = matrices.extent(0);
  Contiguous<double> factors(Shape(array.shape(), array.shape() + array.ndim()));
  double* const data = factors.mutable_data();
  std::atomic<bool> are_valid = true;
  const double work = std::pow(dims + 4, 3);
  for_each_run(call, count_of(shape), work, [&](Size begin, Size end, Watch& watch) {
    mixtures::Factoriser factoriser(dims, tolerance, watch);
    for (Size k = begin; k < end; ++k) {
      double* const out = data + k * dims * dims;
      if (factoriser.factor(matrices[k], out)) continue;
      *out = kNaN;
      are_valid = false;
    }
  });
  return py::make_tuple(factors, are_valid.load());
}

// NaN for a pair that needs a decomposition. Also tells whether there is none.
py::tuple bures_distances(const Contiguous<double>& f, const Contiguous<double>& g,
                          const Call& call) {
  const Pairs pairs(f, g);
  const Index dims = pairs.dims;
  const bool iterates = dims > kMostLaneDims;
  const Output<double> distances(pairs.shape);
  std::atomic<bool> are_found = true;
  for_each_run(call, count_of(pairs.shape), pairs.work(), [&](Size begin, Size end, Watch&) {
    std::optional<Scratch> scratch;
    if (iterates) scratch.emplace(dims, 5);
    // The pairs that are left for the lanes.
    const double* f_left[kRun];
    const double* g_left[kRun];
    Size places[kRun];
    Index left = 0;
    for (Size k = begin; k < end; ++k) {
      f_left[left] = pairs.first[k].data;
      g_left[left] = pairs.second[k].data;
      places[left] = k;
      *distances[k] = scratch ? simd::kernels().align_factors(f_left[left], g_left[left], dims,
                                                              scratch->data(), nullptr)
                              : kNaN;
      if (std::isnan(*distances[k])) ++left;
    }
    if (left == 0) return;
    if (dims > simd::kMostBuresDims) {
      are_found = false;
      return;
    }
    double found[kRun];
    simd::kernels().bures(f_left, g_left, left, dims, found);
    for (Index k = 0; k < left; ++k) *distances[places[k]] = found[k];
  });
  return py::make_tuple(distances.array(), are_found.load());
}

// The matrix that `find(first, second, dims, scratch, out)` writes for each pair, which starts with
// NaN if that returns false. Also tells whether it never did.
template <class Find>
py::tuple matrix_of_each(const Pairs& pairs, Size scratch_matrices, const Call& call, Find find) {
  Shape shape = pairs.shape;
  shape.push_back(pairs.dims);
  const Output<double> matrices(shape, pairs.dims);
  std::atomic<bool> are_found = true;
  for_each_run(call, count_of(pairs.shape), pairs.work(), [&](Size begin, Size end, Watch&) {
    Scratch scratch(pairs.dims, scratch_matrices);
    for (Size k = begin; k < end; ++k) {
      double* const out = matrices[k * pairs.dims];
      if (find(pairs.first[k].data, pairs.second[k].data, pairs.dims, scratch.data(), out))
        continue;
      *out = kNaN;
      are_found = false;
    }
  });
  return py::make_tuple(matrices.array(), are_found.load());
}

py::tuple align_factors(const Contiguous<double>& f, const Contiguous<double>& g,
                        const Call& call) {
  return matrix_of_each(Pairs(f, g), 5, call, [](auto... arguments) {
    return !std::isnan(simd::kernels().align_factors(arguments...));
  });
}

py::tuple divide_by_factors(const Contiguous<double>& p, const Contiguous<double>& f,
                            const Call& call) {
  return matrix_of_each(Pairs(p, f), 2, call, simd::kernels().divide_by_factor);
}

// Calls `work(offset, count, dims)` on runs of points in turn.
template <class Work>
void for_each_part(const Contiguous<double>& points, const Call& call, Work work) {
  const Size count = points.shape(0);
  const auto dims = static_cast<Index>(points.shape(1));
  if (dims > simd::kMostMomentDims) throw py::value_error("too many dimensions");
  without_gil(call, [&](Team& team) {
    for (Size start = 0; start < count; start += kPoints) {
      team.watch().poll();
      work(start * dims, static_cast<Index>(std::min(kPoints, count - start)), dims);
    }
  });
}

// The mean and the covariance of at least one point.
py::tuple point_moments(const Contiguous<double>& points, const Call& call) {
  const Size size = points.shape(1);
  const auto total = static_cast<double>(points.shape(0));
  const double* const data = points.data();
  const Output<double> mean({}, size);
  const Output<double> covariance({size}, size);
  std::fill_n(mean[0], size, 0.0);
  std::fill_n(covariance[0], size * size, 0.0);
  // Measured from the first point, a constant coordinate has no rounding to pass for variance.
  for_each_part(points, call, [&](Size offset, Index count, Index dims) {
    simd::kernels().add_offsets(data + offset, count, dims, data, mean[0]);
  });
  for (Size k = 0; k < size; ++k) mean[0][k] = data[k] + mean[0][k] / total;
  for_each_part(points, call, [&](Size offset, Index count, Index dims) {
    simd::kernels().add_scatter(data + offset, count, dims, mean[0], covariance[0]);
  });
  for (Size k = 0; k < size * size; ++k) covariance[0][k] /= total;
  return py::make_tuple(mean.array(), covariance.array());
}

// The centre and the spread of at least one finite point.
py::tuple point_extent(const Contiguous<double>& points) {
  const auto dims = static_cast<Index>(points.shape(1));
  const MatrixView<double> view{points.data(), static_cast<Index>(points.shape(0)), dims, dims};
  const Output<double> centre({}, dims);
  const double spread = [&] {
    const py::gil_scoped_release released;
    return mixtures::measure_extent(view, centre[0]);
  }();
  return py::make_tuple(centre.array(), spread);
}

// Also tells whether the images are finite.
py::tuple move_points(const Contiguous<double>& points, const Contiguous<double>& start,
                      const Contiguous<double>& matrix, const Contiguous<double>& end,
                      const Call& call) {
  const Output<double> images({points.shape(0)}, points.shape(1));
  bool are_finite = true;
  for_each_part(points, call, [&](Size offset, Index count, Index dims) {
    are_finite &= simd::kernels().move_points(points.data() + offset, count, dims, start.data(),
                                              matrix.data(), end.data(), images[0] + offset);
  });
  return py::make_tuple(images.array(), are_finite);
}

}  // namespace

void bind_gaussians(py::module_& module) {
  module.attr("MOST_ITERATED_DIMS") = simd::kMostIteratedDims;
  module.attr("MOST_MOMENT_DIMS") = simd::kMostMomentDims;
  module.def("align_factors", &align_factors);
  module.def("bures_distances", &bures_distances);
  module.def("divide_by_factors", &divide_by_factors);
  module.def("factor_covariances", &factor_covariances);
  module.def("move_points", &move_points);
  module.def("point_extent", &point_extent);
  module.def("point_moments", &point_moments);
}

}  // namespace kantor::bindings
