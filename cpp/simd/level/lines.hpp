// Kernels of log-domain convolutions, on `kLines` lines side by side. Part of kernels.cpp.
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

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
