// The engine of the entropic iteration on the GPU. Its interface is in sinkhorn/problem.hpp.
#pragma once

#include <cmath>
#include <limits>

#include "core/hash.hpp"
#include "moments.cuh"

namespace kantor::cuda {

// Everything is one log-domain pass over the rows of the cost or of its transpose. Work is in
// single precision for as long as the rounding of the exponents stays well inside the tolerance.
class GpuEngine {
 public:
  // More than the engine, the weights and the iteration together allocate.
  static constexpr Size workspace_doubles(Index rows, Index cols, Size warps) {
    const Index longer = rows > cols ? rows : cols;
    return 12 * Size{rows} + 48 * Size{cols} + 2 * kTile * Size{tiles_in(longer)} +
           partial_doubles(longer, warps);
  }

  KANTOR_DEVICE GpuEngine(Group& group, const Cost& cost, double tolerance, double* workspace,
                          Control* control)
      : group_(group),
        cost_(cost),
        transposed_(cost.transposed()),
        tolerance_(tolerance > 0 ? tolerance : 1e-4),
        control_(control),
        free_(workspace),
        is_precise_(!cost.allows_single()) {
    const Index longer = rows() > cols() ? rows() : cols();
    exponents_ = allocate(kTile * Size{tiles_in(longer)});
    offsets_ = allocate(kTile * Size{tiles_in(longer)});
    partials_ = allocate(partial_doubles(longer, group.size() / kWarp));
    a = allocate(rows());
    lse_ = allocate(rows());
    row_logs_ = allocate(rows());
    row_values_ = allocate(rows());
    b = allocate(cols());
    h_ = allocate(cols());
    col_logs_ = allocate(cols());
  }

  // The weights, for the caller to fill in.
  double* a;
  double* b;

  KANTOR_DEVICE Index rows() const { return cost_.rows; }
  KANTOR_DEVICE Index cols() const { return cost_.cols; }

  KANTOR_DEVICE double* allocate(Size count) {
    free_ += count;
    return free_ - count;
  }

  template <class Body>
  KANTOR_DEVICE void each(Index count, Body body) const {
    group_.each(count, body);
  }

  template <int K, class Body>
  KANTOR_DEVICE auto sums(Index count, Body body) const {
    return group_.sums<K>(count, body);
  }

  template <class Value>
  KANTOR_DEVICE double maximum(Index count, Value value) const {
    return group_.maximum(count, value);
  }

  KANTOR_DEVICE void exp(double* values, Index count) const {
    each(count, [&](Index i) { values[i] = std::exp(values[i]); });
  }

  KANTOR_DEVICE void set_epsilon(double epsilon) { epsilon_ = epsilon; }
  KANTOR_DEVICE double cost(Index row, Index col) const { return entry_of(cost_, row, col); }

  KANTOR_OUTLINED double mean_row(double reach, double* out) {
    constexpr Index kSamples = 8;
    double* const entries = h_;
    double* const counts = col_logs_;
    each(cols(), [&](Index j) { out[j] = counts[j] = 0; });
    double lowest = kInfinity;
    double highest = -kInfinity;
    KANTOR_NO_UNROLL
    for (Index k = 0; k < kSamples; ++k) {
      const Index row = pick(4, k, rows());
      const double least = -maximum(cols(), [&](Index j) { return -(entries[j] = cost(row, j)); });
      lowest = sinkhorn::lesser(lowest, least);
      highest = sinkhorn::greater(highest, least);
      each(cols(), [&](Index j) {
        const bool counts_here = entries[j] - least < reach;
        out[j] += counts_here ? entries[j] - least : 0;
        counts[j] += counts_here ? 1 : 0;
      });
    }
    each(cols(), [&](Index j) { out[j] /= sinkhorn::greater(counts[j], 1); });
    return highest - lowest;
  }

  KANTOR_DEVICE double evaluate(const double* h, const sinkhorn::RowLaw& law, double* lse,
                                double* log_c) {
    row_moments(h, nullptr, law, lse, nullptr, log_c);
    return -kInfinity;
  }

  KANTOR_OUTLINED void product(const double* w, const double* d, double* out) {
    // Values are `slope * cost - offset`, so the two changes of sign cancel.
    moments(cost_, h_, 1, 0, d, row_logs_, row_values_);
    each(rows(),
         [&](Index i) { row_logs_[i] = is_live(lse_[i]) ? std::log(w[i]) - lse_[i] : -kInfinity; });
    moments(transposed_, row_logs_, 1, 0, row_values_, col_logs_, out);
    each(cols(), [&](Index j) { out[j] *= std::exp(h_[j] + col_logs_[j]); });
  }

  KANTOR_OUTLINED void squares(const double* w, double* out) {
    each(rows(), [&](Index i) {
      row_logs_[i] = is_live(lse_[i]) ? std::log(w[i]) - 2 * lse_[i] : -kInfinity;
    });
    moments(transposed_, row_logs_, 2, 0, nullptr, col_logs_, nullptr);
    each(cols(), [&](Index j) { out[j] = std::exp(2 * h_[j] + col_logs_[j]); });
  }

  KANTOR_DEVICE double precision() const {
    return is_precise_ ? kEpsilon
                       : sinkhorn::greater(rounding_, std::numeric_limits<float>::epsilon());
  }

  KANTOR_DEVICE bool is_precise() const { return is_precise_; }

  KANTOR_DEVICE bool refine() {
    const bool was_precise = is_precise_;
    is_precise_ = true;
    return !was_precise;
  }

  KANTOR_OUTLINED void row_moments(const double* h, const double* offset,
                                   const sinkhorn::RowLaw& law, double* lse, double* mean,
                                   double* log_c) {
    do {
      moments(cost_, h, 1, 1, offset, lse, mean);
    } while (!is_precise_ && !is_accurate(h, lse) && refine());
    if (log_c == nullptr) return;

    each(rows(), [&](Index i) {
      lse_[i] = lse[i];
      row_logs_[i] = is_live(lse[i]) ? law.log_a[i] + law.log_ratio(lse[i]) - lse[i] : -kInfinity;
    });
    moments(transposed_, row_logs_, 1, 0, nullptr, log_c, nullptr);
    each(cols(), [&](Index j) { log_c[j] += h_[j] = h[j]; });
  }

  KANTOR_DEVICE void column_moments(const double* k, const double* offset, double* lse,
                                    double* mean) {
    moments(transposed_, k, 1, 1, offset, lse, mean);
  }

  // The host decides that, if the solve fails.
  KANTOR_DEVICE static bool is_feasible() { return true; }

  // All threads must agree on stopping, which takes a barrier; so small problems ask seldom.
  KANTOR_OUTLINED bool count_step() {
    const int interval = Size{rows()} * cols() < (Size{1} << 26) ? 16 : 1;
    if (++unreported_ < interval || is_stopped_) return !is_stopped_;
    is_stopped_ = maximum(1, [&](Index) {
                    add_atomically(&control_->steps, unreported_);
                    return static_cast<double>(peek(&control_->stop));
                  }) > 0;
    unreported_ = 0;
    return !is_stopped_;
  }

 private:
  KANTOR_DEVICE static bool is_live(double lse) { return lse > sinkhorn::kLogOfNothing / 2; }

  // Estimates the rounding error of a typical exponent from the size of its terms. A row that has
  // lost all its entries may have lost them to the narrow range.
  KANTOR_OUTLINED bool is_accurate(const double* h, const double* lse) {
    const float* const x_norms = cost_.x.norms.data;
    const float* const y_norms = cost_.y.norms.data;
    const double per_norm = 2 * cost_.scale / epsilon_;
    const auto sizes = sums<4>(rows() > cols() ? rows() : cols(), [&](Index k, double* terms) {
      if (k < rows() && a[k] > 0) {
        terms[0] += a[k] * (std::abs(lse[k]) + (x_norms != nullptr ? per_norm * x_norms[k] : 0));
        terms[1] += a[k];
      }
      if (k < cols() && b[k] > 0) {
        terms[2] += b[k] * (std::abs(h[k]) + (y_norms != nullptr ? per_norm * y_norms[k] : 0));
        terms[3] += b[k];
      }
    });
    const double roundings =
        cost_.kind == Cost::Kind::points && cost_.power != 1 ? 8 + 4 * cost_.power : 1;
    rounding_ = 0x1p-25 * roundings * (sizes[0] / sizes[1] + sizes[2] / sizes[3]);
    return rounding_ < tolerance_ / 4;
  }

  // For each row of `cost`: `lse = log sum_j exp(logs[j] - factor * C / epsilon)` and, if `mean` is
  // given, the mean under those terms of `slope * C / epsilon - offset[j]`.
  KANTOR_OUTLINED void moments(const Cost& cost, const double* logs, double factor, double slope,
                               const double* offset, double* lse, double* mean) {
    const double per_cost = cost.scale / epsilon_;
    const Index strips = tiles_in(cost.rows);
    const MomentPass pass{exponents_,
                          offsets_,
                          kLog2e * factor * per_cost,
                          slope * per_cost,
                          splits_to_fill(strips, cost.cols, group_.size() / kWarp),
                          partials_};
    each(kTile * tiles_in(cost.cols), [&](Index j) {
      put(exponents_, j, j < cost.cols ? kLog2e * logs[j] : -kInfinity);
      put(offsets_, j, j < cost.cols && offset != nullptr ? offset[j] : 0);
    });
    group_.sync();
    with_source(cost, is_precise_, [&]<class Tiles>(Source<Tiles>) {
      mean != nullptr ? write_partial_moments<Tiles, true>(group_, cost, pass)
                      : write_partial_moments<Tiles, false>(group_, cost, pass);
    });
    group_.sync();

    each(cost.rows, [&](Index i) {
      RunningSum<double> total;
      for (Size split = 0; split < pass.splits; ++split) {
        const double* const part = partials_ + 3 * (split * strips * kTile + i);
        if (!(part[1] > 0)) continue;
        total.raise_to(part[0]);
        const double share = std::exp2(part[0] - total.top);
        total.sum += share * part[1];
        total.weighted += share * part[2];
      }
      lse[i] = sinkhorn::greater(total.top / kLog2e + std::log(total.sum), sinkhorn::kLogOfNothing);
      if (mean != nullptr) mean[i] = total.sum > 0 ? total.weighted / total.sum : 0;
    });
  }

  KANTOR_DEVICE void put(void* array, Index k, double value) const {
    if (is_precise_) {
      static_cast<double*>(array)[k] = value;
    } else {
      static_cast<float*>(array)[k] = static_cast<float>(value);
    }
  }

  Group& group_;
  Cost cost_;
  Cost transposed_;
  double tolerance_;
  Control* control_;
  double* free_;
  bool is_precise_;
  double epsilon_ = 1;
  double rounding_ = 0;
  int unreported_ = 0;
  bool is_stopped_ = false;

  void* exponents_;
  void* offsets_;
  double* partials_;

  // At the point last evaluated.
  double* lse_;
  double* h_;

  double* row_logs_;
  double* row_values_;
  double* col_logs_;
};

}  // namespace kantor::cuda
