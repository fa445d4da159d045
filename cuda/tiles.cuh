// The sources of a cost, as 32 x 32 tiles in the registers of a warp.
//
// All of them spread a tile over the lanes as a tensor core leaves its product, so each use of a
// cost is written once. A source is made for a strip of rows, and then fills one tile after
// another. Entries past the edge of the cost are never NaN, and are otherwise arbitrary.
#pragma once

#include <cmath>
#include <type_traits>

#include "group.cuh"

namespace kantor::cuda {

// A lane holds this many rows and columns of a tile. The four lanes of a quad share their rows.
inline constexpr int kRows = 4;
inline constexpr int kCols = 8;

template <class Real>
using Tile = Real[kRows][kCols];

KANTOR_DEVICE Index row_in_tile(int r) { return lane() / 4 + 8 * r; }

// From a lane's first column to its others.
constexpr int col_offset(int c) { return c / 2 * 8 + c % 2; }
KANTOR_DEVICE Index col_in_tile(int c) { return lane() % 4 * 2 + col_offset(c); }

KANTOR_DEVICE Index at_most(Index index, Index last) { return index < last ? index : last; }

constexpr Index tiles_in(Index count) { return (count + kTile - 1) / kTile; }

// Calls `body(r, c)` on a lane's part of a tile.
template <class Body>
KANTOR_DEVICE void for_each_entry(Body body) {
  KANTOR_UNROLL
  for (int r = 0; r < kRows; ++r) {
    KANTOR_UNROLL
    for (int c = 0; c < kCols; ++c) body(r, c);
  }
}

KANTOR_DEVICE float exp2_of(float power) { return fast_exp2(power); }
// Out of line, since 32 copies at once would take more registers than there are.
KANTOR_OUTLINED inline double exp2_of(double power) { return std::exp2(power); }
KANTOR_DEVICE float raise(float base, float power) { return fast_exp2(power * fast_log2(base)); }
KANTOR_OUTLINED inline double raise(double base, double power) {
  return std::exp2(power * std::log2(base));
}
KANTOR_DEVICE float root_of(float value) { return fast_sqrt(value); }
KANTOR_DEVICE double root_of(double value) { return std::sqrt(value); }

template <class Real>
KANTOR_DEVICE void raise_tile(Tile<Real>& tile, Real power) {
  if (power == Real{0.5}) {
    for_each_entry([&](int r, int c) { tile[r][c] = root_of(tile[r][c]); });
  } else if (power != 1) {
    for_each_entry([&](int r, int c) { tile[r][c] = raise(tile[r][c], power); });
  }
}

// A matrix of any strides. Along either axis, the lanes of a load cover whole 32-byte sectors.
template <class Stored, class Work>
class MatrixTiles {
 public:
  using Real = Work;

  KANTOR_DEVICE MatrixTiles(const Cost& cost, Index first_row)
      : col_stride_(cost.col_stride), last_col_(cost.cols - 1) {
    KANTOR_UNROLL
    for (int r = 0; r < kRows; ++r) {
      rows_[r] = reinterpret_cast<const Stored*>(cost.matrix.data) +
                 at_most(first_row + row_in_tile(r), cost.rows - 1) * cost.row_stride;
    }
  }

  KANTOR_DEVICE void fill(Index first_col, Tile<Real>& tile) const {
    for_each_entry([&](int r, int c) {
      tile[r][c] =
          read_only(rows_[r] + at_most(first_col + col_in_tile(c), last_col_) * col_stride_);
    });
  }

 private:
  const Stored* rows_[kRows];
  Size col_stride_;
  Index last_col_;
};

// Squared distances in up to three dimensions, with the rows' points held in registers.
class LowDimensionTiles {
 public:
  using Real = float;

  KANTOR_DEVICE LowDimensionTiles(const Cost& cost, Index first_row) : y_(cost.y.narrow.data) {
    KANTOR_UNROLL
    for (int r = 0; r < kRows; ++r)
      read_only_four(cost.x.narrow.data + Size{4} * (first_row + row_in_tile(r)), x_[r]);
  }

  KANTOR_DEVICE void fill(Index first_col, Tile<float>& tile) const {
    const float* const points = y_ + Size{4} * (first_col + col_in_tile(0));
    float y[kCols][4];
    KANTOR_UNROLL
    for (int c = 0; c < kCols; ++c) read_only_four(points + 4 * col_offset(c), y[c]);
    for_each_entry([&](int r, int c) {
      const float offsets[] = {x_[r][0] - y[c][0], x_[r][1] - y[c][1], x_[r][2] - y[c][2]};
      tile[r][c] = std::fma(offsets[2], offsets[2],
                            std::fma(offsets[1], offsets[1], offsets[0] * offsets[0]));
    });
  }

 private:
  float x_[kRows][4];
  const float* y_;
};

// The points in one precision: where they are, and how far apart.
template <class Real>
KANTOR_DEVICE const Real* points_of(const Cloud& cloud) {
  if constexpr (std::is_same_v<Real, float>) {
    return cloud.narrow.data;
  } else {
    return cloud.wide.data;
  }
}

template <class Real>
KANTOR_DEVICE Index pitch_of(const Cost& cost) {
  return std::is_same_v<Real, float> ? cost.pitch : cost.dims;
}

// Any cost between points, from the differences of their coordinates.
template <class Work>
class PointTiles {
 public:
  using Real = Work;

  KANTOR_DEVICE PointTiles(const Cost& cost, Index first_row)
      : cost_(cost), first_row_(first_row) {}

  KANTOR_DEVICE void fill(Index first_col, Tile<Real>& tile) const {
    for_each_entry([&](int r, int c) { tile[r][c] = 0; });
    if (cost_.is_cityblock) {
      add_coordinates(first_col, tile,
                      [](Real sum, Real offset) { return sum + std::fabs(offset); });
    } else {
      add_coordinates(first_col, tile,
                      [](Real sum, Real offset) { return std::fma(offset, offset, sum); });
    }
    raise_tile(tile, static_cast<Real>(cost_.power));
  }

 private:
  template <class Add>
  KANTOR_DEVICE void add_coordinates(Index first_col, Tile<Real>& tile, Add add) const {
    const Size pitch = pitch_of<Real>(cost_);
    const Real* const x = points_of<Real>(cost_.x);
    const Real* const y = points_of<Real>(cost_.y);
    const Index last_row = cost_.rows - 1;
    const Index last_col = cost_.cols - 1;
    const Index dims = cost_.dims;
    KANTOR_NO_UNROLL
    for (Index dim = 0; dim < dims; ++dim) {
      for_each_entry([&](int r, int c) {
        const Real from =
            read_only(x + at_most(first_row_ + row_in_tile(r), last_row) * pitch + dim);
        const Real to = read_only(y + at_most(first_col + col_in_tile(c), last_col) * pitch + dim);
        tile[r][c] = add(tile[r][c], from - to);
      });
    }
  }

  const Cost& cost_;
  Index first_row_;
};

// Squared distances as |x|^2 + |y|^2 - 2 x.y, with the products on tensor cores.
//
// Those read 11 bits of each number, so each is split into a high and a low part and three products
// are summed. They also truncate as they add, so only short runs are summed there (Ootomo and
// Yokota 2022).
class TensorTiles {
 public:
  using Real = float;

  // Coordinates are taken this many at a time, and `Cost::pitch` is a multiple.
  static constexpr Index kDepth = 16;

  KANTOR_DEVICE TensorTiles(const Cost& cost, Index first_row)
      : pitch_(cost.pitch),
        x_(cost.x.narrow.data + offset(first_row)),
        y_(cost.y.narrow.data),
        y_norms_(cost.y.norms.data) {
    KANTOR_UNROLL
    for (int r = 0; r < kRows; ++r)
      x_norms_[r] = read_only(cost.x.norms.data + first_row + row_in_tile(r));
  }

  KANTOR_DEVICE void fill(Index first_col, Tile<float>& tile) const {
    for_each_entry([&](int r, int c) { tile[r][c] = 0; });
    const float* const y = y_ + offset(first_col);
    KANTOR_NO_UNROLL
    for (Index dim = 0; dim < pitch_; dim += kDepth) {
      const Split rows(x_ + dim, pitch_);
      const Split cols(y + dim, pitch_);
      KANTOR_UNROLL
      for (int r = 0; r < kRows; r += 2) {
        KANTOR_UNROLL
        for (int part = 0; part < 4; ++part) {
          float sums[4] = {};
          multiply(rows.low, r, cols.high[part], sums);
          multiply(rows.high, r, cols.low[part], sums);
          multiply(rows.high, r, cols.high[part], sums);
          KANTOR_UNROLL
          for (int k = 0; k < 4; ++k) tile[r + k / 2][2 * part + k % 2] += sums[k];
        }
      }
    }
    for_each_entry([&](int r, int c) {
      const float norms = x_norms_[r] + read_only(y_norms_ + first_col + col_in_tile(c));
      tile[r][c] = std::fmax(std::fma(-2.0F, tile[r][c], norms), 0.0F);
    });
  }

 private:
  // Four coordinates of each of four points, eight points apart. The order of the coordinates is
  // immaterial so long as both sides agree, so a lane takes neighbours, in one load.
  struct Split {
    KANTOR_DEVICE Split(const float* first, Size pitch) {
      KANTOR_UNROLL
      for (int point = 0; point < 4; ++point) {
        read_only_four(first + 8 * point * pitch, low[point]);
        KANTOR_UNROLL
        for (int k = 0; k < 4; ++k) {
          high[point][k] = round_to_tf32(low[point][k]);
          low[point][k] -= high[point][k];
        }
      }
    }

    float high[4][4];
    float low[4][4];
  };

  KANTOR_DEVICE static void multiply(const float (&rows)[4][4], int r, const float (&col)[4],
                                     float (&sums)[4]) {
    KANTOR_UNROLL
    for (int k = 0; k < 4; k += 2) {
      multiply_tf32({rows[r][k], rows[r + 1][k], rows[r][k + 1], rows[r + 1][k + 1]},
                    {col[k], col[k + 1]}, sums);
    }
  }

  KANTOR_DEVICE Size offset(Index first_point) const {
    return Size{first_point + lane() / 4} * pitch_ + lane() % 4 * 4;
  }

  Index pitch_;
  const float* x_;
  const float* y_;
  const float* y_norms_;
  float x_norms_[kRows];
};

template <class Tiles>
struct Source {
  using Type = Tiles;
};

// Calls `use(Source<Tiles>{})` with the fastest source of the given precision.
template <class Use>
constexpr void with_source(const Cost& cost, bool is_precise, Use use) {
  if (cost.kind == Cost::Kind::matrix64) {
    use(Source<MatrixTiles<double, double>>{});
  } else if (cost.kind == Cost::Kind::matrix32) {
    is_precise ? use(Source<MatrixTiles<float, double>>{})
               : use(Source<MatrixTiles<float, float>>{});
  } else if (is_precise) {
    use(Source<PointTiles<double>>{});
  } else if (cost.x.norms.data != nullptr) {
    use(Source<TensorTiles>{});
  } else if (cost.dims <= 3 && !cost.is_cityblock && cost.power == 1) {
    use(Source<LowDimensionTiles>{});
  } else {
    use(Source<PointTiles<float>>{});
  }
}

// One true cost, in double precision.
KANTOR_OUTLINED inline double entry_of(const Cost& cost, Index row, Index col) {
  if (cost.kind != Cost::Kind::points) {
    const Size offset = row * cost.row_stride + col * cost.col_stride;
    return cost.kind == Cost::Kind::matrix32
               ? reinterpret_cast<const float*>(cost.matrix.data)[offset]
               : reinterpret_cast<const double*>(cost.matrix.data)[offset];
  }
  double sum = 0;
  for (Size dim = 0; dim < cost.dims; ++dim) {
    const double offset = cost.x.wide.data[Size{row} * cost.dims + dim] -
                          cost.y.wide.data[Size{col} * cost.dims + dim];
    sum += cost.is_cityblock ? std::fabs(offset) : offset * offset;
  }
  return cost.scale * (cost.power == 1 ? sum : raise(sum, cost.power));
}

}  // namespace kantor::cuda
