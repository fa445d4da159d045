#include "simplex/pull.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

namespace kantor::simplex {
namespace {

using costs::Metric;

// The distance between two points, and its gradient in each.
class Pair {
 public:
  explicit Pair(const costs::Clouds& clouds)
      : along_x(clouds.x.cols), along_y(clouds.x.cols), clouds_(clouds) {}

  double measure(Index row, Index col) {
    if (clouds_.metric == Metric::cosine) return measure_angle(row, col);
    for (Index dim = 0; dim < clouds_.x.cols; ++dim)
      along_x[dim] = clouds_.x(row, dim) - clouds_.y(col, dim);
    const bool has_axes = clouds_.metric == Metric::cityblock || clouds_.x.cols == 1;
    const double length = has_axes ? take_signs(along_x) : costs::normalise(along_x);
    for (Index dim = 0; dim < clouds_.x.cols; ++dim) along_y[dim] = -along_x[dim];
    return length;
  }

  std::vector<double> along_x;
  std::vector<double> along_y;

 private:
  // Returns the sum of the magnitudes.
  static double take_signs(std::span<double> offsets) {
    double length = 0;
    for (double& offset : offsets) {
      length += std::abs(offset);
      offset = offset == 0 ? 0 : std::copysign(1.0, offset);
    }
    return length;
  }

  double measure_angle(Index row, Index col) {
    for (Index dim = 0; dim < clouds_.x.cols; ++dim) {
      along_x[dim] = clouds_.x(row, dim);
      along_y[dim] = clouds_.y(col, dim);
    }
    const double x_length = costs::normalise(along_x);
    const double y_length = costs::normalise(along_y);
    double distance = 0;
    for (Index dim = 0; dim < clouds_.x.cols; ++dim)
      distance += (along_x[dim] - along_y[dim]) * (along_x[dim] - along_y[dim]) / 2;
    for (Index dim = 0; dim < clouds_.x.cols; ++dim) {
      const double u = along_x[dim];
      const double v = along_y[dim];
      along_x[dim] = (u - v - distance * u) / x_length;
      along_y[dim] = (v - u - distance * v) / y_length;
    }
    return distance;
  }

  const costs::Clouds& clouds_;
};

}  // namespace

void pull_on_points(const costs::Clouds& clouds, const PlanEntries& plan, double unit,
                    double weight, double* on_x, double* on_y, Watch& watch) {
  const Size dims = clouds.x.cols;
  const double p = clouds.p;
  std::fill_n(on_x, clouds.x.rows * dims, 0.0);
  std::fill_n(on_y, clouds.y.rows * dims, 0.0);
  Pair pair(clouds);
  for (Index k = 0; k < plan.masses.size; ++k) {
    if (k % 4096 == 4095) watch.poll();
    if (!(plan.masses[k] > 0)) continue;
    const double ratio = pair.measure(plan.rows[k], plan.cols[k]) / unit;
    const double steepness = p == 1 ? 1 : p * (p == 2 ? ratio : std::pow(ratio, p - 1));
    const double force = weight * plan.masses[k] * steepness;
    for (Size dim = 0; dim < dims; ++dim) {
      on_x[plan.rows[k] * dims + dim] += force * pair.along_x[dim];
      on_y[plan.cols[k] * dims + dim] += force * pair.along_y[dim];
    }
  }
}

}  // namespace kantor::simplex
