#include "simplex/point_cost.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "core/buffer.hpp"
#include "simplex/clustering.hpp"
#include "simplex/row_cost.hpp"

namespace kantor::simplex {
namespace {

using simd::Cloud;
using simd::kTile;
using simd::PointMetric;

static_assert(RowCost::kPanelRows == kTile);

// The largest matrix that is stored rather than computed again on every pass: 1 GiB.
constexpr Size kMostStoredEntries = Size{1} << 27;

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
  Cloud result{groups.count(), cloud.dims, std::vector<double>(Size{groups.count()} * cloud.dims)};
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
  PointCost(Cloud x, Cloud y, const PointMetric& metric, const CostBounds& bounds)
      : RowCost(x.size, y.size, bounds),
        x_(std::move(x)),
        y_(std::move(y)),
        tiled_y_(y_),
        metric_(metric) {}

  // Keeps the matrix, if it fits and its entries are slower to compute than to fetch.
  void store_if_worthwhile(Team& team) {
    const bool is_cheap = metric_.dims <= 8 && (metric_.power == 1 || metric_.power == 2);
    if (is_cheap || rows() * pitch() > kMostStoredEntries) return;
    Buffer<double> stored = make_buffer<double>((rows() + kTile) * pitch());
    RowBands(rows(), work_per_row(), team).run(team, [&](Size, Index first, Index last, int) {
      std::array<Index, kTile> panel{};
      for (; first < last; first += kTile) {
        std::iota(panel.begin(), panel.end(), first);
        compute(std::span(panel).first(std::min(kTile, last - first)),
                stored.get() + first * pitch());
      }
    });
    stored_ = std::move(stored);
  }

  double at(Index row, Index col) const override {
    return stored_ ? stored_[row * pitch() + col]
                   : simd::kernels().point_cost(metric_, x_[row], tiled_y_[col]);
  }

  double work_per_row() const override { return cols() * (stored_ ? 1 : 1 + metric_.dims / 4.0); }

  void load(std::span<const Index> rows, std::vector<double>& buffer,
            const double** out) const override {
    if (!stored_) {
      buffer.resize(kTile * pitch());
      compute(rows, buffer.data());
    }
    for (Size k = 0; k < std::ssize(rows); ++k) {
      out[k] = stored_ ? stored_.get() + rows[k] * pitch() : buffer.data() + k * pitch();
    }
  }

  std::unique_ptr<Coarsening> coarsen(std::span<const double> a, std::span<const double> b,
                                      Team& team) const override {
    auto coarse = std::make_unique<Centroids>(*this);
    team.run(2, team.workers_for(kClusteringWork * cols()), [&](Size side, int) {
      if (side == 0) {
        coarse->rows = group_points(x_, a, kGroupSize, team.watch());
      } else {
        coarse->cols = group_points(y_, b, column_group_size(rows(), cols()), team.watch());
      }
    });
    auto cost = std::make_unique<PointCost>(centroids(x_, coarse->rows),
                                            centroids(y_, coarse->cols), metric_, bounds());
    cost->store_if_worthwhile(team);
    coarse->cost = std::move(cost);
    return coarse;
  }

 private:
  struct Centroids : Coarsening {
    explicit Centroids(const PointCost& fine) : fine(fine) {}

    std::vector<double> prolong(std::span<const double> f, Team& team) const override {
      const PointCost to_centroids(fine.y_, centroids(fine.x_, rows), fine.metric_, fine.bounds());
      std::vector<double> g = to_centroids.c_transform(f, team);
      replace_unusable(g);
      return g;
    }

    const PointCost& fine;
  };

  // Whole tiles, and an odd number of them to keep rows out of each other's cache sets.
  Size pitch() const { return Size{tiled_y_.tiles() | 1} * kTile; }

  // Writes a whole panel, repeating the last row if there are too few.
  void compute(std::span<const Index> rows, double* panel) const {
    std::array<const double*, kTile> points{};
    std::array<double*, kTile> out{};
    for (Size k = 0; k < kTile; ++k) {
      points[k] = x_[rows[std::min(k, std::ssize(rows) - 1)]];
      out[k] = panel + k * pitch();
    }
    simd::kernels().point_costs(metric_, points.data(), tiled_y_[0], tiled_y_.tiles(), out.data());
  }

  Cloud x_;
  Cloud y_;
  simd::TiledCloud tiled_y_;
  PointMetric metric_;
  Buffer<double> stored_;
};

}  // namespace

std::unique_ptr<Cost> PointSource::select(std::span<const Index> rows, std::span<const Index> cols,
                                          bool transposed, Team& team) const {
  // The margin covers the rounding of the kernels.
  const double highest = std::pow(geometry_.diameter(rows, cols) / unit_ * (1 + 1e-9), geometry_.p);
  const CostBounds bounds{.lowest = 0,
                          .highest = std::min(highest, std::numeric_limits<double>::max()),
                          .has_forbidden = highest == kInfinity};
  Cloud x = geometry_.x.select(rows);
  Cloud y = geometry_.y.select(cols);
  if (transposed) std::swap(x, y);
  auto cost =
      std::make_unique<PointCost>(std::move(x), std::move(y), geometry_.in_units_of(unit_), bounds);
  cost->store_if_worthwhile(team);
  return cost;
}

}  // namespace kantor::simplex
