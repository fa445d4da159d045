// The cost between two point clouds, row by row.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "costs/cloud.hpp"
#include "costs/rows.hpp"

namespace kantor::costs {

// The largest matrix that is stored rather than computed again on every pass.
inline constexpr Size kMostStoredBytes = Size{1} << 30;

// Computes rows as they are asked for, from differences of coordinates.
class PointRows : public Rows {
 public:
  PointRows(Cloud x, Cloud y, const simd::PointMetric& metric);

  const Cloud& x() const { return x_; }
  const Cloud& y() const { return y_; }
  const simd::PointMetric& metric() const { return metric_; }

  // Keeps the matrix, if it fits and its entries are slower to compute than to fetch.
  void store_if_worthwhile(Team& team);

  double at(Index row, Index col) const override;
  void load(std::span<const Index> rows, Aligned<double>& buffer,
            const double** out) const override;
  bool is_stored() const override { return stored_ != nullptr; }
  double work_per_row() const override { return cols() * (stored_ ? 1 : 1 + metric_.dims / 4.0); }

  // The whole matrix, in rows that are `pitch()` apart.
  Buffer<double> compute_all(Team& team) const;

  // Whole tiles, and an odd number of them to keep rows out of each other's cache sets.
  Size pitch() const { return Size{tiled_y_.tiles() | 1} * simd::kTile; }

 private:
  void compute(std::span<const Index> rows, Index first_tile, Index tiles, double* panel) const;

  Cloud x_;
  Cloud y_;
  TiledCloud tiled_y_;
  simd::PointMetric metric_;
  Buffer<double> stored_;
};

// Whether a matrix of this cost is worth its memory to a solver that reads it many times.
bool is_worth_storing(const simd::PointMetric& metric, Size entries);

std::unique_ptr<PointRows> select_points(const Geometry& geometry, double unit,
                                         std::span<const Index> rows, std::span<const Index> cols,
                                         bool transposed);

// The cost in the caller's units, for repeated reading. It borrows `geometry`. Entries may be off
// by `allowed_error`, which in high dimension admits a matrix product, perhaps in single precision.
std::unique_ptr<RowsSource> point_source(const Geometry& geometry, double allowed_error,
                                         bool allows_single, Team& team);

// Whether an entry is computed without a general power.
bool has_plain_power(const simd::PointMetric& metric);

}  // namespace kantor::costs
