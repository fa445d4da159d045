#include "simplex/point_cost.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "costs/gram.hpp"
#include "costs/grid.hpp"
#include "costs/point_rows.hpp"
#include "simplex/clustering.hpp"
#include "simplex/dense_cost.hpp"
#include "simplex/grid_search.hpp"
#include "simplex/point_tree.hpp"
#include "simplex/pruned_cost.hpp"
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

// The same for a cost that is read once.
std::unique_ptr<Cost> make_unstored_cost(std::unique_ptr<PointRows> points,
                                         const CostBounds& bounds, Watch& watch);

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
          make_unstored_cost(std::move(to_centroids), fine.bounds(), team.watch())
              ->c_transform(f, team);
      replace_unusable(g);
      return g;
    }

    const PointCost& fine;
  };
};

// Searched through a single-precision matrix product, tile by tile.
class ProductCost : public PointCost {
 public:
  ProductCost(std::unique_ptr<PointRows> points, std::unique_ptr<costs::Rows> lower,
              const CostBounds& bounds)
      : PointCost(std::move(points), bounds), lower_(std::move(lower)) {}

  void search(const Search& request, Team& team, std::vector<Arc>& found) const override {
    scan_bounded_rows(points(), *lower_, request, team, found);
  }

 private:
  std::unique_ptr<costs::Rows> lower_;
};

// Searched through trees, in time nearly proportional to the number of points.
class TreeCost : public Pruned<PointCost> {
 public:
  TreeCost(std::unique_ptr<PointRows> source, const CostBounds& bounds, Watch& watch)
      : Pruned(std::move(source), bounds),
        row_tree_(points().x(), points().metric(), watch),
        col_tree_(points().y(), points().metric(), watch) {}

  // Under a cost that is not strictly convex whole regions nearly tie, and no bound prunes them.
  Searching searching() const override {
    return points().metric().degree() == 1 ? Searching::every_pair : Searching::pruned;
  }

 private:
  void search_rows(const Search& request, bool transposed, Team& team,
                   std::vector<Arc>& found) const override {
    if (transposed) {
      row_tree_.search(points().y(), col_tree_.order(), request, team, found);
    } else {
      col_tree_.search(points().x(), row_tree_.order(), request, team, found);
    }
  }

  PointTree row_tree_;
  PointTree col_tree_;
};

// Searched along the axes of a grid. The coarser problems are between centroids, and are not grids.
class GridCost : public Pruned<PointCost> {
 public:
  GridCost(std::unique_ptr<PointRows> source, const CostBounds& bounds, costs::SeparableGrid grid,
           std::span<const Index> row_cells, std::span<const Index> col_cells)
      : Pruned(std::move(source), bounds),
        grid_(std::move(grid)),
        row_cells_(row_cells.begin(), row_cells.end()),
        col_cells_(col_cells.begin(), col_cells.end()) {}

 private:
  void search_rows(const Search& request, bool transposed, Team& team,
                   std::vector<Arc>& found) const override {
    const auto cost_of = [&](Index from, Index to) {
      return transposed ? points().at(to, from) : points().at(from, to);
    };
    search_grid(grid_, transposed ? col_cells_ : row_cells_, transposed ? row_cells_ : col_cells_,
                cost_of, request, team, found);
  }

  costs::SeparableGrid grid_;
  std::vector<Index> row_cells_;
  std::vector<Index> col_cells_;
};

// The transform visits empty cells too, and along a long axis a tree is faster.
bool suits_grid(const costs::SeparableGrid& grid, const PointRows& points) {
  const double work_per_row = grid.work() / points.rows();
  return work_per_row + 1000 < std::min<Index>(points.cols(), 8000);
}

// Under a measured size, computing every entry is faster. Pruning weakens with the dimension and
// where the cost is not strictly convex, and pays soonest where each entry needs a general power.
bool suits_tree(const PointRows& points) {
  const simd::PointMetric& metric = points.metric();
  if (metric.dims > PointTree::kMostDims || points.rows() < 256) return false;
  const Index least = metric.degree() == 1 ? 8000 : costs::has_plain_power(metric) ? 2000 : 500;
  return points.cols() >= least << metric.dims;
}

std::unique_ptr<Cost> make_unstored_cost(std::unique_ptr<PointRows> points,
                                         const CostBounds& bounds, Watch& watch) {
  if (suits_tree(*points)) return std::make_unique<TreeCost>(std::move(points), bounds, watch);
  return std::make_unique<PointCost>(std::move(points), bounds);
}

std::unique_ptr<Cost> make_cost(std::unique_ptr<PointRows> points, const CostBounds& bounds,
                                Team& team) {
  if (suits_tree(*points)) return make_unstored_cost(std::move(points), bounds, team.watch());
  points->store_if_worthwhile(team);
  // Averaging the stored entries then takes less time than the costs between centroids.
  if (points->is_stored() && points->metric().dims >= 128)
    return std::make_unique<DenseCost<double>>(std::move(points), bounds);
  if (!points->is_stored() && points->metric().dims > 8) {
    if (auto lower = costs::bounds_by_matrix_product(*points, team))
      return std::make_unique<ProductCost>(std::move(points), std::move(lower), bounds);
  }
  return std::make_unique<PointCost>(std::move(points), bounds);
}

}  // namespace

void sort_in_space(const Cloud& cloud, Side& side, Watch& watch) {
  constexpr Index kRun = 32;
  const Side unsorted = side;
  const Groups groups = group_points(cloud.select(side.nodes), side.weights, kRun, watch);
  for (Size k = 0; k < std::ssize(groups.members); ++k) {
    side.nodes[k] = unsorted.nodes[groups.members[k]];
    side.weights[k] = unsorted.weights[groups.members[k]];
  }
}

std::unique_ptr<Cost> PointSource::select(std::span<const Index> rows, std::span<const Index> cols,
                                          bool transposed, Team& team) const {
  // The margin covers the rounding of the kernels.
  const double diameter = geometry_.diameter(rows, cols);
  const double highest = std::pow(diameter / unit_ * (1 + 1e-9), geometry_.p);
  const CostBounds bounds{.lowest = 0,
                          .highest = std::min(highest, std::numeric_limits<double>::max()),
                          .has_forbidden = highest == kInfinity || diameter > geometry_.longest()};
  auto points = costs::select_points(geometry_, unit_, rows, cols, transposed);
  if (auto grid = costs::separate(geometry_); grid && unit_ == 1 && suits_grid(*grid, *points)) {
    if (transposed) std::swap(rows, cols);
    return std::make_unique<GridCost>(std::move(points), bounds, std::move(*grid), rows, cols);
  }
  return make_cost(std::move(points), bounds, team);
}

}  // namespace kantor::simplex
