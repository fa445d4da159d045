#include "pairwise/first_bounds.hpp"

#include <algorithm>
#include <array>

#include "pairwise/guess.hpp"

namespace kantor::pairwise {
namespace {

class Centroids {
 public:
  Centroids(const Collection& collection, double rounding)
      : means_{collection.size, collection.points.cols,
               Aligned<double>(Size{collection.size} * collection.points.cols)},
        errors_(collection.size) {
    std::vector<double> lengths(collection.points.rows);
    for (Index id = 0; id < collection.points.rows; ++id) {
      for (Index dim = 0; dim < means_.dims; ++dim)
        lengths[id] += std::abs(collection.points(id, dim));
    }
    for (Index index = 0; index < collection.size; ++index) {
      const Item item = collection[index];
      double* const mean = means_[index];
      for (Index k = 0; k < item.size(); ++k) {
        const double share = item.weights[k] / item.total;
        const double* const point = collection.points.row(item.ids[k]);
        for (Index dim = 0; dim < means_.dims; ++dim) mean[dim] += share * point[dim];
        errors_[index] += 4 * (kEpsilon * item.size() + rounding) * share * lengths[item.ids[k]];
      }
    }
  }

  const costs::Cloud& means() const { return means_; }

  // How far rounding may have moved a mean, which matters far from the origin.
  double error(Index index) const { return errors_[index]; }

 private:
  costs::Cloud means_;
  std::vector<double> errors_;
};

// The cost is convex, so moving an item costs at least as much as moving its mean.
class CentroidBounds : public FirstBounds {
 public:
  CentroidBounds(const Collection& queries, const Collection& collection, const Ground& ground)
      : collection_(collection),
        ground_(ground),
        of_queries_(queries, ground.rounding),
        of_items_(collection, ground.rounding),
        tiled_(of_items_.means()) {}

  std::vector<Ranked> of(Index query, Index first, Index stride) const override {
    const bool is_cosine = ground_.metric == costs::Metric::cosine;
    const simd::PointMetric metric{.dims = collection_.points.cols,
                                   .cityblock = ground_.metric == costs::Metric::cityblock,
                                   .power = 1};
    std::vector<double> lengths(Size{tiled_.tiles()} * simd::kTile);
    simd::kernels().point_row(metric, of_queries_.means()[query], tiled_[0], tiled_.tiles(),
                              lengths.data());
    std::vector<Ranked> bounds = reserved<Ranked>(collection_.size / stride + 1);
    for (Index item = first; item < collection_.size; item += stride) {
      const double length = lengths[item] - of_queries_.error(query) - of_items_.error(item);
      const double bound = length > 0 ? ground_.power(is_cosine ? length * length / 2 : length) : 0;
      bounds.emplace_back(bound < kInfinity ? bound : 0, item);
    }
    return bounds;
  }

 private:
  const Collection& collection_;
  Ground ground_;
  Centroids of_queries_;
  Centroids of_items_;
  costs::TiledCloud tiled_;
};

// Under the triangle inequality no move is shorter than the change in its distance from a landmark,
// so the mean distances from a few landmarks do what centroids do between points.
class Landmarks {
 public:
  Landmarks(const Collection& collection, const CostMatrix& matrix)
      : means_(collection.size), is_symmetric_(matrix.is_symmetric) {
    if (!matrix.has_triangles) return;
    const std::vector<Means> of_bins = spread_out(matrix);
    for (Index index = 0; index < collection.size; ++index) {
      const Item item = collection[index];
      for (Index k = 0; k < item.size(); ++k) {
        const Means& costs = of_bins[bin_of(collection.points.row(item.ids[k]))];
        const double share = item.weights[k] / item.total;
        for (int l = 0; l < kCount; ++l) means_[index][l] += share * costs[l];
      }
    }
  }

  double bound(Index from, const Landmarks& others, Index to) const {
    double gain = 0;
    double loss = 0;
    for (int l = 0; l < kCount; ++l) {
      gain = std::max(gain, others.means_[to][l] - means_[from][l]);
      loss = std::max(loss, means_[from][l] - others.means_[to][l]);
    }
    return is_symmetric_ ? std::max(gain, loss) : gain;
  }

 private:
  static constexpr int kCount = 8;
  using Means = std::array<double, kCount>;

  // The costs to each bin from the landmarks, of which each is the farthest from those before.
  static std::vector<Means> spread_out(const CostMatrix& cost) {
    std::vector<Means> of_bins(cost.bins());
    std::vector<double> nearest(cost.bins(), kInfinity);
    for (int l = 0; l < kCount; ++l) {
      const auto landmark = static_cast<Index>(std::ranges::max_element(nearest) - nearest.begin());
      for (Index bin = 0; bin < cost.bins(); ++bin) {
        of_bins[bin][l] = cost(landmark, bin);
        nearest[bin] = std::min(nearest[bin], of_bins[bin][l]);
      }
    }
    return of_bins;
  }

  std::vector<Means> means_;
  bool is_symmetric_;
};

// What one item has more of than the other must leave its bin, and what it has less of must arrive.
// Either costs at least the cheapest move out of that bin, or into it, under any matrix.
class MatrixBounds : public FirstBounds {
 public:
  MatrixBounds(const Collection& queries, const Collection& collection, const Ground& ground)
      : queries_(queries),
        collection_(collection),
        ground_(ground),
        leaving_(ground.matrix.bins(), ground.matrix.entries.rows > 0 ? ground.matrix.highest : 0),
        arriving_(leaving_),
        of_queries_(queries, ground.matrix),
        of_items_(collection, ground.matrix) {
    const MatrixView<double> cost = ground.matrix.entries;
    for (Index i = 0; i < cost.rows; ++i) {
      for (Index j = 0; j < cost.cols; ++j) {
        if (i == j) continue;
        leaving_[i] = std::min(leaving_[i], cost(i, j));
        arriving_[j] = std::min(arriving_[j], cost(i, j));
      }
    }
  }

  std::vector<Ranked> of(Index index, Index first, Index stride) const override {
    const Item query = queries_[index];
    std::vector<double> shares(leaving_.size());
    double all_leaving = 0;
    for (Index k = 0; k < query.size(); ++k) {
      const Index bin = bin_of(queries_.points.row(query.ids[k]));
      shares[bin] = query.weights[k] / query.total;
      all_leaving += shares[bin] * leaving_[bin];
    }
    std::vector<Ranked> bounds = reserved<Ranked>(collection_.size / stride + 1);
    for (Index other = first; other < collection_.size; other += stride) {
      const Item item = collection_[other];
      double leaves = all_leaving;
      double arrives = 0;
      for (Index k = 0; k < item.size(); ++k) {
        const Index bin = bin_of(collection_.points.row(item.ids[k]));
        const double share = item.weights[k] / item.total;
        const double common = std::min(share, shares[bin]);
        leaves -= common * leaving_[bin];
        arrives += (share - common) * arriving_[bin];
      }
      const double error = ground_.cost_of_rounding(query.size() + item.size());
      const double shift = of_queries_.bound(index, of_items_, other);
      bounds.emplace_back(trusted(std::max({leaves, arrives, shift}) - error), other);
    }
    return bounds;
  }

 private:
  const Collection& queries_;
  const Collection& collection_;
  Ground ground_;
  std::vector<double> leaving_;  // per bin, its cheapest move; on a tree, zero
  std::vector<double> arriving_;
  Landmarks of_queries_;
  Landmarks of_items_;
};

}  // namespace

std::unique_ptr<FirstBounds> first_bounds(const Collection& queries, const Collection& collection,
                                          const Ground& ground) {
  if (ground.matrix.is_given()) return std::make_unique<MatrixBounds>(queries, collection, ground);
  return std::make_unique<CentroidBounds>(queries, collection, ground);
}

}  // namespace kantor::pairwise
