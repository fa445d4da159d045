#include "costs/gram.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "costs/matrix_rows.hpp"

namespace kantor::costs {
namespace {

// Moves the points to about the origin, in units whose square is the unit of cost.
struct Frame {
  std::vector<double> centre;
  double scale;

  double operator()(const Cloud& cloud, Index k, Index dim) const {
    return (cloud[k][dim] - centre[dim]) * scale;
  }
};

// Lays points out in tiles of `width`, each tile coordinate by coordinate, padded with zeros.
template <class T>
struct Packed {
  void pack(const Cloud& cloud, const Frame& frame, std::span<const double> squared_lengths,
            Index width) {
    tiles = (cloud.size - 1) / width + 1;
    coordinates = make_buffer<T>(Size{tiles} * width * cloud.dims);
    norms.resize(Size{tiles} * width);
    std::ranges::copy(squared_lengths, norms.begin());
    T* out = coordinates.get();
    for (Index first = 0; first < cloud.size; first += width) {
      const Index count = std::min(width, cloud.size - first);
      for (Index dim = 0; dim < cloud.dims; ++dim, out += width) {
        for (Index k = 0; k < count; ++k) out[k] = static_cast<T>(frame(cloud, first + k, dim));
        std::fill(out + count, out + width, T{0});
      }
    }
  }

  Index tiles = 0;
  Buffer<T> coordinates;
  std::vector<T> norms;
};

// The squared lengths in each of the two clouds.
using Norms = std::array<std::vector<double>, 2>;

template <class Task>
void for_both_clouds(const Cloud& x, const Cloud& y, Team& team, Task task) {
  const double work = 4.0 * static_cast<double>(x.coordinates.size());
  team.run(2, team.workers_for(work), [&](Size side, int) { task(side, side == 0 ? x : y); });
}

// In this frame the squared distance is the cost, or its square.
Frame frame_of(const Cloud& x, const Cloud& y, const PointMetric& metric) {
  Frame frame{std::vector<double>(metric.dims),
              1 / (metric.squared ? std::sqrt(metric.unit) : metric.unit)};
  for (const Cloud* cloud : {&x, &y}) {
    const Index samples = std::min<Index>(cloud->size, 64);
    const double share = 0.5 / samples;
    for (Index k = 0; k < samples * (cloud->size / samples); k += cloud->size / samples) {
      for (Index dim = 0; dim < metric.dims; ++dim) frame.centre[dim] += share * (*cloud)[k][dim];
    }
  }
  return frame;
}

std::vector<double> squared_lengths(const Cloud& cloud, const Frame& frame) {
  std::vector<double> norms(cloud.size);
  std::vector<double> point(cloud.dims);
  for (Index k = 0; k < cloud.size; ++k) {
    for (Index dim = 0; dim < cloud.dims; ++dim) point[dim] = frame(cloud, k, dim);
    norms[k] = std::transform_reduce(point.begin(), point.end(), point.begin(), 0.0);
  }
  return norms;
}

Norms norms_of(const Cloud& x, const Cloud& y, const Frame& frame, Team& team) {
  Norms norms;
  for_both_clouds(x, y, team, [&](Size side, const Cloud& cloud) {
    norms[side] = squared_lengths(cloud, frame);
  });
  return norms;
}

template <class T>
std::unique_ptr<RowsSource> multiply(const Geometry& geometry, const Frame& frame,
                                     const Norms& norms, Team& team) {
  constexpr Index kHeight = simd::kTile;
  constexpr Index kWidth = simd::kGramBytes / sizeof(T);
  // A band's points and one tile of the others stay in the second-level cache together.
  constexpr Index kTilesPerBand = 8;
  const Size dims = geometry.x.dims;
  Packed<T> x;
  Packed<T> y;
  for_both_clouds(geometry.x, geometry.y, team, [&](Size side, const Cloud& cloud) {
    (side == 0 ? x : y).pack(cloud, frame, norms[side], side == 0 ? kHeight : kWidth);
  });
  const Size pitch = Size{y.tiles} * kWidth;
  Buffer<T> entries = make_buffer<T>(x.tiles * pitch * kHeight);

  const double work =
      static_cast<double>(geometry.x.size) * geometry.y.size * static_cast<double>(dims) / 8;
  team.run((x.tiles - 1) / kTilesPerBand + 1, team.workers_for(work), [&](Size band, int) {
    const Size last = std::min<Size>((band + 1) * kTilesPerBand, x.tiles);
    for (Size across = 0; across < y.tiles; ++across) {
      for (Size down = band * kTilesPerBand; down < last; ++down) {
        simd::kernels().panels<T>().gram_tile(
            x.coordinates.get() + down * kHeight * dims, x.norms.data() + down * kHeight,
            y.coordinates.get() + across * kWidth * dims, y.norms.data() + across * kWidth, dims,
            entries.get() + down * kHeight * pitch + across * kWidth, pitch);
      }
    }
  });
  const MatrixView<T> matrix{entries.get(), geometry.x.size, geometry.y.size, pitch, 1};
  return std::make_unique<MatrixSource<T>>(matrix, std::move(entries));
}

class GramBounds : public Rows {
 public:
  GramBounds(const PointRows& exact, const Frame& frame, const Norms& norms)
      : Rows(exact.rows(), exact.cols()), exact_(exact) {
    x_.pack(exact.x(), frame, norms[0], 1);
    y_.pack(exact.y(), frame, norms[1], kWidth);
  }

  double at(Index row, Index col) const override { return exact_.at(row, col); }
  bool is_stored() const override { return false; }
  double work_per_row() const override { return cols() * (1 + exact_.x().dims / 16.0); }

  void load(std::span<const Index> rows, Aligned<double>& buffer,
            const double** out) const override {
    const Size dims = exact_.x().dims;
    std::vector<float> points(dims * kTile);
    std::array<float, kTile> norms{};
    for (Size k = 0; k < std::ssize(rows); ++k) {
      norms[k] = x_.norms[rows[k]];
      for (Size dim = 0; dim < dims; ++dim)
        points[dim * kTile + k] = x_.coordinates[rows[k] * dims + dim];
    }

    const simd::Kernels& kernels = simd::kernels();
    const bool takes_root = exact_.metric().degree() == 1;
    const Size pitch = Size{y_.tiles | 1} * kWidth;
    buffer.resize(kTile * pitch);
    for (Size first = 0; first < cols(); first += kWidth) {
      alignas(64) std::array<float, Size{kTile} * kWidth> tile;
      kernels.f32.gram_tile(points.data(), norms.data(), y_.coordinates.get() + first * dims,
                            y_.norms.data() + first, dims, tile.data(), kWidth);
      if (takes_root) {
        for (float& value : tile) value = std::sqrt(value);
      }
      for (Size k = 0; k < kTile; ++k)
        kernels.widen(&tile[k * kWidth], kWidth, &buffer[k * pitch + first]);
    }
    for (Size k = 0; k < std::ssize(rows); ++k) out[k] = &buffer[k * pitch];
  }

 private:
  static constexpr Index kWidth = simd::kGramBytes / sizeof(float);

  const PointRows& exact_;
  Packed<float> x_;
  Packed<float> y_;
};

}  // namespace

std::unique_ptr<Rows> bounds_by_matrix_product(const PointRows& exact, Team& team) {
  const PointMetric& metric = exact.metric();
  if (metric.cityblock || (metric.degree() != 1 && metric.degree() != 2)) return nullptr;
  const Frame frame = frame_of(exact.x(), exact.y(), metric);
  Norms norms = norms_of(exact.x(), exact.y(), frame, team);

  // The worst case of rounding, and of underflow, comes off the squared lengths.
  const double error = (metric.dims + 16.0) * std::numeric_limits<float>::epsilon() / 2;
  for (std::vector<double>& side : norms) {
    if (!(std::ranges::max(side) < 1e35 && error < 0.01)) return nullptr;
    for (double& norm : side) norm -= error * norm + 1e-36;
  }
  return std::make_unique<GramBounds>(exact, frame, norms);
}

std::unique_ptr<RowsSource> costs_by_matrix_product(const Geometry& geometry, double allowed_error,
                                                    bool allows_single, Team& team) {
  const simd::PointMetric metric = geometry.in_units_of(1);
  if (metric.cityblock || metric.power != (metric.squared ? 1 : 2)) return nullptr;

  const Frame frame = frame_of(geometry.x, geometry.y, metric);
  const Norms norms = norms_of(geometry.x, geometry.y, frame, team);

  // The errors of a long sum mostly cancel, so a few roundings of its size cover it.
  const double size = std::ranges::max(norms[0]) + std::ranges::max(norms[1]);
  const auto suffices = [&](double precision) { return 2 * precision * size <= allowed_error; };
  if (allows_single && suffices(std::numeric_limits<float>::epsilon()) && size > 1e-25 &&
      size < 1e35) {
    return multiply<float>(geometry, frame, norms, team);
  }
  return suffices(kEpsilon) && size > 1e-280 ? multiply<double>(geometry, frame, norms, team)
                                             : nullptr;
}

}  // namespace kantor::costs
