// Kernels of convolutions, on `kLines` lines side by side, and of their inverse. Part of
// kernels.cpp.
#pragma once

#include "simd/level/gibbs.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

constexpr int kLineParts = kLines / kWidth;

Doubles line_part(const double* lines, Size y, Size part) {
  return Doubles::load_aligned(lines + y * kLines + part * kWidth);
}

Window find_window(const double* logs, const double* costs, Window inputs, double* top) {
  constexpr double kDepth = 42;
  constexpr double kLeastLog = -1e240;
  Doubles floor[kLineParts];
  for (Doubles& part : floor) part = Doubles(-kInfinity);
  for (Index y = inputs.first; y < inputs.last; ++y) {
    for (int part = 0; part < kLineParts; ++part)
      floor[part] = xsimd::max(floor[part], line_part(logs, y, part) - costs[y]);
  }
  for (int part = 0; part < kLineParts; ++part) {
    floor[part].store_aligned(top + part * kWidth);
    floor[part] = xsimd::max(floor[part] - kDepth, Doubles(kLeastLog));
  }
  const auto matters = [&](Index y) {
    Doubles::batch_bool_type any(false);
    for (int part = 0; part < kLineParts; ++part)
      any = any | (line_part(logs, y, part) - costs[y] >= floor[part]);
    return xsimd::any(any);
  };
  while (inputs.first < inputs.last && !matters(inputs.first)) ++inputs.first;
  while (inputs.first < inputs.last && !matters(inputs.last - 1)) --inputs.last;
  return inputs;
}

void weigh_lines(const double* logs, const double* costs, Window inputs, const double* top,
                 double* weights) {
  for (Size y = inputs.first; y < inputs.last; ++y) {
    for (int part = 0; part < kLineParts; ++part) {
      const Doubles exponent = (line_part(logs, y, part) - costs[y]) - line_part(top, 0, part);
      exp2_or_zero(exponent * (1 / kLn2)).store_aligned(weights + y * kLines + part * kWidth);
    }
  }
}

template <int Rows>
void sum_some_lines(const double* factors, Size pitch, const double* weights, Window inputs,
                    double* sums) {
  Doubles totals[Rows][kLineParts];
  for (auto& row : totals) {
    for (Doubles& total : row) total = Doubles(0);
  }
  for (Index y = inputs.first; y < inputs.last; ++y) {
    for (int r = 0; r < Rows; ++r) {
      const Doubles factor(factors[r * pitch + y]);
      for (int part = 0; part < kLineParts; ++part)
        totals[r][part] = xsimd::fma(factor, line_part(weights, y, part), totals[r][part]);
    }
  }
  for (int r = 0; r < Rows; ++r) {
    for (int part = 0; part < kLineParts; ++part)
      totals[r][part].store_aligned(sums + r * kLines + part * kWidth);
  }
}

void sum_lines(const double* factors, Size pitch, Index rows, const double* weights, Window inputs,
               double* sums) {
  constexpr int kRows = 8 / kLineParts;
  Size r = 0;
  for (; r + kRows <= rows; r += kRows)
    sum_some_lines<kRows>(factors + r * pitch, pitch, weights, inputs, sums + r * kLines);
  for (; r < rows; ++r)
    sum_some_lines<1>(factors + r * pitch, pitch, weights, inputs, sums + r * kLines);
}

Progress deconvolve(const Deconvolution& state, double momentum) {
  // A bin this empty counts for nothing. Momentum would take it on down, too far to fill again.
  const Doubles least_log(-60);
  const auto [targets, blurs, factors, logs, velocities, size] = state;
  Doubles error(0);
  Doubles agreement(0);
  for (Size j = 0; j < size; j += kWidth) {
    const Doubles target = Doubles::load_aligned(targets + j);
    const Doubles blurred = Doubles::load_aligned(blurs + j);
    const Doubles slope = Doubles::load_aligned(factors + j) * (target - blurred);
    // The log of their ratio to second order, and never above 2.
    const Doubles step = 2 * (target - blurred) / (target + blurred + 1e-100);
    const Doubles velocity = step + Doubles::load_aligned(velocities + j);
    error += xsimd::abs(slope);
    agreement = xsimd::fma(slope, velocity, agreement);
    const Doubles next = Doubles::load_aligned(logs + j) + step + momentum * velocity;
    xsimd::select(next > least_log, momentum * velocity, Doubles(0)).store_aligned(velocities + j);
    const Doubles log = xsimd::max(next, least_log);
    log.store_aligned(logs + j);
    exp2_or_zero(log * (1 / kLn2)).store_aligned(factors + j);
  }
  return {xsimd::reduce_add(error), xsimd::reduce_add(agreement)};
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
