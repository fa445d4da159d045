// The Gibbs kernel of a sparse cost.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "core/flush.hpp"
#include "costs/rows.hpp"
#include "simd/kernels.hpp"
#include "sinkhorn/gibbs.hpp"
#include "sinkhorn/log_kernel.hpp"

namespace kantor::sinkhorn {
namespace {

using costs::SparseMatrix;

// The kernel one way round, as `exp(base[j] - C / epsilon - top[i])` with each row peaking at 1.
// It serves any scalings within reach of `base`: what underflowed in it is still negligible there.
class Absorbed {
 public:
  explicit Absorbed(const SparseMatrix& cost)
      : cost_(cost), entries_(cost.entries()), base_(cost.cols), v_(cost.cols), top_(cost.rows) {}

  void reduce(const Reduction& reduction, Team& team) {
    if (reduction.epsilon != epsilon_ || !measure_from_base(reduction.h)) {
      rebase(reduction, team);
      measure_from_base(reduction.h);
    }
    simd::kernels().f64.exponentiate(v_.data(), cost_.cols);
    in_bands(team, [&](Index first, Index last) {
      const FlushSubnormals flush;
      for (Index i = first; i < last; ++i) {
        reduction.lse[i] = sum_row(i, [](Size) { return 1.0; });
        if (reduction.mean != nullptr) reduction.mean[i] = mean_of_row(reduction, i);
      }
      simd::kernels().logarithm(reduction.lse + first, last - first);
      for (Index i = first; i < last; ++i)
        reduction.lse[i] = greater(top_[i] + reduction.lse[i], kLogOfNothing);
    });
  }

 private:
  static constexpr double kReach = 200;

  template <class Task>
  void in_bands(Team& team, Task task) const {
    const double work = 6.0 * static_cast<double>(cost_.entries()) / cost_.rows;
    costs::RowBands(cost_.rows, work, team).run(team, [&](Size, Index first, Index last, int) {
      task(first, last);
    });
  }

  template <class Factor>
  double sum_row(Index i, Factor factor) const {
    double sum = 0;
    for (Size k = cost_.begin[i]; k < cost_.begin[i + 1]; ++k)
      sum += entries_[k] * v_[cost_.indices[k]] * factor(k);
    return sum;
  }

  // `lse[i]` holds the row's sum at this point.
  double mean_of_row(const Reduction& reduction, Index i) const {
    const double sum = reduction.lse[i];
    if (!(sum > 0)) return 0;
    const auto value = [&](Size k) {
      const bool pays = reduction.adds_cost && entries_[k] > 0;
      return (reduction.values != nullptr ? reduction.values[cost_.indices[k]] : 0) +
             (pays ? cost_.values[k] / epsilon_ : 0);
    };
    return sum_row(i, value) / sum;
  }

  // Leaves the logs of the scalings in `v_`, and tells whether they are within reach.
  bool measure_from_base(const double* h) {
    bool is_in_reach = true;
    for (Index j = 0; j < cost_.cols; ++j) {
      v_[j] = h[j] == base_[j] ? 0 : h[j] - base_[j];
      is_in_reach &= std::abs(v_[j]) <= kReach;
    }
    return is_in_reach;
  }

  void rebase(const Reduction& reduction, Team& team) {
    epsilon_ = reduction.epsilon;
    std::copy_n(reduction.h, cost_.cols, base_.begin());
    in_bands(team, [&](Index first, Index last) {
      for (Index i = first; i < last; ++i) {
        const std::span row(entries_.data() + cost_.begin[i], entries_.data() + cost_.begin[i + 1]);
        double least = kInfinity;
        for (Size k = cost_.begin[i]; k < cost_.begin[i + 1]; ++k) {
          entries_[k] = cost_.values[k] - epsilon_ * base_[cost_.indices[k]];
          least = lesser(least, entries_[k]);
        }
        top_[i] = log_peak(least, epsilon_);
        for (double& entry : row)
          entry = least < kInfinity ? (least - entry) / epsilon_ : -kInfinity;
      }
      simd::kernels().f64.exponentiate(entries_.data() + cost_.begin[first],
                                       cost_.begin[last] - cost_.begin[first]);
    });
  }

  const SparseMatrix& cost_;
  double epsilon_ = 0;
  std::vector<double> entries_;
  std::vector<double> base_;
  std::vector<double> v_;
  std::vector<double> top_;
};

class SparseLogKernel : public LogKernel {
 public:
  explicit SparseLogKernel(const SparseMatrix& matrix)
      : by_rows_(matrix), by_cols_(matrix.transposed()) {}

  void reduce(const Reduction& reduction, Team& team) override {
    (reduction.transposed ? backward_ : forward_).reduce(reduction, team);
  }

  double sample(Index row, Index col) const override {
    const Size length = by_rows_.begin[row + 1] - by_rows_.begin[row];
    return length > 0 ? by_rows_.values[by_rows_.begin[row] + col % length] : 0;
  }

  // Each column's least cost, after each row's least is taken off.
  void guess_potentials(double reach, double* g) const override {
    std::fill_n(g, by_rows_.cols, reach);
    for (Index i = 0; i < by_rows_.rows; ++i) {
      double least = kInfinity;
      for (Size k = by_rows_.begin[i]; k < by_rows_.begin[i + 1]; ++k)
        least = lesser(least, by_rows_.values[k]);
      for (Size k = by_rows_.begin[i]; k < by_rows_.begin[i + 1]; ++k)
        g[by_rows_.indices[k]] = lesser(g[by_rows_.indices[k]], by_rows_.values[k] - least);
    }
    std::replace(g, g + by_rows_.cols, reach, 0.0);
  }

 private:
  const SparseMatrix& by_rows_;
  SparseMatrix by_cols_;
  Absorbed forward_{by_rows_};
  Absorbed backward_{by_cols_};
};

}  // namespace

std::unique_ptr<LogKernel> make_log_kernel(const SparseMatrix& matrix) {
  return std::make_unique<SparseLogKernel>(matrix);
}

}  // namespace kantor::sinkhorn
