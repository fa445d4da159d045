// Kernels of the entropic solver. Part of kernels.cpp.
#pragma once

#include "simd/level/common.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

template <class Real>
void exponentiate(Real* values, Size count) {
  for (Size k = 0; k < count; k += xsimd::batch<Real>::size) {
    store(xsimd::exp(load(values + k, count - k)), values + k, count - k);
  }
}

void logarithm(double* values, Size count) {
  for (Size k = 0; k < count; k += kWidth)
    store(xsimd::log(load(values + k, count - k)), values + k, count - k);
}

constexpr double kLn2 = 0.6931471805599453;

// The terms from `Degree` on of the Taylor series of 2^r, by Horner's rule.
template <class Real, int Degree = 0>
[[gnu::always_inline]] inline xsimd::batch<Real> exp2_series(xsimd::batch<Real> r) {
  constexpr int kLastDegree =
      sizeof(Real) == 4 ? 6 : 12;  // as accurate as the type, for |r| <= 1/2
  constexpr double kCoefficient = [] {
    double coefficient = 1;
    for (int k = 1; k <= Degree; ++k) coefficient *= kLn2 / k;
    return coefficient;
  }();
  const xsimd::batch<Real> term(static_cast<Real>(kCoefficient));
  if constexpr (Degree == kLastDegree) {
    return term;
  } else {
    return xsimd::fma(exp2_series<Real, Degree + 1>(r), r, term);
  }
}

// Half the time of a general exponential: what would be subnormal is zero, and nothing overflows.
template <class Real>
[[gnu::always_inline]] inline xsimd::batch<Real> exp2_or_zero(xsimd::batch<Real> power) {
  using Batch = xsimd::batch<Real>;
  using Bits = xsimd::as_unsigned_integer_t<Real>;
  constexpr int kMantissa = sizeof(Real) == 4 ? 23 : 52;
  constexpr Real kLimit = sizeof(Real) == 4 ? 124 : 1020;
  // Adding this rounds to an integer, and leaves that in the last bits.
  constexpr Real kRounder = 3 * static_cast<Real>(Bits{1} << (kMantissa - 1));
  const Batch bounded = xsimd::min(power, Batch(kLimit));
  const Batch shifted = bounded + kRounder;
  const Batch fraction = exp2_series<Real>(bounded - (shifted - kRounder));
  const auto bits =
      xsimd::bitwise_cast<Bits>(fraction) + (xsimd::bitwise_cast<Bits>(shifted) << kMantissa);
  return xsimd::select(power > Batch(-kLimit), xsimd::bitwise_cast<Real>(bits), Batch(0));
}

// The exponent is formed in double precision, where large costs and potentials cancel.
template <class Real>
void gibbs(const double* cost, const double* g, Index count, double least, double inverse,
           Real* out, const double* upcoming) {
  using Batch = xsimd::batch<Real>;
  constexpr Size kStep = Batch::size;
  const double scale = inverse / kLn2;
  const auto entries = [&](Size j, Size left) {
    alignas(64) double wide[kStep];
    alignas(64) Real powers[kStep];
    for (Size k = 0; k < kStep; k += kWidth) {
      __builtin_prefetch(upcoming + j + k, 0, 2);
      const Doubles reduced = load(cost + j + k, left - k) - load(g + j + k, left - k);
      ((least - reduced) * scale).store_aligned(wide + k);
    }
    for (Size k = 0; k < kStep; ++k) powers[k] = static_cast<Real>(wide[k]);
    return exp2_or_zero(Batch::load_aligned(powers));
  };
  Size j = 0;
  for (; j + kStep <= count; j += kStep) entries(j, kStep).store_unaligned(out + j);
  if (j < count) {
    const auto is_inside = Batch::batch_bool_type::from_mask((1U << (count - j)) - 1);
    xsimd::select(is_inside, entries(j, count - j), Batch(0)).store_unaligned(out + j);
    j += kStep;
  }
  for (; j < padded(count); j += kStep) Batch(0).store_unaligned(out + j);
}

template <class Real, int Rows>
void dot_rows(const Real* panel, Size pitch, const Real* v, double* out) {
  using Batch = xsimd::batch<Real>;
  // Short runs keep the error of a single-precision sum at a few roundings.
  constexpr Size kRun = 128 * Batch::size;
  for (int r = 0; r < Rows; ++r) out[r] = 0;
  for (Size first = 0; first < pitch; first += kRun) {
    Batch sums[Rows];
    for (Batch& sum : sums) sum = Batch(0);
    const Size last = first + kRun < pitch ? first + kRun : pitch;
    for (Size j = first; j < last; j += Batch::size) {
      const Batch scaling = Batch::load_unaligned(v + j);
      for (int r = 0; r < Rows; ++r)
        sums[r] = xsimd::fma(Batch::load_unaligned(panel + r * pitch + j), scaling, sums[r]);
    }
    for (int r = 0; r < Rows; ++r) out[r] += xsimd::reduce_add(sums[r]);
  }
}

template <class Real>
void dots(const Real* panel, Index rows, Size pitch, const Real* v, double* out) {
  if (rows == kTile) {
    dot_rows<Real, kTile>(panel, pitch, v, out);
    return;
  }
  for (Index r = 0; r < rows; ++r) dot_rows<Real, 1>(panel + r * pitch, pitch, v, out + r);
}

void add_to(double* sums, Doubles value) {
  (Doubles::load_unaligned(sums) + value).store_unaligned(sums);
}

void add_to(double* sums, Floats value) {
  const auto [low, high] = xsimd::widen(value);
  add_to(sums, low);
  add_to(sums + kWidth, high);
}

template <class Real, int Rows>
void add_some_rows(const Real* panel, Size pitch, const double* factors, double* sums,
                   const Real* upcoming) {
  using Batch = xsimd::batch<Real>;
  Batch scalings[Rows];
  for (int r = 0; r < Rows; ++r) scalings[r] = Batch(static_cast<Real>(factors[r]));
  for (Size j = 0; j < pitch; j += Batch::size) {
    Batch sum(0);
    for (int r = 0; r < Rows; ++r) {
      __builtin_prefetch(upcoming + r * pitch + j, 0, 2);
      sum = xsimd::fma(Batch::load_unaligned(panel + r * pitch + j), scalings[r], sum);
    }
    add_to(sums + j, sum);
  }
}

template <class Real>
void add_rows(const Real* panel, Index rows, Size pitch, const double* factors, double* sums,
              const Real* upcoming) {
  if (rows == kTile) {
    add_some_rows<Real, kTile>(panel, pitch, factors, sums, upcoming);
    return;
  }
  for (Index r = 0; r < rows; ++r)
    add_some_rows<Real, 1>(panel + r * pitch, pitch, factors + r, sums, upcoming);
}

Index select_below(const double* cost, const double* g, Index count, double cutoff, Index* found) {
  Index size = 0;
  Index j = 0;
  for (; j + kWidth <= count; j += kWidth) {
    for (auto selected = (difference(cost, g, j) <= Doubles(cutoff)).mask(); selected != 0;
         selected &= selected - 1) {
      found[size++] = j + __builtin_ctzll(selected);
    }
  }
  for (; j < count; ++j) {
    found[size] = j;
    size += static_cast<Index>(cost[j] - g[j] <= cutoff);
  }
  return size;
}

Moments moments(const double* row, const double* cost, const double* offset, Index count) {
  Doubles sum(0);
  Doubles weighted(0);
  for (Index j = 0; j < count; j += kWidth) {
    const Doubles mass = Doubles::load_unaligned(row + j);
    const Doubles value = load(cost + j, count - j) - load(offset + j, count - j);
    sum += mass;
    weighted += xsimd::select(mass > Doubles(0), mass * value, Doubles(0));
  }
  return {xsimd::reduce_add(sum), xsimd::reduce_add(weighted)};
}

double weigh_costs(const float* row, const double* v, const double* cost, Index count) {
  Doubles sums[2] = {Doubles(0), Doubles(0)};
  Size j = 0;
  for (; j + Size{Floats::size} <= count; j += Floats::size) {
    const auto halves = xsimd::widen(Floats::load_unaligned(row + j));
    for (Size half = 0; half < 2; ++half) {
      const Doubles scaled = Doubles::load_unaligned(v + j + half * kWidth) *
                             Doubles::load_unaligned(cost + j + half * kWidth);
      sums[half] = xsimd::select(halves[half] > Doubles(0),
                                 xsimd::fma(halves[half], scaled, sums[half]), sums[half]);
    }
  }
  double sum = xsimd::reduce_add(sums[0] + sums[1]);
  for (; j < count; ++j) sum += row[j] > 0 ? row[j] * v[j] * cost[j] : 0;
  return sum;
}

void modulate(double* row, const double* cost, const double* t, Index count, double constant,
              double slope, double power) {
  for (Index j = 0; j < count; j += kWidth) {
    const Doubles mass = Doubles::load_unaligned(row + j);
    const Doubles costs = load(cost + j, count - j);
    Doubles value = mass * (constant + slope * (load(t + j, count - j) - costs));
    if (power != 0) {
      const Doubles factor = power == -1 ? 1 / costs : xsimd::exp(power * xsimd::log(costs));
      // Coincident points have no direction between them; zero is a subgradient.
      value = xsimd::select(costs > Doubles(1e-300), value * factor, Doubles(0));
    }
    xsimd::select(mass > Doubles(0), value, Doubles(0)).store_unaligned(row + j);
  }
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
