#include "sinkhorn/plan.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <limits>
#include <vector>

#include "core/buffer.hpp"
#include "core/indices.hpp"
#include "costs/product.hpp"
#include "sinkhorn/gibbs.hpp"

namespace kantor::sinkhorn {
namespace {

using costs::kPanelRows;
using costs::Rows;

// A narrower matrix would leave most of a tile empty.
constexpr Index kLeastProductWidth = 16;

Aligned<double> scaled(VectorView<double> values, double factor) {
  Aligned<double> result(values.size);
  for (Index k = 0; k < values.size; ++k) result[k] = factor * values[k];
  return result;
}

// Calls `visit(first_row, count, panel)` on each panel of `height` rows of `W * C ^ power`, padded
// with zeros.
template <class Visit>
Status for_each_panel(const Rows& cost, const Weighting& weighting, double power, double extra_work,
                      Index height, Team& team, Visit visit) {
  const simd::Kernels& kernels = simd::kernels();
  const double epsilon = weighting.epsilon;
  const Aligned<double> g = scaled(weighting.h, epsilon);
  const Aligned<double> t =
      weighting.beta != 0 ? scaled(weighting.t, epsilon) : Aligned<double>(g.size());
  const Size pitch = simd::padded(cost.cols());

  const costs::RowBands bands(cost.rows(), 3 * cost.work_per_row() + extra_work, team, height);
  std::vector<costs::RowReader> readers(bands.workers(), costs::RowReader(cost));
  std::vector panels(bands.workers(), Aligned<double>(std::min(height, cost.rows()) * pitch));
  double largest_h = 0;
  for (const double potential : g) {
    if (std::isfinite(potential)) largest_h = std::max(largest_h, std::abs(potential) / epsilon);
  }
  double negligible = 0;
  for (Index i = 0; i < weighting.row_sums.size; ++i) negligible += 1e-15 * weighting.row_sums[i];
  std::atomic<bool> has_changed = false;
  const auto fill = [&](Index i, const double* costs, const double* upcoming, double* row) {
    if (weighting.k[i] == -kInfinity) {
      std::fill_n(row, pitch, 0.0);
      return;
    }
    gibbs_row(costs, g, epsilon * weighting.k[i], epsilon, row, upcoming);
    if (weighting.row_sums.data != nullptr) {
      const double sum = kernels.moments(row, costs, t.data(), cost.cols()).sum;
      const double tolerance =
          weighting.sum_error + 64 * kEpsilon * (std::abs(weighting.k[i]) + largest_h);
      if (!(std::abs(sum - weighting.row_sums[i]) <= tolerance * sum + negligible))
        has_changed = true;
    }
    if (weighting.alpha != 1 || weighting.beta != 0 || power != 0) {
      const double constant =
          weighting.alpha + (weighting.beta != 0 ? weighting.beta * weighting.s[i] : 0);
      kernels.modulate(row, costs, t.data(), cost.cols(), constant, weighting.beta / epsilon,
                       power);
    }
  };
  bands.run(team, [&](Size, Index first, Index last, int worker) {
    double* const panel = panels[worker].data();
    for (; first < last; first += height) {
      const Index count = std::min(height, last - first);
      readers[worker].for_each(first, first + count,
                               [&](Index i, const double* costs, const double* upcoming) {
                                 fill(i, costs, upcoming, panel + (i - first) * pitch);
                               });
      visit(first, count, panel);
    }
  });
  return has_changed ? Status::cost_changed : Status::ok;
}

// The columns of a matrix as padded rows.
Aligned<double> transpose(MatrixView<double> matrix) {
  const Size pitch = simd::padded(matrix.rows);
  Aligned<double> result(pitch * matrix.cols);
  for (Index i = 0; i < matrix.rows; ++i) {
    for (Index j = 0; j < matrix.cols; ++j) result[j * pitch + i] = matrix(i, j);
  }
  return result;
}

// Calls `visit(first_row, panel)` on panels of W that are worth multiplying by `width` columns.
template <class Visit>
Status for_each_tall_panel(const Rows& cost, const Weighting& weighting, Index width, Team& team,
                           Visit visit) {
  const double work = static_cast<double>(cost.cols()) * width / 16;
  return for_each_panel(
      cost, weighting, 0, work, costs::kProductRows, team,
      [&](Index first, Index count, const double* panel) {
        visit(first, MatrixView<double>{panel, count, cost.cols(), simd::padded(cost.cols()), 1});
      });
}

// Sums `W[i, j] * (x[i] - y[j])` as `(W 1) x - W y`, with both clouds centred.
template <class T>
void sum_offsets_by_product(const Rows& cost, const Weighting& weighting, const costs::Cloud& x,
                            const costs::Cloud& y, double* out, Team& team) {
  const Index dims = x.dims;
  const costs::Frame frame = costs::frame_of(x, y, 1);
  const costs::Tiles<T> points(
      y.size, dims + 1, [&](Index j, Index dim) { return dim < dims ? frame(y, j, dim) : 1; });
  for_each_tall_panel(cost, weighting, dims, team, [&](Index first, MatrixView<double> panel) {
    std::vector<double> sums(Size{panel.rows} * points.width());
    multiply(panel, points, sums.data());
    for (Index i = first; i < first + panel.rows; ++i) {
      const double* const row = &sums[Size{i - first} * points.width()];
      for (Index dim = 0; dim < dims; ++dim)
        out[Size{i} * dims + dim] = row[dims] * frame(x, i, dim) - row[dim];
    }
  });
}

// Sums `W[i, j] * C[i, j] ^ power` times `x[i] - y[j]`, or times its signs.
void sum_offsets(const Rows& cost, const Weighting& weighting, double power, simd::Contraction kind,
                 const costs::Cloud& x, const costs::Cloud& y, double* out, Team& team) {
  const Index dims = x.dims;
  const Aligned<double> columns = transpose({y[0], y.size, dims, dims, 1});
  const double work = static_cast<double>(cost.cols()) * dims / 4;
  for_each_panel(cost, weighting, power, work, kPanelRows, team,
                 [&](Index first, Index count, const double* panel) {
                   simd::kernels().contract(kind, panel, count, simd::padded(cost.cols()), x[first],
                                            columns.data(), dims, out + Size{first} * dims);
                 });
}

}  // namespace

template <class T>
Status add_plan(const Rows& cost, const Weighting& weighting, T* out, Team& team) {
  const Size width = cost.cols();
  const Size pitch = simd::padded(cost.cols());
  return for_each_panel(cost, weighting, 0, 0, kPanelRows, team,
                        [&](Index first, Index count, const double* panel) {
                          for (Size k = 0; k < count; ++k) {
                            for (Size j = 0; j < width; ++j)
                              out[(first + k) * width + j] += static_cast<T>(panel[k * pitch + j]);
                          }
                        });
}

Status apply_plan(const Rows& cost, const Weighting& weighting, MatrixView<double> v, double* out,
                  Team& team) {
  if (v.cols >= kLeastProductWidth) {
    const costs::Tiles<double> tiles(v.rows, v.cols, v);
    return for_each_tall_panel(cost, weighting, v.cols, team,
                               [&](Index first, MatrixView<double> panel) {
                                 multiply(panel, tiles, out + Size{first} * v.cols);
                               });
  }
  const Aligned<double> columns = transpose(v);
  const double work = static_cast<double>(cost.cols()) * v.cols / 4;
  return for_each_panel(cost, weighting, 0, work, kPanelRows, team,
                        [&](Index first, Index count, const double* panel) {
                          simd::kernels().contract(
                              simd::Contraction::product, panel, count, simd::padded(cost.cols()),
                              nullptr, columns.data(), v.cols, out + Size{first} * v.cols);
                        });
}

void apply_plan(LogKernel& kernel, const Weighting& plan, bool transposed, MatrixView<double> v,
                double* out, Team& team) {
  const VectorView<double> k = transposed ? plan.h : plan.k;
  const Aligned<double> h = scaled(transposed ? plan.k : plan.h, 1);
  std::vector<double> values(v.rows), lse(k.size), mean(k.size);
  for (Index col = 0; col < v.cols; ++col) {
    // A kernel's sums leave room only for values of moderate size.
    double size = std::numeric_limits<double>::min();
    for (Index j = 0; j < v.rows; ++j) size = greater(size, std::abs(v(j, col)));
    for (Index j = 0; j < v.rows; ++j) values[j] = v(j, col) / size;
    team.watch().poll();
    kernel.reduce({transposed, plan.epsilon, h.data(), lse.data(), mean.data(), values.data()},
                  team);
    for (Index i = 0; i < k.size; ++i)
      out[Size{i} * v.cols + col] = std::exp(k[i] + lse[i]) * mean[i] * size;
  }
}

void pull_on_points(const costs::RowsSource& source, const Weighting& weighting,
                    const costs::Geometry& geometry, bool transposed, double* out, Team& team) {
  const costs::Cloud& x = transposed ? geometry.y : geometry.x;
  const costs::Cloud& y = transposed ? geometry.x : geometry.y;
  const auto cost =
      source.select(all_indices(geometry.x.size), all_indices(geometry.y.size), transposed);

  // The gradient of C is p * C ^ power times the difference of the points, or times its signs.
  // Products cancel as much there as in a squared distance, and far more with a negative power.
  const bool is_cityblock = geometry.metric == costs::Metric::cityblock;
  const double power = 1 - (geometry.metric == costs::Metric::euclidean ? 2 : 1) / geometry.p;
  const auto precision = source.product_precision();
  if (!precision || power != 0 || x.dims < kLeastProductWidth) {
    const auto kind = is_cityblock ? simd::Contraction::signs : simd::Contraction::differences;
    sum_offsets(*cost, weighting, power, kind, x, y, out, team);
  } else if (precision == costs::Precision::single && geometry.exponent == 0) {
    sum_offsets_by_product<float>(*cost, weighting, x, y, out, team);
  } else {
    sum_offsets_by_product<double>(*cost, weighting, x, y, out, team);
  }
  const std::span pulls(out, Size{x.size} * x.dims);
  for (double& pull : pulls) pull *= geometry.p;
  if (is_cityblock || geometry.exponent == 0) return;
  for (double& pull : pulls) pull = std::ldexp(pull, -geometry.exponent);
}

template Status add_plan(const Rows&, const Weighting&, float*, Team&);
template Status add_plan(const Rows&, const Weighting&, double*, Team&);

}  // namespace kantor::sinkhorn
