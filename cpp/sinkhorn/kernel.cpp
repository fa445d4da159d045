#include "sinkhorn/kernel.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "core/buffer.hpp"
#include "core/flush.hpp"
#include "core/hash.hpp"
#include "sinkhorn/gibbs.hpp"
#include "sinkhorn/problem.hpp"

namespace kantor::sinkhorn {
namespace {

using costs::kPanelRows;
using costs::RowBands;
using costs::RowReader;
using costs::Rows;

// Entries this far under their row's peak, in log, are left out of a sparse kernel.
constexpr double kSparseDepth = 60;

// A kernel is kept in memory up to this size, which grows with what its costs take to compute or
// take in memory already.
double affordable_bytes(const Rows& cost) {
  if (cost.is_stored()) return 0x1p31;
  return cost.work_per_row() > 3.0 * cost.cols() ? 0x1p30 : 0x1p29;
}

Aligned<double> times(std::span<const double> values, double factor) {
  Aligned<double> result(values.size());
  std::ranges::transform(values, result.begin(), [factor](double value) { return factor * value; });
  return result;
}

template <class Real>
class DenseKernel : public Kernel {
 public:
  explicit DenseKernel(const Rows& cost) : cost_(cost), pitch_(simd::padded(cost.cols())) {
    reach = 20;
    depth = std::is_same_v<Real, float> ? 40 : 600;
    precision = std::numeric_limits<Real>::epsilon();
    const Size entries = cost.rows() * pitch_;
    if (static_cast<double>(entries * sizeof(Real)) <= affordable_bytes(cost))
      stored_ = make_buffer<Real>(entries);
    least_.resize(cost.rows());
    top.resize(cost.rows());
  }

  void rebase(std::span<const double> new_base, double new_epsilon, Team& team) override {
    base.assign(new_base.begin(), new_base.end());
    epsilon = new_epsilon;
    g_ = times(base, epsilon);
    const RowBands bands(cost_.rows(), 2 * cost_.work_per_row(), team);
    std::vector<RowReader> readers(bands.workers(), RowReader(cost_));
    bands.run(team, [&](Size, Index first, Index last, int worker) {
      readers[worker].for_each(
          first, last, [&](Index row, const double* costs, const double* upcoming) {
            least_[row] = least_reduced_cost(costs, g_);
            top[row] = log_peak(least_[row], epsilon);
            if (stored_)
              gibbs_row(costs, g_, least_[row], epsilon, stored_.get() + row * pitch_, upcoming);
          });
    });
  }

  std::span<const double> sweep(std::span<const double> v, const RowFactors& factors,
                                Workspace& workspace, Team& team) const override {
    Aligned<Real>& padded_v = scalings_of(workspace);
    padded_v.resize(pitch_);
    std::ranges::copy(v, padded_v.begin());
    const simd::PanelKernels<Real>& kernels = simd::kernels().panels<Real>();
    return for_each_panel(workspace, team,
                          [&](Index first, Index count, const Real* panel, double* sums) {
                            std::array<double, kPanelRows> row_sums{};
                            std::array<double, kPanelRows> row_factors{};
                            kernels.dots(panel, count, pitch_, padded_v.data(), row_sums.data());
                            factors(first, count, row_sums.data(), row_factors.data());
                            const bool has_next = stored_ && first + 2 * count <= cost_.rows();
                            kernels.add_rows(panel, count, pitch_, row_factors.data(), sums,
                                             has_next ? panel + count * pitch_ : panel);
                          });
  }

  std::span<const double> sum_squares(std::span<const double> factors, Workspace& workspace,
                                      Team& team) const override {
    return for_each_panel(workspace, team,
                          [&](Index first, Index count, const Real* panel, double* sums) {
                            for (Index k = 0; k < count; ++k) {
                              const Real* row = panel + k * pitch_;
                              for (Size j = 0; j < pitch_; ++j)
                                sums[j] += factors[first + k] * row[j] * row[j];
                            }
                          });
  }

  bool sum_costs(std::span<const double> v, double* out, Team& team) const override {
    if constexpr (std::is_same_v<Real, float>) {
      if (!stored_) return false;
      const RowBands bands(cost_.rows(), cost_.work_per_row(), team);
      std::vector<RowReader> readers(bands.workers(), RowReader(cost_));
      bands.run(team, [&](Size, Index first, Index last, int worker) {
        readers[worker].for_each(first, last, [&](Index row, const double* costs, const double*) {
          out[row] = simd::kernels().weigh_costs(stored_.get() + row * pitch_, v.data(), costs,
                                                 cost_.cols());
        });
      });
    }
    return std::is_same_v<Real, float>;
  }

 private:
  static Aligned<Real>& scalings_of(Workspace& workspace) {
    if constexpr (std::is_same_v<Real, float>) {
      return workspace.narrow_v;
    } else {
      return workspace.wide_v;
    }
  }

  template <class Visit>
  std::span<const double> for_each_panel(Workspace& workspace, Team& team, Visit visit) const {
    const double work = stored_ ? cost_.cols() * (sizeof(Real) / 6.0) : 2 * cost_.work_per_row();
    return workspace.sums.run(
        cost_.rows(), cost_.cols(), work, team, [&](Index first, Index last, int, double* sums) {
          const FlushSubnormals flush;
          RowReader reader(cost_);
          Aligned<Real> computed(stored_ ? 0 : kPanelRows * pitch_);
          for (; first < last; first += kPanelRows) {
            const Index count = std::min(kPanelRows, last - first);
            if (!stored_) {
              team.watch().poll();
              reader.for_each(first, first + count,
                              [&](Index row, const double* costs, const double* upcoming) {
                                gibbs_row(costs, g_, least_[row], epsilon,
                                          computed.data() + (row - first) * pitch_, upcoming);
                              });
            }
            visit(first, count, stored_ ? stored_.get() + first * pitch_ : computed.data(), sums);
          }
        });
  }

  const Rows& cost_;
  Size pitch_;
  Buffer<Real> stored_;
  Aligned<double> g_;
  std::vector<double> least_;
};

class SparseKernel : public Kernel {
 public:
  explicit SparseKernel(const Rows& cost) : cost_(cost), rows_(cost.rows()) {
    reach = 12;
    depth = kSparseDepth - 2 * reach - 3;
    precision = 1e-14;
    top.resize(cost.rows());
  }

  void rebase(std::span<const double> new_base, double new_epsilon, Team& team) override {
    base.assign(new_base.begin(), new_base.end());
    epsilon = new_epsilon;
    const Aligned<double> g = times(base, epsilon);
    const RowBands bands(cost_.rows(), cost_.work_per_row(), team);
    std::vector<RowReader> readers(bands.workers(), RowReader(cost_));
    std::vector selected(bands.workers(), std::vector<Index>(g.size() + 1));
    bands.run(team, [&](Size, Index first, Index last, int worker) {
      readers[worker].for_each(first, last, [&](Index i, const double* costs, const double*) {
        const double least = least_reduced_cost(costs, g);
        top[i] = log_peak(least, epsilon);
        Index* const found = selected[worker].data();
        const Index count =
            least < kInfinity ? simd::kernels().select_below(costs, g.data(), cost_.cols(),
                                                             least + kSparseDepth * epsilon, found)
                              : 0;
        Row& row = rows_[i];
        row.cols.assign(found, found + count);
        row.values.resize(count);
        for (Index k = 0; k < count; ++k)
          row.values[k] = (least - (costs[found[k]] - g[found[k]])) / epsilon;
        simd::kernels().f64.exponentiate(row.values.data(), count);
      });
    });
    entries_ = 0;
    for (const Row& row : rows_) entries_ += static_cast<double>(row.cols.size());
  }

  std::span<const double> sweep(std::span<const double> v, const RowFactors& factors,
                                Workspace& workspace, Team& team) const override {
    return workspace.sums.run(cost_.rows(), cost_.cols(), work_per_row(), team,
                              [&](Index first, Index last, int, double* sums) {
                                for (; first < last; first += kPanelRows) {
                                  const Index count = std::min(kPanelRows, last - first);
                                  std::array<double, kPanelRows> row_sums{};
                                  std::array<double, kPanelRows> row_factors{};
                                  for (Index k = 0; k < count; ++k)
                                    row_sums[k] = rows_[first + k].dot(v.data());
                                  factors(first, count, row_sums.data(), row_factors.data());
                                  for (Index k = 0; k < count; ++k)
                                    rows_[first + k].add_to(sums, row_factors[k]);
                                }
                              });
  }

  std::span<const double> sum_squares(std::span<const double> factors, Workspace& workspace,
                                      Team& team) const override {
    return workspace.sums.run(cost_.rows(), cost_.cols(), work_per_row(), team,
                              [&](Index first, Index last, int, double* sums) {
                                for (Index i = first; i < last; ++i) {
                                  const auto& [cols, values] = rows_[i];
                                  for (Size k = 0; k < std::ssize(cols); ++k)
                                    sums[cols[k]] += factors[i] * values[k] * values[k];
                                }
                              });
  }

 private:
  struct Row {
    std::vector<Index> cols;
    std::vector<double> values;

    // Two sums, so that each addition need not wait for the last.
    double dot(const double* v) const {
      const Size size = std::ssize(cols);
      double even = size % 2 == 1 ? values.back() * v[cols.back()] : 0;
      double odd = 0;
      for (Size k = 0; k + 1 < size; k += 2) {
        even += values[k] * v[cols[k]];
        odd += values[k + 1] * v[cols[k + 1]];
      }
      return even + odd;
    }

    void add_to(double* sums, double factor) const {
      for (Size k = 0; k < std::ssize(cols); ++k) sums[cols[k]] += factor * values[k];
    }
  };

  double work_per_row() const { return 64 + 6 * entries_ / cost_.rows(); }

  const Rows& cost_;
  std::vector<Row> rows_;
  double entries_ = 0;
};

}  // namespace

std::span<const double> ColumnSums::run(
    Index rows, Index cols, double work_per_row, Team& team,
    const std::function<void(Index, Index, int, double*)>& add) {
  const double work = rows * work_per_row;
  const Size panels = (rows - 1) / kPanelRows + 1;
  const double worthwhile =
      std::min({work / 1e5, work / (32.0 * cols), static_cast<double>(panels)});
  const Size bands =
      std::bit_floor(static_cast<unsigned>(std::clamp<double>(worthwhile, 1, kMostBands)));
  const Size pitch = simd::padded(cols);
  sums_.resize(bands * pitch);
  team.run(bands, std::min(team.workers_for(work), kMostBands), [&](Size band, int worker) {
    const auto start = [&](Size k) {
      return static_cast<Index>(std::min<Size>(k * panels / bands * kPanelRows, rows));
    };
    std::fill_n(sums_.begin() + band * pitch, pitch, 0.0);
    add(start(band), start(band + 1), worker, sums_.data() + band * pitch);
  });
  for (Size band = 1; band < bands; ++band) {
    for (Index j = 0; j < cols; ++j) sums_[j] += sums_[band * pitch + j];
  }
  return std::span(sums_).first(cols);
}

Storage choose_storage(const Rows& cost, std::span<const double> base, double epsilon,
                       bool is_precise) {
  constexpr Index kSamples = 16;
  const Storage dense = is_precise ? Storage::twofold : Storage::single;
  if (cost.cols() < 256) return dense;

  const Aligned<double> g = times(base, epsilon);
  std::vector<Index> found(g.size() + 1);
  RowReader reader(cost);
  double kept = 0;
  for (Index k = 0; k < kSamples; ++k) {
    const Index row = pick(0, k, cost.rows());
    const double* costs = reader.read({&row, 1})[0];
    const double cutoff = least_reduced_cost(costs, g) + kSparseDepth * epsilon;
    kept += simd::kernels().select_below(costs, g.data(), cost.cols(), cutoff, found.data());
  }
  kept /= kSamples;

  // The time of a sparse entry, in dense ones.
  const double dense_bytes = static_cast<double>(cost.rows()) * cost.cols() * (is_precise ? 8 : 4);
  const double handicap =
      (dense_bytes <= affordable_bytes(cost) ? 16.0 : 4.0) / (is_precise ? 2 : 1);
  const bool fits = 12 * kept * cost.rows() <= affordable_bytes(cost);
  return fits && (kept + 16) * handicap < cost.cols() ? Storage::sparse : dense;
}

std::unique_ptr<Kernel> make_kernel(Storage storage, const Rows& cost) {
  if (storage == Storage::single) return std::make_unique<DenseKernel<float>>(cost);
  if (storage == Storage::twofold) return std::make_unique<DenseKernel<double>>(cost);
  return std::make_unique<SparseKernel>(cost);
}

}  // namespace kantor::sinkhorn
