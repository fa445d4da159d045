#include "costs/point_rows.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "core/indices.hpp"
#include "costs/gram.hpp"
#include "costs/matrix_rows.hpp"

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

std::unique_ptr<RowsSource> stored_source(const Rows& cost, Team& team) {
  const Size width = cost.cols();
  Buffer<double> entries = make_buffer<double>(cost.rows() * width);
  const RowBands bands(cost.rows(), cost.work_per_row(), team);
  std::vector<RowReader> readers(bands.workers(), RowReader(cost));
  bands.run(team, [&](Size, Index first, Index last, int worker) {
    readers[worker].for_each(first, last, [&](Index row, const double* costs, const double*) {
      std::copy_n(costs, width, entries.get() + row * width);
    });
  });
  const MatrixView<double> matrix{entries.get(), cost.rows(), cost.cols(), width, 1};
  return std::make_unique<MatrixSource<double>>(matrix, std::move(entries));
}

}  // namespace

PointRows::PointRows(Cloud x, Cloud y, const simd::PointMetric& metric)
    : Rows(x.size, y.size), x_(std::move(x)), y_(std::move(y)), tiled_y_(y_), metric_(metric) {}

void PointRows::store_if_worthwhile(Team& team) {
  // The simplex reads its cost only a few times, so it stores a quarter as much.
  if (!is_worth_storing(metric_, 4 * pitch() * rows())) return;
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

double PointRows::at(Index row, Index col) const {
  return stored_ ? stored_[row * pitch() + col]
                 : simd::kernels().point_cost(metric_, x_[row], tiled_y_[col]);
}

void PointRows::load(std::span<const Index> rows, Aligned<double>& buffer,
                     const double** out) const {
  if (!stored_) {
    buffer.resize(kTile * pitch());
    compute(rows, buffer.data());
  }
  for (Size k = 0; k < std::ssize(rows); ++k) {
    out[k] = stored_ ? stored_.get() + rows[k] * pitch() : buffer.data() + k * pitch();
  }
}

// Writes a whole panel, repeating the last row if there are too few.
void PointRows::compute(std::span<const Index> rows, double* panel) const {
  std::array<const double*, kTile> points{};
  std::array<double*, kTile> out{};
  for (Size k = 0; k < kTile; ++k) {
    points[k] = x_[rows[std::min(k, std::ssize(rows) - 1)]];
    out[k] = panel + k * pitch();
  }
  simd::kernels().point_costs(metric_, points.data(), tiled_y_[0], tiled_y_.tiles(), out.data());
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
