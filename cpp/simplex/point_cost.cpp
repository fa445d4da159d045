#include "simplex/point_cost.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "costs/point_rows.hpp"
#include "simplex/clustering.hpp"
#include "simplex/row_cost.hpp"

namespace kantor::simplex {
namespace {

using costs::Cloud;
using costs::PointRows;

Groups group_points(const Cloud& cloud, std::span<const double> mass, Index group_size,
                    Watch& watch) {
  // Single precision serves once the points are centred and of moderate size.
  double spread = std::numeric_limits<double>::min();
  for (Index k = 0; k < cloud.size; ++k) {
    for (Index dim = 0; dim < cloud.dims; ++dim)
      spread = std::max(spread, std::abs(cloud[k][dim] - cloud[0][dim]));
  }
  std::vector<float> features(cloud.coordinates.size());
  for (Index k = 0; k < cloud.size; ++k) {
    for (Index dim = 0; dim < cloud.dims; ++dim) {
      features[Size{k} * cloud.dims + dim] =
          static_cast<float>((cloud[k][dim] - cloud[0][dim]) / spread * 1e12);
    }
  }
  return cluster(features, cloud.dims, mass, group_size, watch);
}

Cloud centroids(const Cloud& cloud, const Groups& groups) {
  Cloud result{groups.count(), cloud.dims, Aligned<double>(Size{groups.count()} * cloud.dims)};
  for (Index group = 0; group < groups.count(); ++group) {
    for (const Index k : groups[group]) {
      for (Index dim = 0; dim < cloud.dims; ++dim)
        result[group][dim] += groups.share[k] * cloud[k][dim];
    }
  }
  return result;
}

class PointCost : public RowCost {
 public:
  PointCost(std::unique_ptr<PointRows> points, const CostBounds& bounds)
      : RowCost(std::move(points), bounds) {}

  std::unique_ptr<Coarsening> coarsen(std::span<const double> a, std::span<const double> b,
                                      Team& team) const override {
    auto coarse = std::make_unique<Centroids>(*this);
    team.run(2, team.workers_for(kClusteringWork * cols()), [&](Size side, int) {
      if (side == 0) {
        coarse->rows = group_points(points().x(), a, kGroupSize, team.watch());
      } else {
        coarse->cols =
            group_points(points().y(), b, column_group_size(rows(), cols()), team.watch());
      }
    });
    auto between =
        std::make_unique<PointRows>(centroids(points().x(), coarse->rows),
                                    centroids(points().y(), coarse->cols), points().metric());
    between->store_if_worthwhile(team);
    coarse->cost = std::make_unique<PointCost>(std::move(between), bounds());
    return coarse;
  }

 private:
  struct Centroids : Coarsening {
    explicit Centroids(const PointCost& fine) : fine(fine) {}

    std::vector<double> prolong(std::span<const double> f, Team& team) const override {
      const PointRows& points = fine.points();
      const PointCost to_centroids(
          std::make_unique<PointRows>(points.y(), centroids(points.x(), rows), points.metric()),
          fine.bounds());
      std::vector<double> g = to_centroids.c_transform(f, team);
      replace_unusable(g);
      return g;
    }

    const PointCost& fine;
  };

  const PointRows& points() const { return static_cast<const PointRows&>(source()); }
};

}  // namespace

std::unique_ptr<Cost> PointSource::select(std::span<const Index> rows, std::span<const Index> cols,
                                          bool transposed, Team& team) const {
  // The margin covers the rounding of the kernels.
  const double diameter = geometry_.diameter(rows, cols);
  const double highest = std::pow(diameter / unit_ * (1 + 1e-9), geometry_.p);
  const CostBounds bounds{.lowest = 0,
                          .highest = std::min(highest, std::numeric_limits<double>::max()),
                          .has_forbidden = highest == kInfinity || diameter > geometry_.longest()};
  auto points = costs::select_points(geometry_, unit_, rows, cols, transposed);
  points->store_if_worthwhile(team);
  return std::make_unique<PointCost>(std::move(points), bounds);
}

}  // namespace kantor::simplex
