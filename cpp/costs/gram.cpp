#include "costs/gram.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/indices.hpp"
#include "costs/matrix_rows.hpp"
#include "costs/product.hpp"

namespace kantor::costs {
namespace {

// Points of more bytes than this take longer to multiply than their costs take to store and fetch.
constexpr Size kMostRecomputedBytes = 256;

template <class Task>
void for_both_clouds(const Cloud& x, Team& team, Task task) {
  const double work = 4.0 * static_cast<double>(x.coordinates.size());
  team.run(2, team.workers_for(work), [&](Size side, int) { task(side); });
}

// Two clouds in a frame where the squared distance is the cost, or its square.
struct Centred {
  Centred(const Cloud& x, const Cloud& y, const PointMetric& metric, Team& team)
      : clouds{&x, &y},
        frame(frame_of(x, y, 1 / (metric.squared ? std::sqrt(metric.unit) : metric.unit))),
        takes_root(metric.degree() == 1) {
    for_both_clouds(x, team, [&](Size side) {
      const Cloud& cloud = *clouds[side];
      std::vector<double> point(cloud.dims);
      for (Index k = 0; k < cloud.size; ++k) {
        for (Index dim = 0; dim < cloud.dims; ++dim) point[dim] = frame(cloud, k, dim);
        norms[side].push_back(
            std::transform_reduce(point.begin(), point.end(), point.begin(), 0.0));
      }
    });
  }

  double size() const { return std::ranges::max(norms[0]) + std::ranges::max(norms[1]); }

  // Of a square. Sums are taken in short runs, whose errors mostly cancel: a few roundings cover
  // them.
  template <class T>
  double error() const {
    return 2 * std::numeric_limits<T>::epsilon() * size();
  }

  std::array<const Cloud*, 2> clouds;
  Frame frame;
  bool takes_root;
  std::array<std::vector<double>, 2> norms;  // squared
};

bool is_gram(const PointMetric& metric) {
  return !metric.cityblock && (metric.degree() == 1 || metric.degree() == 2);
}

template <class T>
class GramRows : public Rows {
 public:
  // The rows are points of cloud number `side`, and the columns points of the other.
  GramRows(const Centred& centred, Size side, std::span<const Index> rows,
           std::span<const Index> cols, Team& team)
      : Rows(static_cast<Index>(rows.size()), static_cast<Index>(cols.size())),
        dims_(centred.clouds[0]->dims),
        takes_root_(centred.takes_root),
        x_(make_buffer<T>(std::ssize(rows) * dims_)) {
    const Cloud& x = *centred.clouds[side];
    const Cloud& y = *centred.clouds[1 - side];
    for_both_clouds(x, team, [&](Size task) {
      if (task == 0) {
        y_ = Tiles<T>(dims_, this->cols(),
                      [&](Index dim, Index j) { return centred.frame(y, cols[j], dim); });
        return;
      }
      for (Size i = 0; i < std::ssize(rows); ++i) {
        for (Index dim = 0; dim < dims_; ++dim)
          x_[i * dims_ + dim] = static_cast<T>(centred.frame(x, rows[i], dim));
      }
    });
    for (const Index row : rows) x_norms_.push_back(static_cast<T>(centred.norms[side][row]));
    for (const Index col : cols) y_norms_.push_back(static_cast<T>(centred.norms[1 - side][col]));
    y_norms_.resize(y_.pitch());
  }

  bool is_stored() const override { return false; }
  double work_per_row() const override { return cols() * (3 + dims_ * (sizeof(T) / 64.0)); }

  double at(Index row, Index col) const override {
    std::array<T, Size{kTile} * kAcross> tile{};
    const Size first = col - col % kAcross;
    kernels().gram_tile(points({&row, 1}), y_.from(first), &y_norms_[first], tile.data(), kAcross);
    return tile[col - first];
  }

  void load(std::span<const Index> rows, Aligned<double>& buffer,
            const double** out) const override {
    // An odd number of cache lines between rows keeps them out of each other's cache sets.
    const Size pitch = y_.pitch() | 8;
    buffer.resize(kTile * pitch);
    const simd::GramPoints<T> x = points(rows);
    const auto fill = kernels().gram_tile_wide;
    for (Size first = 0; first < cols(); first += kAcross)
      fill(x, y_.from(first), &y_norms_[first], &buffer[first], pitch);
    for (Size k = 0; k < std::ssize(rows); ++k) out[k] = &buffer[k * pitch];
  }

  Size pitch() const { return y_.pitch(); }

  // Writes whole panels from row `top` on. They and one tile stay in the cache together.
  // Tiles that end before column `left` are skipped.
  void write_band(Index top, Index count, Index left, T* out) const {
    std::vector<simd::GramPoints<T>> panels;
    std::vector<Index> band(count);
    std::iota(band.begin(), band.end(), top);
    for (Index k = 0; k < count; k += kTile)
      panels.push_back(points(std::span(band).subspan(k, std::min(kTile, count - k))));
    for (Size first = left - left % kAcross; first < cols(); first += kAcross) {
      for (Size k = 0; k < std::ssize(panels); ++k) {
        kernels().gram_tile(panels[k], y_.from(first), &y_norms_[first],
                            out + k * kTile * pitch() + first, pitch());
      }
    }
  }

 private:
  static constexpr Index kAcross = Tiles<T>::kAcross;

  static const simd::PanelKernels<T>& kernels() { return simd::kernels().panels<T>(); }

  // A whole panel, repeating the last row if there are too few.
  simd::GramPoints<T> points(std::span<const Index> rows) const {
    simd::GramPoints<T> x{{}, {}, dims_, takes_root_};
    for (Size k = 0; k < kTile; ++k) {
      const Size row = rows[std::min(k, std::ssize(rows) - 1)];
      x.points[k] = &x_[row * dims_];
      x.norms[k] = x_norms_[row];
    }
    return x;
  }

  Index dims_;
  bool takes_root_;
  Buffer<T> x_;
  Tiles<T> y_;
  std::vector<T> x_norms_;
  std::vector<T> y_norms_;
};

template <class T>
constexpr Precision kPrecision = std::is_same_v<T, float> ? Precision::single : Precision::twofold;

template <class T>
class ComputedGram : public RowsSource {
 public:
  ComputedGram(Centred centred, Watch& watch) : centred_(std::move(centred)), watch_(watch) {}

  std::unique_ptr<Rows> select(std::span<const Index> rows, std::span<const Index> cols,
                               bool transposed) const override {
    Team alone(1, watch_);
    if (transposed) return std::make_unique<GramRows<T>>(centred_, 1, cols, rows, alone);
    return std::make_unique<GramRows<T>>(centred_, 0, rows, cols, alone);
  }

  std::optional<Precision> product_precision() const override { return kPrecision<T>; }
  double absolute_error() const override { return centred_.error<T>(); }

 private:
  Centred centred_;
  Watch& watch_;
};

template <class T>
class StoredGram : public MatrixSource<T> {
 public:
  StoredGram(MatrixView<T> matrix, Buffer<T> storage, double error)
      : MatrixSource<T>(matrix, std::move(storage)), error_(error) {}

  std::optional<Precision> product_precision() const override { return kPrecision<T>; }
  double absolute_error() const override { return error_; }

 private:
  double error_;
};

double distance_between(const Centred& centred, Index row, Index col) {
  const Cloud& x = *centred.clouds[0];
  const auto squared_gap = [&](double from, double to) {
    const double gap = (to - from) * centred.frame.scale;
    return gap * gap;
  };
  return std::sqrt(std::transform_reduce(x[row], x[row + 1], (*centred.clouds[1])[col], 0.0,
                                         std::plus<>(), squared_gap));
}

// Fills the part of some rows that lies left of the first one's diagonal entry, from above.
template <class T>
void mirror(T* entries, Size pitch, Index top, Index bottom) {
  constexpr Index kBlock = 16;
  for (Index left = 0; left < top; left += kBlock) {
    for (Size i = top; i < bottom; ++i) {
      for (Size j = left; j < std::min(left + kBlock, top); ++j)
        entries[i * pitch + j] = entries[j * pitch + i];
    }
  }
}

// Roots under `near` are computed again, from differences. So are those that are short beside the
// points themselves: a gradient divides by the root, so it needs their relative error to be small.
template <class T>
std::unique_ptr<RowsSource> store(const Centred& centred, double near, Team& team) {
  const GramRows<T> cost(centred, 0, all_indices(centred.clouds[0]->size),
                         all_indices(centred.clouds[1]->size), team);
  const Size pitch = cost.pitch();
  Buffer<T> entries = make_buffer<T>((cost.rows() + kTile) * pitch);
  const RowBands bands(cost.rows(), cost.work_per_row(), team, kProductRows);
  const bool is_symmetric = centred.clouds[0]->coordinates == centred.clouds[1]->coordinates;
  constexpr double kShortSquare = std::is_same_v<T, float> ? 4e-3 : 2e-6;
  bands.run(team, [&](Size, Index first, Index last, int) {
    const Index left = is_symmetric ? first : 0;
    cost.write_band(first, last - first, left, entries.get() + first * pitch);
    for (Index i = first; i < last && centred.takes_root; ++i) {
      const double least = std::max(near, std::sqrt(kShortSquare * centred.norms[0][i]));
      for (Index j = left; j < cost.cols(); ++j) {
        T& entry = entries[i * pitch + j];
        if (entry < least) entry = static_cast<T>(distance_between(centred, i, j));
      }
    }
  });
  if (is_symmetric) {
    bands.run(team, [&](Size, Index first, Index last, int) {
      mirror(entries.get(), pitch, first, last);
    });
  }
  const MatrixView<T> matrix{entries.get(), cost.rows(), cost.cols(), pitch, 1};
  const double error = centred.takes_root ? 0 : centred.error<T>();
  return std::make_unique<StoredGram<T>>(matrix, std::move(entries), error);
}

// Null if `T` is not precise enough.
template <class T>
std::unique_ptr<RowsSource> source_in(const Centred& centred, double allowed_error, Team& team) {
  const double size = centred.size();
  const double error = centred.error<T>();
  const bool is_in_range =
      std::is_same_v<T, float> ? size > 1e-25 && size < 1e35 : size > 1e-280 && size < 1e300;
  if (!is_in_range) return nullptr;

  const auto& [x, y] = centred.clouds;
  const bool is_stored = x->dims * Size{sizeof(T)} > kMostRecomputedBytes &&
                         Size{x->size} * y->size <= kMostStoredBytes / Size{sizeof(T)};
  if (centred.takes_root) {
    // The error of a root is at most that of its square, over the root. Few may be too near.
    const double near = error / allowed_error;
    return is_stored && near * near < size / 16 ? store<T>(centred, near, team) : nullptr;
  }
  if (!(error <= allowed_error)) return nullptr;
  if (is_stored) return store<T>(centred, 0, team);
  return std::make_unique<ComputedGram<T>>(centred, team.watch());
}

class GramBounds : public GramRows<float> {
 public:
  GramBounds(const PointRows& exact, const Centred& centred, Team& team)
      : GramRows(centred, 0, all_indices(exact.rows()), all_indices(exact.cols()), team),
        exact_(exact) {}

  double at(Index row, Index col) const override { return exact_.at(row, col); }

 private:
  const PointRows& exact_;
};

}  // namespace

std::unique_ptr<Rows> bounds_by_matrix_product(const PointRows& exact, Team& team) {
  if (!is_gram(exact.metric())) return nullptr;
  Centred centred(exact.x(), exact.y(), exact.metric(), team);

  // The worst case of rounding, and of underflow, comes off the squared lengths.
  const double error = (exact.x().dims + 16.0) * std::numeric_limits<float>::epsilon() / 2;
  for (std::vector<double>& side : centred.norms) {
    if (!(std::ranges::max(side) < 1e35 && error < 0.01)) return nullptr;
    for (double& norm : side) norm -= error * norm + 1e-36;
  }
  return std::make_unique<GramBounds>(exact, centred, team);
}

std::unique_ptr<RowsSource> costs_by_matrix_product(const Geometry& geometry, double allowed_error,
                                                    bool allows_single, Team& team) {
  const simd::PointMetric metric = geometry.in_units_of(1);
  if (!is_gram(metric)) return nullptr;
  const Centred centred(geometry.x, geometry.y, metric, team);
  auto source = allows_single ? source_in<float>(centred, allowed_error, team) : nullptr;
  return source ? std::move(source) : source_in<double>(centred, allowed_error, team);
}

}  // namespace kantor::costs
