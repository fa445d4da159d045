#include "sinkhorn/cpu_engine.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/hash.hpp"
#include "core/indices.hpp"
#include "sinkhorn/gibbs.hpp"

namespace kantor::sinkhorn {
namespace {

using costs::kPanelRows;
using costs::RowReader;
using costs::Rows;

Aligned<double> gather(const double* values, std::span<const Index> nodes, double factor) {
  Aligned<double> result(nodes.size());
  for (Size k = 0; values != nullptr && k < std::ssize(nodes); ++k)
    result[k] = factor * values[nodes[k]];
  return result;
}

// In double precision and the log domain: each row's log-sum-exp under potentials `g`, and its mean
// of `cost - offset`. Returns the column sums of the plan whose row masses `mass_of` gives.
template <class MassOf>
std::span<const double> exact_moments(const Rows& cost, std::span<const double> g,
                                      std::span<const double> offset, double epsilon, double* lse,
                                      double* mean, MassOf mass_of, ColumnSums& column_sums,
                                      Team& team) {
  const simd::Kernels& kernels = simd::kernels();
  const Size pitch = simd::padded(cost.cols());
  return column_sums.run(
      cost.rows(), cost.cols(), 3 * cost.work_per_row(), team,
      [&](Index first, Index last, int, double* sums) {
        RowReader reader(cost);
        Aligned<double> row(pitch);
        reader.for_each(first, last, [&](Index i, const double* costs, const double* upcoming) {
          if (i % 64 == 63) team.watch().poll();
          const double least = least_reduced_cost(costs, g);
          gibbs_row(costs, g, least, epsilon, row.data(), upcoming);
          const simd::Moments moments =
              kernels.moments(row.data(), costs, offset.data(), cost.cols());
          const bool is_live = moments.sum > 0;
          lse[i] = is_live ? log_peak(least, epsilon) + std::log(moments.sum) : kLogOfNothing;
          mean[i] = is_live ? moments.weighted / moments.sum / epsilon : 0;
          const double factor = is_live ? mass_of(i) / moments.sum : 0;
          if (factor > 0) kernels.f64.add_rows(row.data(), 1, pitch, &factor, sums, row.data());
        });
      });
}

}  // namespace

RowSample sample_rows(const Rows& cost, double reach) {
  const Index samples = std::min<Index>(cost.rows(), 2 * kPanelRows);
  std::vector<Index> chosen(samples);
  for (Index k = 0; k < samples; ++k)
    chosen[k] = samples == cost.rows() ? k : pick(4, k, cost.rows());

  const std::vector<double> zero(cost.cols());
  std::vector<double> sums = zero;
  std::vector<double> counts = zero;
  std::vector<double> minima;
  RowReader reader(cost);
  for (Index first = 0; first < samples; first += kPanelRows) {
    for (const double* costs :
         reader.read(std::span(chosen).subspan(first, std::min(kPanelRows, samples - first)))) {
      const double least = minima.emplace_back(least_reduced_cost(costs, zero));
      for (Index j = 0; j < cost.cols(); ++j) {
        const bool counts_here = costs[j] - least < reach;
        sums[j] += counts_here ? costs[j] - least : 0;
        counts[j] += counts_here ? 1 : 0;
      }
    }
  }
  for (Index j = 0; j < cost.cols(); ++j) sums[j] /= std::max(counts[j], 1.0);
  return {std::move(sums), std::ranges::max(minima) - std::ranges::min(minima)};
}

CpuEngine::CpuEngine(const costs::RowsSource& source, const Weights& weights,
                     const Settings& settings, const Kernel* shared,
                     std::function<bool()> is_feasible, Team& team)
    : HostEngine(weights.a.size, weights.b.size, std::move(is_feasible), team),
      source_(source),
      a_(weights.a),
      b_(weights.b),
      cost_(source.select(a_.nodes, b_.nodes, false)),
      measures_in_single_(settings.is_single &&
                          !(settings.tolerance > 0 && settings.tolerance < 2e-5)),
      shared_(shared),
      h_(b_.nodes.size()),
      v_(b_.nodes.size()),
      row_sums_(a_.nodes.size()) {}

// Only for sampling, so an empty node may stand for one that has weight.
double CpuEngine::cost(Index row, Index col) const {
  return cost_->at(row % cost_->rows(), col % cost_->cols());
}

double CpuEngine::mean_row(double reach, double* out) const {
  std::fill_n(out, cols(), 0.0);
  if (shared_ != nullptr) {
    for (Index j = 0; j < cols(); ++j) out[j] = shared_->epsilon * shared_->base[j];
    return kInfinity;
  }
  const RowSample sample = sample_rows(*cost_, reach);
  for (Index j = 0; j < cost_->cols(); ++j) out[b_.nodes[j]] = sample.mean[j];
  return sample.range_of_minima;
}

double CpuEngine::precision() const {
  if (kernel_ != nullptr && (!is_precise_ || kernel_->precision < 1e-10)) return kernel_->precision;
  return is_precise_ ? kEpsilon : std::numeric_limits<float>::epsilon();
}

// Sets `centre_`.
bool CpuEngine::is_in_reach(const Kernel& kernel) {
  if (kernel.epsilon != epsilon_ || (is_precise_ && kernel.precision > 1e-10)) return false;
  double low = kInfinity;
  double high = -kInfinity;
  for (Size j = 0; j < std::ssize(h_); ++j) {
    low = lesser(low, h_[j] - kernel.base[j]);
    high = greater(high, h_[j] - kernel.base[j]);
  }
  centre_ = low / 2 + high / 2;
  return high - low <= 2 * kernel.reach;
}

void CpuEngine::find_kernel() {
  for (const Kernel* kernel : {static_cast<const Kernel*>(own_.get()), shared_}) {
    kernel_ = kernel;
    if (kernel != nullptr && is_in_reach(*kernel)) return;
  }
  const Storage storage = choose_storage(*cost_, h_, epsilon_, is_precise_);
  if (!own_ || storage != storage_) {
    own_.reset();
    own_ = make_kernel(storage_ = storage, *cost_);
  }
  own_->rebase(h_, epsilon_, team_);
  kernel_ = own_.get();
  centre_ = 0;
}

double CpuEngine::evaluate(const double* h, const RowLaw& law, double* lse, double* log_c) {
  const std::span<const Index> row_ids = a_.nodes;
  const Index width = cost_->cols();
  for (Index j = 0; j < width; ++j) h_[j] = h[b_.nodes[j]];
  find_kernel();
  const Kernel& kernel = *kernel_;
  for (Index j = 0; j < width; ++j) v_[j] = h_[j] - kernel.base[j] - centre_;
  exp(v_.data(), width);

  // Soft row masses can be of any size, so they are taken relative to about the greatest.
  const auto log_mass = [&](Index i, double log_sum) {
    return law.log_a[row_ids[i]] + law.log_ratio(kernel.top[i] + centre_ + log_sum);
  };
  const double log_scale =
      law.is_hard() ? 0 : maximum(cost_->rows(), [&](Index i) { return log_mass(i, 0); });
  const auto factors = [&](Index first, Index count, const double* sums, double* out) {
    std::copy_n(sums, count, &row_sums_[first]);
    if (law.is_hard()) {
      for (Index k = 0; k < count; ++k) out[k] = law.a[row_ids[first + k]];
    } else {
      for (Index k = 0; k < count; ++k)
        out[k] = std::exp(log_mass(first + k, std::log(sums[k])) - log_scale);
    }
    for (Index k = 0; k < count; ++k) out[k] = sums[k] > 0 ? out[k] / sums[k] : 0;
  };
  const std::span<const double> sums = kernel.sweep(v_, factors, workspace_, team_);

  scratch_.assign(row_sums_.begin(), row_sums_.end());
  for (Index j = 0; j < width; ++j) scratch_.push_back(sums[j] * v_[j]);
  simd::kernels().logarithm(scratch_.data(), std::ssize(scratch_));
  std::fill_n(lse, rows(), 0.0);
  std::fill_n(log_c, cols(), -kInfinity);
  for (Index i = 0; i < cost_->rows(); ++i)
    lse[row_ids[i]] = greater(kernel.top[i] + centre_ + scratch_[i], kLogOfNothing);
  for (Index j = 0; j < width; ++j) log_c[b_.nodes[j]] = scratch_[cost_->rows() + j] + log_scale;
  return log_scale - kernel.depth;
}

void CpuEngine::scatter_scaled(std::span<const double> sums, int power, double* out) const {
  std::fill_n(out, cols(), 0.0);
  for (Size j = 0; j < std::ssize(sums); ++j)
    out[b_.nodes[j]] = sums[j] * v_[j] * (power == 2 ? v_[j] : 1);
}

void CpuEngine::product(const double* w, const double* d, double* out) {
  // The sweep may be in single precision, so `d` is brought to unit size for it.
  const double size =
      maximum(cost_->cols(), [&](Index j) { return std::abs(d[b_.nodes[j]]); }) + 1e-300;
  scratch_.resize(v_.size());
  for (Size j = 0; j < std::ssize(v_); ++j) scratch_[j] = v_[j] * (d[b_.nodes[j]] / size);
  const auto factors = [&](Index first, Index count, const double* sums, double* result) {
    for (Index k = 0; k < count; ++k) {
      const double sum = row_sums_[first + k];
      result[k] = sum > 0 ? w[a_.nodes[first + k]] * sums[k] / (sum * sum) : 0;
    }
  };
  scatter_scaled(kernel_->sweep(scratch_, factors, workspace_, team_), 1, out);
  for (const Index j : b_.nodes) out[j] *= size;
}

void CpuEngine::squares(const double* w, double* out) {
  scratch_.resize(row_sums_.size());
  for (Size i = 0; i < std::ssize(row_sums_); ++i) {
    scratch_[i] = row_sums_[i] > 0 ? w[a_.nodes[i]] / (row_sums_[i] * row_sums_[i]) : 0;
  }
  scatter_scaled(kernel_->sum_squares(scratch_, workspace_, team_), 2, out);
}

void CpuEngine::row_moments(const double* h, const double* offset, const RowLaw& law, double* lse,
                            double* mean, double* log_c) {
  const bool is_whole = cost_->rows() == rows();
  if (measures_in_single_ && !is_precise_ && is_whole && offset == nullptr) {
    evaluate(h, law, lse, log_c);
    if (kernel_->sum_costs(v_, mean, team_)) {
      for (Index i = 0; i < rows(); ++i)
        mean[i] = row_sums_[i] > 0 ? mean[i] / row_sums_[i] / epsilon_ : 0;
      return;
    }
  }
  const auto all_rows = is_whole ? nullptr : source_.select(all_indices(rows()), b_.nodes, false);

  // The sweep that came before has found the size of the row masses.
  const auto log_mass = [&](Index i) { return law.log_a[i] + law.log_ratio(lse[i]); };
  const double log_scale = law.is_hard() ? 0 : greater(maximum(rows(), log_mass), kLogOfNothing);
  const auto mass_of = [&](Index i) {
    if (log_c == nullptr) return 0.0;
    return law.is_hard() ? law.a[i] : std::exp(log_mass(i) - log_scale);
  };
  const auto sums = exact_moments(is_whole ? *cost_ : *all_rows, gather(h, b_.nodes, epsilon_),
                                  gather(offset, b_.nodes, epsilon_), epsilon_, lse, mean, mass_of,
                                  workspace_.sums, team_);
  if (log_c == nullptr) return;
  std::fill_n(log_c, cols(), -kInfinity);
  for (Size j = 0; j < std::ssize(sums); ++j) log_c[b_.nodes[j]] = std::log(sums[j]) + log_scale;
}

void CpuEngine::column_moments(const double* k, const double* offset, double* lse, double* mean) {
  const auto transposed = source_.select(a_.nodes, all_indices(cols()), true);
  exact_moments(
      *transposed, gather(k, a_.nodes, epsilon_), gather(offset, a_.nodes, epsilon_), epsilon_, lse,
      mean, [](Index) { return 0.0; }, workspace_.sums, team_);
}

}  // namespace kantor::sinkhorn
