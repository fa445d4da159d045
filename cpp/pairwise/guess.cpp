#include "pairwise/guess.hpp"

#include <algorithm>
#include <cmath>

#include "core/flush.hpp"
#include "simd/kernels.hpp"

namespace kantor::pairwise {
namespace {

// With fewer columns the paths are short enough without a guess.
constexpr Index kLeastCols = 20;

// Epsilon at each stage, as a share of the spread of the costs.
constexpr double kStages[] = {0.08, 0.02, 0.005};
constexpr int kSweeps = 10;
constexpr float kMomentum = 0.6F;
constexpr float kMostLogScaling = 20;

}  // namespace

bool Guess::improve(simd::SmallProblem& problem) {
  if (problem.cols < kLeastCols) return false;
  const double spread = start(problem);
  if (!(spread > 1e-90 && spread < 1e90)) return false;
  const auto rules_out = [&](double bound) {
    return trusted(bound) > problem.limit + 1e-9 * spread;
  };
  for (const double share : kStages) {
    if (rules_out(tighten(problem))) return true;
    sweep(problem, share * spread);
  }
  problem.guess = g_.data();
  return rules_out(tighten(problem));
}

// Starts each column at its cheapest arc, and returns how much dearer the others are on average.
double Guess::start(const simd::SmallProblem& problem) {
  const auto lower_to = simd::kernels().lower_to;
  f_.resize(problem.rows);
  g_.assign(problem.pitch, kInfinity);
  for (Size row = 0; row < problem.rows; ++row)
    lower_to(problem.cost + row * problem.pitch, 0, problem.pitch, g_.data());
  double spread = 0;
  constexpr Size kSamples = 8;
  for (Size k = 0; k < kSamples; ++k) {
    const double* const cost = problem.cost + k * problem.rows / kSamples * problem.pitch;
    for (Index col = 0; col < problem.cols; ++col) spread += cost[col] - g_[col];
  }
  a_.assign(problem.a, problem.a + problem.rows);
  b_.assign(problem.b, problem.b + problem.cols);
  return spread / kSamples / problem.cols;
}

// Takes the greatest feasible potentials of the rows, then of the columns. Returns their value.
double Guess::tighten(const simd::SmallProblem& problem) {
  const simd::Kernels& kernels = simd::kernels();
  double value = 0;
  for (Size row = 0; row < problem.rows; ++row) {
    const double* const cost = problem.cost + row * problem.pitch;
    f_[row] = kernels.row_minima(cost, g_.data(), problem.cols, 1, -kInfinity).least;
    value += problem.a[row] * f_[row];
  }
  std::ranges::fill(g_, kInfinity);
  for (Size row = 0; row < problem.rows; ++row)
    kernels.lower_to(problem.cost + row * problem.pitch, f_[row], problem.pitch, g_.data());
  for (Index col = 0; col < problem.cols; ++col) value += problem.b[col] * g_[col];
  return value;
}

void Guess::sweep(const simd::SmallProblem& problem, double epsilon) {
  const simd::Kernels& kernels = simd::kernels();
  const FlushSubnormals flush;
  const auto pitch = static_cast<Index>(simd::padded(problem.cols));
  kernel_.resize(Size{problem.rows} * pitch);
  for (Size row = 0; row < problem.rows; ++row) {
    const double* const cost = problem.cost + row * problem.pitch;
    kernels.f32.gibbs(cost, g_.data(), problem.cols, f_[row], 1 / epsilon,
                      kernel_.data() + row * pitch, cost);
  }
  u_.resize(problem.rows);
  b_.resize(pitch, 1);
  v_.assign(pitch, 1);
  log_v_.assign(pitch, 0);
  velocity_.assign(pitch, 0);
  for (int k = 0; k < kSweeps; ++k) {
    sums_.assign(pitch, 1e-30F);
    kernels.scale_rows(kernel_.data(), problem.rows, pitch, a_.data(), v_.data(), u_.data(),
                       sums_.data());
    kernels.rescale(b_.data(), sums_.data(), kMomentum, kMostLogScaling, pitch, velocity_.data(),
                    log_v_.data(), v_.data());
  }
  for (Index col = 0; col < problem.cols; ++col) {
    if (std::isfinite(log_v_[col])) g_[col] += epsilon * log_v_[col];
  }
}

}  // namespace kantor::pairwise
