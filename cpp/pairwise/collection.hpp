// Many weighted point sets, and the cost between their points.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>

#include "core/types.hpp"
#include "costs/cloud.hpp"
#include "pairwise/cost_matrix.hpp"

namespace kantor::pairwise {

// One point set. It is not empty, and its weights are positive with a finite total.
struct Item {
  std::span<const Index> ids;  // rows of the collection's points
  std::span<const double> weights;
  double total = 0;

  Index size() const { return static_cast<Index>(ids.size()); }
};

// The items are the rows of a compressed sparse matrix, whose columns are finite points.
struct Collection {
  MatrixView<double> points;  // with contiguous rows
  Index size = 0;
  const std::int64_t* starts = nullptr;
  const Index* ids = nullptr;
  const double* weights = nullptr;
  const double* totals = nullptr;

  Item operator[](Index k) const {
    const auto count = static_cast<std::size_t>(starts[k + 1] - starts[k]);
    return {{ids + starts[k], count}, {weights + starts[k], count}, totals[k]};
  }

  Size entries() const { return starts[size]; }
  double mean_size() const { return size > 0 ? static_cast<double>(entries()) / size : 0; }

  // A copy of the points of one item.
  costs::Cloud cloud(const Item& item) const {
    costs::Cloud cloud{item.size(), points.cols, {}};
    cloud.coordinates.reserve(item.ids.size() * points.cols);
    for (const Index id : item.ids) {
      const double* const point = points.row(id);
      cloud.coordinates.insert(cloud.coordinates.end(), point, point + points.cols);
    }
    return cloud;
  }
};

inline MatrixView<double> view_of(const costs::Cloud& cloud) {
  return {cloud.coordinates.data(), cloud.size, cloud.dims, cloud.dims};
}

inline VectorView<double> weights_of(const Item& item) {
  return {item.weights.data(), item.size()};
}

// The cost is `metric ^ p`, or a matrix that has been raised to that power. Under the cosine metric
// the points have unit length.
struct Ground {
  costs::Metric metric = costs::Metric::euclidean;
  double p = 1;

  // Whether items are scaled to total 1. If not, the lighter one moves into the heavier one, and
  // the cost is divided by its total (Rubner, Tomasi and Guibas 2000).
  bool normalise = true;

  // The relative error of one weight. The simplex drops mass that only rounding has left over where
  // it would have to travel far, and so must all that stands in for the simplex.
  double rounding = 0;

  CostMatrix matrix{};

  simd::PointMetric in_dims(Index dims) const {
    const bool is_cosine = metric == costs::Metric::cosine;
    return {dims, metric == costs::Metric::cityblock, is_cosine, is_cosine ? 2.0 : 1.0, p};
  }

  // Whether the cost obeys the triangle inequality.
  bool is_metric() const {
    return matrix.is_given() ? matrix.has_triangles : p == 1 && metric != costs::Metric::cosine;
  }

  // Whether the plan pairs off the points in their order, as it does for equal masses on a line.
  bool is_sorting(Index dims) const {
    return dims == 1 && normalise && metric != costs::Metric::cosine && !matrix.is_given();
  }

  // Under a matrix, the most that the rounding of the triangles and of so many weights can add to a
  // bound which takes differences of them.
  double cost_of_rounding(Index weights) const {
    return 8 * (rounding + kEpsilon * (weights + 16)) * matrix.highest;
  }

  double power(double distance) const {
    return p == 1 ? distance : p == 2 ? distance * distance : std::pow(distance, p);
  }
  double root(double cost) const {
    return p == 1 ? cost : p == 2 ? std::sqrt(cost) : std::pow(cost, 1 / p);
  }
};

}  // namespace kantor::pairwise
