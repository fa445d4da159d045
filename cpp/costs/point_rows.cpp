#include "costs/point_rows.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "core/indices.hpp"
#include "costs/gram.hpp"
#include "costs/matrix_rows.hpp"
#include "costs/product.hpp"

namespace kantor::costs {
namespace {

using simd::kTile;

static_assert(kPanelRows == kTile);

constexpr Size kMostStoredEntries = kMostStoredBytes / sizeof(double);

bool is_cheap(const simd::PointMetric& metric) {
  return metric.dims <= 8 && has_plain_power(metric);
}

class ComputedSource : public RowsSource {
 public:
  explicit ComputedSource(const Geometry& geometry) : geometry_(geometry) {}

  std::unique_ptr<Rows> select(std::span<const Index> rows, std::span<const Index> cols,
                               bool transposed) const override {
    return select_points(geometry_, 1, rows, cols, transposed);
  }

 private:
  const Geometry& geometry_;
};

std::unique_ptr<RowsSource> stored_source(const PointRows& cost, Team& team) {
  Buffer<double> entries = cost.compute_all(team);
  const MatrixView<double> matrix{entries.get(), cost.rows(), cost.cols(), cost.pitch(), 1};
  return std::make_unique<MatrixSource<double>>(matrix, std::move(entries));
}

}  // namespace

PointRows::PointRows(Cloud x, Cloud y, const simd::PointMetric& metric)
    : Rows(x.size, y.size), x_(std::move(x)), y_(std::move(y)), tiled_y_(y_), metric_(metric) {}

void PointRows::store_if_worthwhile(Team& team) {
  // The simplex reads its cost only a few times, so it stores a quarter as much.
  if (!is_worth_storing(metric_, 4 * pitch() * rows())) return;
  stored_ = compute_all(team);
}

Buffer<double> PointRows::compute_all(Team& team) const {
  // Points in high dimension do not fit in the cache. A block of them does, and serves a whole
  // band.
  constexpr Index kBlockCoordinates = 1 << 15;
  const Index block = 1 + kBlockCoordinates / kTile / metric_.dims;
  const Index height = block < tiled_y_.tiles() && rows() >= 256 ? kProductRows : kTile;
  Buffer<double> all = make_buffer<double>((rows() + kTile) * pitch());
  RowBands(rows(), work_per_row(), team, height).run(team, [&](Size, Index top, Index bottom, int) {
    std::array<Index, kTile> panel{};
    for (Index tile = 0; tile < tiled_y_.tiles(); tile += block) {
      team.watch().poll();
      for (Index first = top; first < bottom; first += kTile) {
        std::iota(panel.begin(), panel.end(), first);
        compute(std::span(panel).first(std::min(kTile, bottom - first)), tile,
                std::min(block, tiled_y_.tiles() - tile), all.get() + first * pitch());
      }
    }
  });
  return all;
}

double PointRows::at(Index row, Index col) const {
  return stored_ ? stored_[row * pitch() + col]
                 : simd::kernels().point_cost(metric_, x_[row], tiled_y_[col]);
}

void PointRows::load(std::span<const Index> rows, Aligned<double>& buffer,
                     const double** out) const {
  if (!stored_) {
    buffer.resize(kTile * pitch());
    compute(rows, 0, tiled_y_.tiles(), buffer.data());
  }
  for (Size k = 0; k < std::ssize(rows); ++k) {
    out[k] = stored_ ? stored_.get() + rows[k] * pitch() : buffer.data() + k * pitch();
  }
}

// Writes some tiles of a whole panel, repeating the last row if there are too few.
void PointRows::compute(std::span<const Index> rows, Index first_tile, Index tiles,
                        double* panel) const {
  std::array<const double*, kTile> points{};
  std::array<double*, kTile> out{};
  for (Size k = 0; k < kTile; ++k) {
    points[k] = x_[rows[std::min(k, std::ssize(rows) - 1)]];
    out[k] = panel + k * pitch() + Size{first_tile} * kTile;
  }
  simd::kernels().point_costs(metric_, points.data(), tiled_y_[first_tile * kTile], tiles,
                              out.data());
}

bool has_plain_power(const simd::PointMetric& metric) {
  return metric.power == 1 || metric.power == 2;
}

bool is_worth_storing(const simd::PointMetric& metric, Size entries) {
  return !is_cheap(metric) && entries <= kMostStoredEntries;
}

std::unique_ptr<PointRows> select_points(const Geometry& geometry, double unit,
                                         std::span<const Index> rows, std::span<const Index> cols,
                                         bool transposed) {
  Cloud x = geometry.x.select(rows);
  Cloud y = geometry.y.select(cols);
  if (transposed) std::swap(x, y);
  return std::make_unique<PointRows>(std::move(x), std::move(y), geometry.in_units_of(unit));
}

std::unique_ptr<RowsSource> point_source(const Geometry& geometry, double allowed_error,
                                         bool allows_single, Team& team) {
  const simd::PointMetric metric = geometry.in_units_of(1);
  if (!is_cheap(metric)) {
    if (auto source = costs_by_matrix_product(geometry, allowed_error, allows_single, team))
      return source;
  }
  if (!is_worth_storing(metric, Size{geometry.x.size} * geometry.y.size))
    return std::make_unique<ComputedSource>(geometry);
  return stored_source(PointRows(geometry.x, geometry.y, metric), team);
}

}  // namespace kantor::costs
