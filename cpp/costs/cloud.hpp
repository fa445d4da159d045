// Point clouds in the form that the distance kernels read.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "core/types.hpp"
#include "simd/kernels.hpp"

namespace kantor::costs {

using simd::kTile;
using simd::PointMetric;

enum class Metric : std::uint8_t { euclidean, cityblock, cosine };

// Two clouds and the cost between them, as the caller holds them.
struct Clouds {
  MatrixView<double> x;
  MatrixView<double> y;
  Metric metric = Metric::euclidean;
  double p = 2;

  // If not empty, both clouds are the cells of a regular grid of this shape, in C order.
  std::span<const Index> shape;
};

// Points, one after another.
struct Cloud {
  Index size = 0;
  Index dims = 0;
  Aligned<double> coordinates;

  const double* operator[](Index k) const { return coordinates.data() + Size{k} * dims; }
  double* operator[](Index k) { return coordinates.data() + Size{k} * dims; }

  Cloud select(std::span<const Index> points) const;
};

// The same in tiles of `kTile`, the last filled up with copies of the last point.
class TiledCloud {
 public:
  explicit TiledCloud(const Cloud& cloud);

  Index tiles() const { return tiles_; }

  // A point's first coordinate; the others follow at intervals of `kTile`.
  const double* operator[](Index k) const { return coordinates_.data() + offset(k); }

 private:
  Size offset(Index k) const { return Size{k / kTile} * kTile * dims_ + k % kTile; }

  Index dims_;
  Index tiles_;
  Aligned<double> coordinates_;
};

// Two clouds and the cost between them, reduced to a power of a Euclidean or cityblock distance.
//
// Coordinates are scaled by a power of two, so that distances within a factor of 1e150 of a given
// length can be squared. Longer ones become forbidden pairs. The cosine distance is half the
// squared distance between directions, a form that stays accurate for small angles.
struct Geometry {
  Status status = Status::ok;
  Cloud x;
  Cloud y;
  Metric metric = Metric::euclidean;
  double p = 2;
  std::span<const Index> shape;  // as in `Clouds`
  int exponent = 0;              // of that scale

  // The kernels' description of `(distance / unit) ^ p`, for a unit in the caller's lengths.
  PointMetric in_units_of(double unit) const;

  // In the caller's lengths.
  double distance(Index row, Index col) const;

  // The shortest and the longest distance that the kernels can compute, in the caller's lengths.
  double shortest() const {
    return std::ldexp(1.0, (metric == Metric::cosine ? 2 : 1) * (-460 - exponent));
  }
  double longest() const {
    return std::ldexp(1.0, (metric == Metric::cosine ? 2 : 1) * (510 - exponent));
  }

  // False if one of these points is a zero vector under the cosine metric. Others may be: they
  // are padding.
  bool has_directions(std::span<const Index> rows, std::span<const Index> cols) const;

  // At least the greatest distance between the given points.
  double diameter(std::span<const Index> rows, std::span<const Index> cols) const;
};

// Scales a finite vector of any size to length 1, unless it is zero. Returns the length that it
// had.
double normalise(std::span<double> vector);

// A unit in which the p-th power of `length` is moderate: 1 if that will do.
double unit_for(double length, double p);

Geometry read_geometry(const Clouds& clouds, double length);

}  // namespace kantor::costs
