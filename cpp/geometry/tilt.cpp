#include "geometry/tilt.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "simd/kernels.hpp"

namespace kantor::geometry {
namespace {

constexpr int kStepsAhead = 16;

// The share of the tolerance that the duality gap spends on a margin over all bins.
constexpr double kMarginShare = 0.7;

void exponentiate(const double* logs, Size count, double* powers) {
  std::copy_n(logs, count, powers);
  simd::kernels().f64.exponentiate(powers, count);
}

}  // namespace

Tilt::Tilt(std::span<double> logs, StackKernel& kernel, Team& team)
    : logs_(logs), kernel_(kernel), team_(team) {}

void Tilt::restart() {
  log_target_.clear();
  state_.assign(5 * simd::padded(static_cast<Index>(logs_.size())), 0);
  streak_ = 0;
  has_turned_ = false;
}

void Tilt::follow(const double* mean, const double* blurred, Pace pace, double enough) {
  const Size size = std::ssize(logs_);
  const Size pitch = std::ssize(state_) / 5;
  double* const target = state_.data();
  double* const kd = target + pitch;
  const simd::Deconvolution state{target, kd, kd + pitch, kd + 2 * pitch, kd + 3 * pitch, pitch};

  // Coarse changes of d move m as far the other way, so the target goes only half way.
  if (log_target_.empty() || pace != Pace::ahead) log_target_.assign(blurred, blurred + size);
  for (Size j = 0; j < size; ++j) log_target_[j] += (mean[j] - log_target_[j]) / 2;
  exponentiate(log_target_.data(), size, target);
  exponentiate(blurred, size, kd);
  exponentiate(logs_.data(), size, state.factors);
  std::ranges::copy(logs_, state.logs);

  const int steps = pace == Pace::ahead ? kStepsAhead : 1;
  for (int step = 1;; ++step) {
    const auto [error, agreement] = simd::kernels().deconvolve(state, streak_ / (streak_ + 3));
    has_turned_ = !(agreement > 0);
    streak_ = has_turned_ || pace == Pace::plain ? 0 : streak_ + 1;
    if (step == steps || error < enough) break;
    kernel_.multiply(state.factors, kd, team_);
  }
  std::copy_n(state.logs, size, logs_.begin());
}

// The objective is at most `c + log(d'Kd) / 2 - log(m'd)` for a constant c. If K is positive
// semidefinite with a unit diagonal, the least is at least `c - log(e'Ke) / 2` for any e with
// `Ke >= m`. That e is a multiple of d, plus whatever each bin still lacks.
double Tilt::duality_gap(const double* mean, const double* blurred, double tolerance) const {
  const Size size = std::ssize(logs_);
  std::vector<double> powers(3 * size);
  double* const d = powers.data();
  double* const kd = d + size;
  double* const m = kd + size;
  exponentiate(logs_.data(), size, d);
  exponentiate(blurred, size, kd);
  exponentiate(mean, size, m);

  const double own = std::inner_product(d, d + size, kd, 0.0);
  const double mass = std::inner_product(d, d + size, m, 0.0);
  const double multiple = mass / own * (1 + kMarginShare * tolerance);
  double lacking = 0;
  double cross = 0;
  for (Size j = 0; j < size; ++j) {
    const double lack = std::max(m[j] - multiple * kd[j], 0.0);
    lacking += lack;
    cross += lack * kd[j];
  }
  const double energy = multiple * (multiple * own + 2 * cross) + lacking * lacking;
  const double gap = std::log(energy * own / (mass * mass)) / 2;
  return std::isnan(gap) ? kInfinity : gap;
}

}  // namespace kantor::geometry
