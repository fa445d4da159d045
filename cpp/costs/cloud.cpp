#include "costs/cloud.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace kantor::costs {
namespace {

// Returns the greatest magnitude, which is not finite if any coordinate is not.
double copy_points(MatrixView<double> points, Cloud& cloud) {
  cloud = {points.rows, points.cols, Aligned<double>(Size{points.rows} * points.cols)};
  for (Index k = 0; k < points.rows; ++k) {
    for (Index dim = 0; dim < points.cols; ++dim) cloud[k][dim] = points(k, dim);
  }
  CostBounds bounds;
  simd::kernels().bound_f64(cloud[0], std::ssize(cloud.coordinates), bounds);
  return bounds.has_invalid || bounds.has_forbidden ? kInfinity
                                                    : std::max(bounds.highest, -bounds.lowest);
}

// Multiplies by a power of two that may itself be out of range.
void scale(std::span<double> values, int exponent) {
  const double first = std::ldexp(1.0, exponent / 2);
  const double second = std::ldexp(1.0, exponent - exponent / 2);
  for (double& value : values) value = value * first * second;
}

double magnitude(std::span<const double> point) {
  double largest = 0;
  for (const double value : point) largest = std::max(largest, std::abs(value));
  return largest;
}

void take_directions(Cloud& cloud) {
  for (Index k = 0; k < cloud.size; ++k) normalise({cloud[k], cloud[k + 1]});
}

// Accurate at any scale, unlike the kernels.
double length_of(const Geometry& geometry, const double* from, const double* to) {
  double length = 0;
  for (Index dim = 0; dim < geometry.x.dims; ++dim) {
    const double offset = std::abs(to[dim] - from[dim]);
    length = geometry.metric == Metric::cityblock ? length + offset : std::hypot(length, offset);
  }
  length = std::ldexp(length, -geometry.exponent);
  return geometry.metric == Metric::cosine ? length * length / 2 : length;
}

}  // namespace

double normalise(std::span<double> vector) {
  const auto sum_of_squares = [&] {
    return std::transform_reduce(vector.begin(), vector.end(), vector.begin(), 0.0);
  };
  double squares = sum_of_squares();
  int exponent = 0;
  if (!(squares > 1e-200 && squares < 1e200)) {
    const double largest = magnitude(vector);
    if (largest == 0) return 0;
    exponent = std::ilogb(largest);
    scale(vector, -exponent);
    squares = sum_of_squares();
  }
  const double length = std::sqrt(squares);
  for (double& value : vector) value /= length;
  return exponent == 0 ? length : std::ldexp(length, exponent);
}

Cloud Cloud::select(std::span<const Index> points) const {
  Cloud chosen{static_cast<Index>(points.size()), dims, Aligned<double>(points.size() * dims)};
  for (Index k = 0; k < chosen.size; ++k) std::copy_n((*this)[points[k]], dims, chosen[k]);
  return chosen;
}

TiledCloud::TiledCloud(const Cloud& cloud)
    : dims_(cloud.dims),
      tiles_((cloud.size - 1) / kTile + 1),
      coordinates_(Size{tiles_} * kTile * dims_) {
  for (Index k = 0; k < tiles_ * kTile; ++k) {
    const double* point = cloud[std::min(k, cloud.size - 1)];
    for (Size dim = 0; dim < dims_; ++dim) coordinates_[offset(k) + dim * kTile] = point[dim];
  }
}

PointMetric Geometry::in_units_of(double unit) const {
  const bool cosine = metric == Metric::cosine;
  return {.dims = x.dims,
          .cityblock = metric == Metric::cityblock,
          .squared = cosine,
          .unit = std::ldexp(unit, cosine ? 2 * exponent + 1 : exponent),
          .power = p};
}

double Geometry::distance(Index row, Index col) const { return length_of(*this, x[row], y[col]); }

bool Geometry::has_directions(std::span<const Index> rows, std::span<const Index> cols) const {
  const auto all_nonzero = [](const Cloud& cloud, std::span<const Index> points) {
    return std::ranges::all_of(points,
                               [&](Index k) { return magnitude({cloud[k], cloud[k + 1]}) > 0; });
  };
  return metric != Metric::cosine || (all_nonzero(x, rows) && all_nonzero(y, cols));
}

double Geometry::diameter(std::span<const Index> rows, std::span<const Index> cols) const {
  std::vector<double> low(x.dims, kInfinity);
  std::vector<double> high(x.dims, -kInfinity);
  const auto cover = [&](const double* point) {
    for (Index dim = 0; dim < x.dims; ++dim) {
      low[dim] = std::min(low[dim], point[dim]);
      high[dim] = std::max(high[dim], point[dim]);
    }
  };
  for (const Index row : rows) cover(x[row]);
  for (const Index col : cols) cover(y[col]);
  return length_of(*this, low.data(), high.data());
}

double unit_for(double length, double p) {
  if (length == 0 || std::abs(p * std::log10(length)) < 100) return 1;
  return std::min(length, std::numeric_limits<double>::max());
}

Geometry read_geometry(const Clouds& clouds, double length) {
  const auto& [x, y, metric, p, shape] = clouds;
  Geometry geometry{.x = {}, .y = {}, .metric = metric, .p = p, .shape = shape};
  double largest = std::max(copy_points(x, geometry.x), copy_points(y, geometry.y));
  if (largest < kInfinity && metric == Metric::cosine) {
    take_directions(geometry.x);
    take_directions(geometry.y);
    largest = 1;
  }
  if (largest == kInfinity) {
    geometry.status = Status::invalid_points;
    return geometry;
  }
  const int octaves = std::ilogb(length);
  const int wanted = std::abs(octaves) < 32 ? 0 : -octaves / (metric == Metric::cosine ? 2 : 1);
  geometry.exponent = largest > 0 ? std::min(wanted, 1021 - std::ilogb(largest)) : 0;
  if (geometry.exponent == 0) return geometry;
  scale(geometry.x.coordinates, geometry.exponent);
  scale(geometry.y.coordinates, geometry.exponent);
  return geometry;
}

}  // namespace kantor::costs
