// The vector kernels, as a table with one instance per instruction set.
#pragma once

#include <bit>
#include <cstdint>

#include "core/types.hpp"
#include "simd/labels.hpp"
#include "simd/small_problem.hpp"
#include "simd/trees.hpp"

namespace kantor::simd {

// `row_minima` deals a row out to this many lanes, whatever the width of a register.
inline constexpr int kLanes = 32;

inline constexpr int kBlendRows = 4;
inline constexpr int kTile = 8;
inline constexpr int kMostBuresDims = 24;
inline constexpr int kMostIteratedDims = 160;
inline constexpr int kMostMomentDims = 32;

// The layout of a small matrix in scratch memory. Its rows are an odd number of cache lines apart,
// so that a column spreads over the cache.
[[gnu::always_inline]] constexpr Size padded_stride(Size cols) { return ((cols + 7) / 8 | 1) * 8; }
[[gnu::always_inline]] constexpr Size padded_size(Size dims) {
  return (dims + 3) / 4 * 4 * padded_stride(dims);
}

// The cost between points is `(distance / unit) ^ power`.
struct PointMetric {
  Index dims = 0;
  bool cityblock = false;  // otherwise Euclidean
  bool squared = false;    // whether "distance" means the Euclidean one squared
  double unit = 1;
  double power = 2;

  // The cost grows as this power of the length.
  double degree() const { return squared ? 2 * power : power; }
};

// Weights without data are equal.
struct Atoms {
  MatrixView<double> points;
  VectorView<double> weights;
};

struct RowMinima {
  double least;
  double cutoff;  // at least `rank` entries, or all of them, are no greater
};

// A tagged double carries a row number in its last 30 bits, so that one `min` finds both the least
// value, to seven digits, and its row. Values are clipped at `kTaggedLimit`.
inline constexpr std::uint64_t kTagMask = (std::uint64_t{1} << 30U) - 1;
inline constexpr double kTaggedLimit = 1e308;

inline Index tag_of(double tagged) {
  return static_cast<Index>(std::bit_cast<std::uint64_t>(tagged) & kTagMask);
}

// Rows of a Gibbs kernel are padded with zeros to whole registers.
[[gnu::always_inline]] constexpr Size padded(Index count) { return (Size{count} + 15) / 16 * 16; }

// The width of a tile of the matrix product.
inline constexpr int kGramBytes = 192;

template <class Real>
struct GramPoints {
  const Real* points[kTile];
  Real norms[kTile];  // squared
  Size dims;
  bool takes_root;  // otherwise the distances are squared
};

struct Moments {
  double sum;
  double weighted;
};

// Convolutions work on this many lines at once, stored position after position and aligned.
inline constexpr int kLines = 16;

// Positions from `first` up to, and without, `last`.
struct Window {
  Index first;
  Index last;
};

// Seeks `factors = exp(logs)` whose image under a kernel, `blurred`, is `target`. Each array is
// aligned, and padded to `size` with a target of zero.
struct Deconvolution {
  const double* target;
  const double* blurred;
  double* factors;
  double* logs;
  double* velocity;
  Size size;
};

struct Progress {
  double error;      // the sum of `factors * |target - blurred|`
  double agreement;  // positive if the momentum points downhill
};

enum class Contraction : std::uint8_t { product, differences, signs };

// Kernels in either precision. A panel is up to `kTile` padded rows, one after another.
template <class Real>
struct PanelKernels {
  void (*exponentiate)(Real* values, Size count);

  // `out[j] = exp((least - (cost[j] - g[j])) * inverse)`, padded. Prefetches `upcoming`.
  void (*gibbs)(const double* cost, const double* g, Index count, double least, double inverse,
                Real* out, const double* upcoming);

  // `out = panel v`
  void (*dots)(const Real* panel, Index rows, Size pitch, const Real* v, double* out);

  // `sums += panel' factors`. Prefetches the panel at `upcoming`.
  void (*add_rows)(const Real* panel, Index rows, Size pitch, const double* factors, double* sums,
                   const Real* upcoming);

  // Distances to a tile of points that is `kGramBytes` across, by their products.
  void (*gram_tile)(const GramPoints<Real>& x, const Real* y, const Real* y_norms, Real* out,
                    Size pitch);
  void (*gram_tile_wide)(const GramPoints<Real>& x, const Real* y, const Real* y_norms, double* out,
                         Size pitch);

  // Adds the product of `kTile` rows and such a tile to `sums`.
  void (*add_product)(const Real* const* x, const Real* y, Size depth, double* sums, Size pitch);
};

struct Kernels {
  const char* name;

  // Widens `bounds` to cover `count` costs.
  void (*bound_f32)(const float* cost, Size count, CostBounds& bounds);
  void (*bound_f64)(const double* cost, Size count, CostBounds& bounds);

  void (*widen)(const float* from, Index count, double* to);

  // The position of the first `value` in `items`, which holds one and is followed by at least
  // `kLanes` readable elements.
  Index (*find)(const Index* items, Index value);

  // Of `cost[j] - g[j]`. The cutoff is computed only if the least is under `bound`.
  RowMinima (*row_minima)(const double* cost, const double* g, Index count, int rank, double bound);

  // Writes each j with `cost[j] - g[j] <= cutoff` to `found` and returns their number. Also lowers
  // `columns[j]` to `cost[j] - g[j] - f` tagged with `row`, and meanwhile prefetches the row at
  // `upcoming`.
  Index (*row_select)(const double* cost, const double* g, Index count, double cutoff, Index* found,
                      double f, Index row, double* columns, const double* upcoming);

  // `least[j] = min(least[j], cost[j] - f)`
  void (*lower_to)(const double* cost, double f, Index count, double* least);

  // Per column, the weighted mean of those of `kBlendRows` entries that are at most `ceiling`;
  // NaN if none is.
  void (*blend)(const double* const* rows, const double* weights, double ceiling, Index count,
                double* mean);

  // Half a Sinkhorn sweep and the sums for the other half: `u = a / (kernel v)`, then
  // `col_sums += kernel' u`. The pitch is a multiple of 16.
  void (*scale_rows)(const float* kernel, Index rows, Index pitch, const float* a, const float* v,
                     float* u, float* col_sums);

  // Replaces each entry by the square of `entry * v[j] * w[j]` over the greatest in its row, and
  // counts those above `threshold`.
  Size (*sharpen)(float* kernel, Index rows, Index pitch, const float* v, const float* w,
                  float threshold);

  // One heavy-ball step of `log_v` toward `log(target / sums)`, within `limit` of zero. Then
  // `v = exp(log_v)`.
  void (*rescale)(const float* target, const float* sums, float momentum, float limit, Size count,
                  float* velocity, float* log_v, float* v);

  // The costs from `kTile` points to `tiles` tiles of points. A tile holds the first coordinate of
  // its `kTile` points, then the second, and so on.
  void (*point_costs)(const PointMetric& metric, const double* const* x, const double* y,
                      Index tiles, double* const* out);

  // The same from one point.
  void (*point_row)(const PointMetric& metric, const double* x, const double* y, Index tiles,
                    double* out);

  // One such cost, equal to the bit; `y` points into its tile.
  double (*point_cost)(const PointMetric& metric, const double* x, const double* y);

  void (*logarithm)(double* values, Size count);

  // Writes each j with `cost[j] - g[j] <= cutoff` to `found` and returns their number.
  Index (*select_below)(const double* cost, const double* g, Index count, double cutoff,
                        Index* found);

  // The sums of a padded `row` and of `row * (cost - offset)`.
  Moments (*moments)(const double* row, const double* cost, const double* offset, Index count);

  // The sum of `row * v * cost`, where `row` is not zero.
  double (*weigh_costs)(const float* row, const double* v, const double* cost, Index count);

  // Multiplies a padded `row` by `(constant + slope * (t - cost)) * cost ^ power`.
  void (*modulate)(double* row, const double* cost, const double* t, Index count, double constant,
                   double slope, double power);

  // `out[r, dim]` is the sum over j of `panel[r, j]` times `columns[dim, j]`, or times
  // `x[r, dim] - columns[dim, j]`, or times the sign of that.
  void (*contract)(Contraction kind, const double* panel, Index rows, Size pitch, const double* x,
                   const double* columns, Size dims, double* out);

  // Sets each line's `top` to its greatest `logs[y] - costs[y]`, and returns the positions outside
  // which every line's terms are negligible beside that. Lines of `kLogOfNothing` ask for none.
  Window (*find_window)(const double* logs, const double* costs, Window inputs, double* top);

  // `weights[y] = exp(logs[y] - costs[y] - top)`
  void (*weigh_lines)(const double* logs, const double* costs, Window inputs, const double* top,
                      double* weights);

  // `sums[r]` is the sum over the window of `factors[r * pitch + y] * weights[y]`.
  void (*sum_lines)(const double* factors, Size pitch, Index rows, const double* weights,
                    Window inputs, double* sums);

  // One multiplicative step, with Nesterov's momentum.
  Progress (*deconvolve)(const Deconvolution& state, double momentum);

  // The Bures distances of `count` pairs of covariances, from their square, row-major factors.
  void (*bures)(const double* const* f, const double* const* g, Index count, Index dims,
                double* out);
  // For one pair of pivoted factors, that distance and, unless null, the Q of least `|F - G Q|`.
  // NaN if they are near to singular or to each other. `scratch` is five padded matrices, zero
  // before the first call.
  double (*align_factors)(const double* f, const double* g, Index dims, double* scratch,
                          double* rotation);
  // The symmetric part of `P F^-1`, or false if F is singular. `scratch` is two padded matrices.
  bool (*divide_by_factor)(const double* p, const double* f, Index dims, double* scratch,
                           double* out);
  double (*dot)(const double* x, const double* y, Size count);

  // Add to `sums` the row-major points less a centre, or the outer products of those.
  void (*add_offsets)(const double* points, Index count, Index dims, const double* centre,
                      double* sums);
  void (*add_scatter)(const double* points, Index count, Index dims, const double* centre,
                      double* sums);
  // Writes `end + (points - start) matrix`, and tells whether that is finite.
  bool (*move_points)(const double* points, Index count, Index dims, const double* start,
                      const double* matrix, const double* end, double* out);

  // The least cost between the weights scaled to total 1, at the Euclidean distance to the power p;
  // `rounding` is their relative precision. NaN if it is not proved, as for bad or large input.
  double (*cost_between_few)(const Atoms& first, const Atoms& second, double p, double rounding);

  // The least cost; infinite if that is above the limit, and NaN if it is not proved.
  double (*solve_small)(const SmallProblem& problem);

  PanelKernels<float> f32;
  PanelKernels<double> f64;
  LabelKernels<float> labels_f32;
  LabelKernels<double> labels_f64;
  TreeKernels trees;

  template <class Real>
  const PanelKernels<Real>& panels() const {
    if constexpr (sizeof(Real) == sizeof(float)) {
      return f32;
    } else {
      return f64;
    }
  }
};

// The best table that this processor runs, or the one named by KANTOR_SIMD.
// Throws `std::invalid_argument` if that name is unknown or beyond the processor.
const Kernels& kernels();

}  // namespace kantor::simd
