#include "simplex/point_cost.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "costs/point_rows.hpp"
#include "simplex/clustering.hpp"
#include "simplex/point_tree.hpp"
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

// Chooses how the cost is to be searched.
std::unique_ptr<Cost> make_cost(std::unique_ptr<PointRows> points, const CostBounds& bounds,
                                Team& team);

// Searched by computing every entry.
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
    coarse->cost = make_cost(std::move(between), bounds(), team);
    return coarse;
  }

 protected:
  const PointRows& points() const { return static_cast<const PointRows&>(source()); }

 private:
  struct Centroids : Coarsening {
    explicit Centroids(const PointCost& fine) : fine(fine) {}

    std::vector<double> prolong(std::span<const double> f, Team& team) const override {
      const PointRows& points = fine.points();
      auto to_centroids =
          std::make_unique<PointRows>(points.y(), centroids(points.x(), rows), points.metric());
      std::vector<double> g =
          make_cost(std::move(to_centroids), fine.bounds(), team)->c_transform(f, team);
      replace_unusable(g);
      return g;
    }

    const PointCost& fine;
  };
};

// Searched through trees, in time nearly proportional to the number of points.
class TreeCost : public PointCost {
 public:
  TreeCost(std::unique_ptr<PointRows> source, const CostBounds& bounds, Watch& watch)
      : PointCost(std::move(source), bounds),
        row_tree_(points().x(), points().metric(), watch),
        col_tree_(points().y(), points().metric(), watch) {}

  void search(const Search& request, Team& team, std::vector<Arc>& found) const override {
    const Size first = std::ssize(found);
    col_tree_.search(points().x(), row_tree_.order(), request, team, found);
    if (!request.bound.empty()) return;

    std::vector<double> f = row_minima(std::span(found).subspan(first), request.g);
    replace_unusable(f);
    const Size second = std::ssize(found);
    row_tree_.search(points().y(), col_tree_.order(), {f, {}, request.per_col, 1, {}}, team, found);
    for (Arc& arc : std::span(found).subspan(second)) std::swap(arc.row, arc.col);
  }

  std::vector<double> c_transform(std::span<const double> g, Team& team) const override {
    std::vector<Arc> best;
    col_tree_.search(points().x(), row_tree_.order(), {g, {}, 1, 1, {}}, team, best);
    return row_minima(best, g);
  }

 private:
  std::vector<double> row_minima(std::span<const Arc> arcs, std::span<const double> g) const {
    std::vector<double> f(rows(), kInfinity);
    for (const Arc& arc : arcs) f[arc.row] = std::min(f[arc.row], arc.cost - g[arc.col]);
    return f;
  }

  PointTree row_tree_;
  PointTree col_tree_;
};

// Under a measured size, computing every entry is faster. Pruning weakens with the dimension and
// where the cost is not strictly convex, and pays soonest where each entry needs a general power.
bool suits_tree(const PointRows& points) {
  const simd::PointMetric& metric = points.metric();
  if (metric.dims > PointTree::kMostDims || points.rows() < 256) return false;
  const Index least = metric.degree() == 1 ? 8000 : costs::has_plain_power(metric) ? 2000 : 500;
  return points.cols() >= least << metric.dims;
}

std::unique_ptr<Cost> make_cost(std::unique_ptr<PointRows> points, const CostBounds& bounds,
                                Team& team) {
  if (suits_tree(*points))
    return std::make_unique<TreeCost>(std::move(points), bounds, team.watch());
  points->store_if_worthwhile(team);
  return std::make_unique<PointCost>(std::move(points), bounds);
}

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
  return make_cost(std::move(points), bounds, team);
}

}  // namespace kantor::simplex
