// Kernels for one prediction against a few labels, and the table of all those for labels.
// Part of kernels.cpp.
#pragma once

#include "simd/level/label_classes.hpp"
#include "simd/level/label_costs.hpp"
#include "simd/level/label_lanes.hpp"
#include "simd/level/label_line.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

template <class Real>
[[gnu::always_inline]] inline xsimd::batch<Real> reduced_costs(const Columns<Real>& columns,
                                                               const Real* g, Index j, Size i) {
  return xsimd::batch<Real>::load_unaligned(columns.costs[j] + i) - g[j];
}

template <class Real>
void assign(const Columns<Real>& columns, const Real* g, Real* least, Real* nearest,
            Real* margins) {
  using Batch = xsimd::batch<Real>;
  for (Size i = 0; i < columns.size; i += Batch::size) {
    Batch best = reduced_costs(columns, g, 0, i);
    Batch second(static_cast<Real>(kInfinity));
    Batch index(0);
    for (Index j = 1; j < columns.count; ++j) {
      const Batch reduced = reduced_costs(columns, g, j, i);
      index = xsimd::select(reduced < best, Batch(static_cast<Real>(j)), index);
      second = xsimd::min(second, xsimd::max(best, reduced));
      best = xsimd::min(best, reduced);
    }
    best.store_unaligned(least + i);
    index.store_unaligned(nearest + i);
    (second - best).store_unaligned(margins + i);
  }
}

template <class Real>
void column_gibbs(const Columns<Real>& columns, const Real* g, double epsilon, Real* least,
                  Real* kernel) {
  using Batch = xsimd::batch<Real>;
  const auto scale = static_cast<Real>(1 / (epsilon * kLn2));
  for (Size i = 0; i < columns.size; i += Batch::size) {
    Batch best = reduced_costs(columns, g, 0, i);
    for (Index j = 1; j < columns.count; ++j)
      best = xsimd::min(best, reduced_costs(columns, g, j, i));
    best.store_unaligned(least + i);
    for (Index j = 0; j < columns.count; ++j) {
      exp2_or_zero((best - reduced_costs(columns, g, j, i)) * scale)
          .store_unaligned(kernel + j * columns.size + i);
    }
  }
}

template <class Real>
[[gnu::always_inline]] inline xsimd::batch<Real> scaled_sum(const Real* kernel, Index count,
                                                            Size size, const Real* v) {
  using Batch = xsimd::batch<Real>;
  Batch sum(0);
  for (Index j = 0; j < count; ++j)
    sum = xsimd::fma(Batch::load_unaligned(kernel + j * size), Batch(v[j]), sum);
  return sum;
}

// Adds the weighted products of `Rows` columns from `j` with `Cols` columns from `k`, over `length`
// labels. On the diagonal, only the lower triangle is formed.
template <class Real, int Rows, int Cols, bool IsDiagonal>
void add_overlaps(const Real* kernel, Index count, Size size, Index j, Index k, const Real* weights,
                  Size length, double* pairs) {
  using Batch = xsimd::batch<Real>;
  Batch sums[Rows][Cols];
  for (auto& row : sums) {
    for (Batch& sum : row) sum = Batch(0);
  }
  for (Size i = 0; i < length; i += Batch::size) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      const Batch weighted =
          Batch::load_aligned(weights + i) * Batch::load_unaligned(kernel + (j + r) * size + i);
#pragma GCC unroll 8
      for (int c = 0; c < (IsDiagonal ? r + 1 : Cols); ++c) {
        const Batch other = Batch::load_unaligned(kernel + (k + c) * size + i);
        sums[r][c] = xsimd::fma(weighted, other, sums[r][c]);
      }
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 8
    for (int c = 0; c < (IsDiagonal ? r + 1 : Cols); ++c)
      pairs[(j + r) * count + k + c] += xsimd::reduce_add(sums[r][c]);
  }
}

constexpr int kOverlapSide = kRegisters == 32 ? 4 : 3;

// Adds one band of the triangle: up to `kOverlapSide` rows from `j`.
template <class Real, int Rows = kOverlapSide>
void add_overlap_band(const Real* kernel, Index count, Size size, Index j, const Real* weights,
                      Size length, double* pairs) {
  if constexpr (Rows > 1) {
    if (j + Rows > count) {
      add_overlap_band<Real, Rows - 1>(kernel, count, size, j, weights, length, pairs);
      return;
    }
  }
  for (Index k = 0; k < j; k += kOverlapSide) {
    add_overlaps<Real, Rows, kOverlapSide, false>(kernel, count, size, j, k, weights, length,
                                                  pairs);
  }
  add_overlaps<Real, Rows, Rows, true>(kernel, count, size, j, j, weights, length, pairs);
}

template <class Real>
void overlaps(const Real* kernel, Index count, Size size, const Real* v, const Real* masses,
              double* pairs) {
  using Batch = xsimd::batch<Real>;
  for (Index k = 0; k < count * count; ++k) pairs[k] = 0;
  for (Size first = 0; first < size; first += kLabelRun) {
    alignas(64) Real weights[kLabelRun];
    const Size length = run_end(first, size) - first;
    for (Size i = 0; i < length; i += Batch::size) {
      const Batch sum = scaled_sum(kernel + first + i, count, size, v);
      (Batch::load_unaligned(masses + first + i) / (sum * sum)).store_aligned(weights + i);
    }
    for (Index j = 0; j < count; j += kOverlapSide)
      add_overlap_band(kernel + first, count, size, j, weights, length, pairs);
  }
}

template <class Real>
void soften(const Real* kernel, Index count, Size size, const Real* v, const Real* log_masses,
            double epsilon, Real* f) {
  using Batch = xsimd::batch<Real>;
  for (Size i = 0; i < size; i += Batch::size) {
    Batch log_scaling = Batch::load_unaligned(log_masses + i);
    if (count > 0) log_scaling -= xsimd::log(scaled_sum(kernel + i, count, size, v));
    xsimd::fma(log_scaling, Batch(static_cast<Real>(epsilon)), Batch::load_unaligned(f + i))
        .store_unaligned(f + i);
  }
}

template <class Real>
[[gnu::always_inline]] inline xsimd::batch<Real> growth_of(const Real* f, double offset,
                                                           double penalty) {
  return (static_cast<Real>(offset) - xsimd::batch<Real>::load_unaligned(f)) *
         static_cast<Real>(1 / penalty);
}

template <class Real>
double send(const Real* f, const Real* log_masses, Size size, double offset, double penalty,
            Real* sent) {
  using Batch = xsimd::batch<Real>;
  return sum_over<Real>(size, [&](Size i) {
    const Batch mass =
        exp_or_zero(Batch::load_unaligned(log_masses + i) + growth_of(f + i, offset, penalty));
    mass.store_unaligned(sent + i);
    return mass;
  });
}

template <class Real>
double withhold(Link link, const Real* masses, const Real* log_masses, Size size, double offset,
                double penalty, double weight, Real* f) {
  using Batch = xsimd::batch<Real>;
  // The difference is taken as a share of the larger mass, so it neither cancels nor overflows.
  const double total = sum_over<Real>(size, [&](Size i) {
    const Batch growth = growth_of(f + i, offset, penalty);
    const Batch larger =
        exp_or_zero(Batch::load_unaligned(log_masses + i) + xsimd::max(growth, Batch(0)));
    const Batch share = xsimd::copysign(xsimd::expm1(-xsimd::abs(growth)), -growth);
    const Batch term = static_cast<Real>(weight) * larger * share;
    term.store_unaligned(f + i);
    return term;
  });
  for (Size i = 0; i < size && link != Link::exp; i += Batch::size) {
    const Batch term = Batch::load_unaligned(f + i);
    if (link == Link::softmax) {
      (term - Batch::load_unaligned(masses + i) * static_cast<Real>(total)).store_unaligned(f + i);
    } else {
      (term * -xsimd::expm1(Batch::load_unaligned(log_masses + i))).store_unaligned(f + i);
    }
  }
  return total;
}

template <class Real>
constexpr LabelKernels<Real> kLabelKernels = {
    .lanes = xsimd::batch<Real>::size,
    .activate = activate<Real>,
    .pull_back = pull_back<Real>,
    .forced_block = forced_block<Real>,
    .forced_row = forced_row<Real>,
    .cumulate = cumulate<Real>,
    .assign = assign<Real>,
    .gibbs = column_gibbs<Real>,
    .overlaps = overlaps<Real>,
    .soften = soften<Real>,
    .send = send<Real>,
    .withhold = withhold<Real>,
    .embedding_costs = embedding_costs<Real>,
    .lane_kernel = lane_kernel<Real>,
    .solve_lanes = solve_lanes<Real>,
};

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
