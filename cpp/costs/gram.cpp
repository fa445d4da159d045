#include "costs/gram.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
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
  Packed(const Cloud& cloud, const Frame& frame, Index width)
      : tiles((cloud.size - 1) / width + 1),
        coordinates(Size{tiles} * width * cloud.dims),
        norms(Size{tiles} * width) {
    for (Index k = 0; k < cloud.size; ++k) {
      T* const first = coordinates.data() + Size{k / width} * width * cloud.dims + k % width;
      double norm = 0;
      for (Index dim = 0; dim < cloud.dims; ++dim) {
        const double value = first[Size{dim} * width] = static_cast<T>(frame(cloud, k, dim));
        norm += value * value;
      }
      norms[k] = static_cast<T>(norm);
    }
  }

  Index tiles;
  Aligned<T> coordinates;
  std::vector<T> norms;
};

double greatest_norm(const Cloud& cloud, const Frame& frame) {
  double greatest = 0;
  for (Index k = 0; k < cloud.size; ++k) {
    double norm = 0;
    for (Index dim = 0; dim < cloud.dims; ++dim)
      norm += frame(cloud, k, dim) * frame(cloud, k, dim);
    greatest = std::max(greatest, norm);
  }
  return greatest;
}

template <class T>
std::unique_ptr<RowsSource> multiply(const Geometry& geometry, const Frame& frame, Team& team) {
  constexpr Index kHeight = simd::kTile;
  constexpr Index kWidth = simd::kGramBytes / sizeof(T);
  // A band's points and one tile of the others stay in the second-level cache together.
  constexpr Index kTilesPerBand = 8;
  const Size dims = geometry.x.dims;
  const Packed<T> x(geometry.x, frame, kHeight);
  const Packed<T> y(geometry.y, frame, kWidth);
  const Size pitch = Size{y.tiles} * kWidth;
  Buffer<T> entries = make_buffer<T>(x.tiles * pitch * kHeight);

  const double work =
      static_cast<double>(geometry.x.size) * geometry.y.size * static_cast<double>(dims) / 8;
  team.run((x.tiles - 1) / kTilesPerBand + 1, team.workers_for(work), [&](Size band, int) {
    const Size last = std::min<Size>((band + 1) * kTilesPerBand, x.tiles);
    for (Size across = 0; across < y.tiles; ++across) {
      for (Size down = band * kTilesPerBand; down < last; ++down) {
        simd::kernels().panels<T>().gram_tile(
            x.coordinates.data() + down * kHeight * dims, x.norms.data() + down * kHeight,
            y.coordinates.data() + across * kWidth * dims, y.norms.data() + across * kWidth, dims,
            entries.get() + down * kHeight * pitch + across * kWidth, pitch);
      }
    }
  });
  const MatrixView<T> matrix{entries.get(), geometry.x.size, geometry.y.size, pitch, 1};
  return std::make_unique<MatrixSource<T>>(matrix, std::move(entries));
}

}  // namespace

std::unique_ptr<RowsSource> costs_by_matrix_product(const Geometry& geometry, double allowed_error,
                                                    bool allows_single, Team& team) {
  const simd::PointMetric metric = geometry.in_units_of(1);
  if (metric.cityblock || metric.power != (metric.squared ? 1 : 2)) return nullptr;

  Frame frame{std::vector<double>(metric.dims),
              1 / (metric.squared ? std::sqrt(metric.unit) : metric.unit)};
  for (const Cloud* cloud : {&geometry.x, &geometry.y}) {
    const double share = 0.5 / cloud->size;
    for (Index k = 0; k < cloud->size; ++k) {
      for (Index dim = 0; dim < metric.dims; ++dim) frame.centre[dim] += share * (*cloud)[k][dim];
    }
  }

  // The errors of a long sum mostly cancel, so a few roundings of its size cover it.
  const double size = greatest_norm(geometry.x, frame) + greatest_norm(geometry.y, frame);
  const auto suffices = [&](double precision) { return 2 * precision * size <= allowed_error; };
  if (allows_single && suffices(std::numeric_limits<float>::epsilon()) && size > 1e-25 &&
      size < 1e35) {
    return multiply<float>(geometry, frame, team);
  }
  return suffices(kEpsilon) && size > 1e-280 ? multiply<double>(geometry, frame, team) : nullptr;
}

}  // namespace kantor::costs
