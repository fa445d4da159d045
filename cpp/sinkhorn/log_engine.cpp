#include "sinkhorn/log_engine.hpp"

#include <algorithm>
#include <utility>

namespace kantor::sinkhorn {
namespace {

bool is_live(double lse) { return lse > kLogOfNothing / 2; }

}  // namespace

LogEngine::LogEngine(LogKernel& kernel, Index rows, Index cols, std::function<bool()> is_feasible,
                     Team& team)
    : HostEngine(rows, cols, std::move(is_feasible), team),
      kernel_(kernel),
      h_(cols),
      lse_(rows),
      k_(rows),
      row_values_(rows),
      col_values_(cols) {}

double LogEngine::evaluate(const double* h, const RowLaw& law, double* lse, double* log_c) {
  std::copy_n(h, cols(), h_.begin());
  kernel_.reduce({.epsilon = epsilon_, .h = h, .lse = lse_.data()}, team_);
  std::ranges::copy(lse_, lse);
  sum_columns(h, law, lse, log_c);
  return -kInfinity;
}

void LogEngine::sum_columns(const double* h, const RowLaw& law, const double* lse, double* log_c) {
  for (Index i = 0; i < rows(); ++i)
    k_[i] = is_live(lse[i]) ? law.log_a[i] + law.log_ratio(lse[i]) - lse[i] : -kInfinity;
  kernel_.reduce({.transposed = true, .epsilon = epsilon_, .h = k_.data(), .lse = log_c}, team_);
  for (Index j = 0; j < cols(); ++j) log_c[j] += h[j];
}

// `out[j] = sum_i w[i] * p[i, j] ^ power * values[i]`
void LogEngine::weigh_columns(const double* w, int power, const double* values, double* out) {
  std::copy_n(w, rows(), k_.begin());
  simd::kernels().logarithm(k_.data(), rows());
  for (Index i = 0; i < rows(); ++i)
    k_[i] = is_live(lse_[i]) ? k_[i] - power * lse_[i] : -kInfinity;
  double* const mean = values != nullptr ? col_values_.data() : nullptr;
  kernel_.reduce({true, epsilon_ / power, k_.data(), out, mean, values}, team_);
  for (Index j = 0; j < cols(); ++j) out[j] += power * h_[j];
  exp(out, cols());
  for (Index j = 0; mean != nullptr && j < cols(); ++j) out[j] *= mean[j];
}

void LogEngine::product(const double* w, const double* d, double* out) {
  kernel_.reduce({false, epsilon_, h_.data(), lse_.data(), row_values_.data(), d}, team_);
  weigh_columns(w, 1, row_values_.data(), out);
}

void LogEngine::squares(const double* w, double* out) { weigh_columns(w, 2, nullptr, out); }

void LogEngine::moments(bool transposed, const double* scalings, const double* offset, double* lse,
                        double* mean) {
  std::vector<double>& values = transposed ? row_values_ : col_values_;
  for (Size k = 0; k < std::ssize(values); ++k)
    values[k] = offset != nullptr && scalings[k] > -kInfinity ? -offset[k] : 0;
  kernel_.reduce({transposed, epsilon_, scalings, lse, mean, values.data(), true}, team_);
}

void LogEngine::row_moments(const double* h, const double* offset, const RowLaw& law, double* lse,
                            double* mean, double* log_c) {
  moments(false, h, offset, lse, mean);
  if (log_c != nullptr) sum_columns(h, law, lse, log_c);
}

void LogEngine::column_moments(const double* k, const double* offset, double* lse, double* mean) {
  moments(true, k, offset, lse, mean);
}

}  // namespace kantor::sinkhorn
