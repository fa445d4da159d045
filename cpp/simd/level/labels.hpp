// Kernels for one prediction against a few labels, and the table of all those for labels.
// Part of kernels.cpp.
#pragma once

#include "simd/level/label_costs.hpp"
#include "simd/level/label_lanes.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

// Sums run in the working precision over this many labels, and in doubles beyond.
constexpr Size kLabelRun = 1024;

// A logit this far below the greatest has no mass. It is finite, so its product with zero is zero.
constexpr double kLeastLogit = -1e20;

// The exponential of a greater logit is left to the general solver.
constexpr double kMostLogit = 50;

template <class Real>
[[gnu::always_inline]] inline xsimd::batch<Real> exp_or_zero(xsimd::batch<Real> exponent) {
  return exp2_or_zero(exponent * static_cast<Real>(1 / kLn2));
}

constexpr Size run_end(Size first, Size size) {
  return first + kLabelRun < size ? first + kLabelRun : size;
}

template <class Real, class Term>
[[gnu::always_inline]] inline double sum_over(Size size, Term term) {
  using Batch = xsimd::batch<Real>;
  double total = 0;
  for (Size first = 0; first < size; first += kLabelRun) {
    Batch sum(0);
    for (Size i = first; i < run_end(first, size); i += Batch::size) sum += term(i);
    total += xsimd::reduce_add(sum);
  }
  return total;
}

template <class Real>
void softmax(Real top, Size size, Real* masses, Real* log_masses) {
  using Batch = xsimd::batch<Real>;
  const double total = sum_over<Real>(size, [&](Size i) {
    const Batch logit = xsimd::max(Batch::load_unaligned(log_masses + i) - top, Batch(kLeastLogit));
    const Batch mass = exp_or_zero(logit);
    logit.store_unaligned(log_masses + i);
    mass.store_unaligned(masses + i);
    return mass;
  });
  const auto share = static_cast<Real>(1 / total);
  const auto log_total = static_cast<Real>(__builtin_log(total));
  for (Size i = 0; i < size; i += Batch::size) {
    (Batch::load_unaligned(masses + i) * share).store_unaligned(masses + i);
    (Batch::load_unaligned(log_masses + i) - log_total).store_unaligned(log_masses + i);
  }
}

template <class Real>
bool activate(Link link, const Real* logits, Index count, Real* masses, Real* log_masses) {
  using Batch = xsimd::batch<Real>;
  constexpr Real kEndless = static_cast<Real>(kInfinity);
  const Size size = padded(count);
  for (Size i = size - 16; i < size; ++i) log_masses[i] = -kEndless;
  __builtin_memcpy(log_masses, logits, count * sizeof(Real));

  Batch highest(-kEndless);
  typename Batch::batch_bool_type is_valid(true);
  for (Size i = 0; i < size; i += Batch::size) {
    const Batch logit = Batch::load_unaligned(log_masses + i);
    highest = xsimd::max(highest, logit);
    is_valid = is_valid & (logit < Batch(kEndless));
  }
  const Real top = xsimd::reduce_max(highest);
  if (!xsimd::all(is_valid) || top == -kEndless) return false;

  if (link == Link::softmax) {
    softmax(top, size, masses, log_masses);
    return true;
  }
  for (Size i = 0; i < size; i += Batch::size) {
    Batch logit = xsimd::max(Batch::load_unaligned(log_masses + i), Batch(kLeastLogit));
    if (link == Link::sigmoid)
      logit = xsimd::min(logit, Batch(0)) - xsimd::log1p(exp_or_zero(-xsimd::abs(logit)));
    logit.store_unaligned(log_masses + i);
    exp_or_zero(logit).store_unaligned(masses + i);
  }
  return link == Link::sigmoid || top < kMostLogit;
}

template <class Real>
double pull_back(const Real* masses, Real* f, Size size) {
  using Batch = xsimd::batch<Real>;
  const double mean = sum_over<Real>(size, [&](Size i) {
    return Batch::load_unaligned(masses + i) * Batch::load_unaligned(f + i);
  });
  // The rounding of the mean would be all of the gradient at a label with nearly all the mass.
  const auto centred = [&](Size i) {
    return Batch::load_unaligned(f + i) - static_cast<Real>(mean);
  };
  const auto rest = static_cast<Real>(
      sum_over<Real>(size, [&](Size i) { return Batch::load_unaligned(masses + i) * centred(i); }));
  for (Size i = 0; i < size; i += Batch::size)
    (Batch::load_unaligned(masses + i) * (centred(i) - rest)).store_unaligned(f + i);
  return mean;
}

// The same steps as `softmax` and `pull_back`, with an example in each lane.
template <class Real>
void forced_block(Size labels, Size count, double epsilon, Real* costs, Real* values,
                  Real* losses) {
  using Batch = xsimd::batch<Real>;
  constexpr Size kStep = kClassBlock / Batch::size;
  const Batch zero(0), endless(static_cast<Real>(kInfinity));
  const Size end = labels * kStep;
  for (Size lane = 0; lane < count; lane += Batch::size) {
    auto* const f = reinterpret_cast<Batch*>(costs + lane);
    auto* const value = reinterpret_cast<Batch*>(values + lane);
    Batch top = -endless;
    typename Batch::batch_bool_type is_valid(true);
    for (Size i = 0; i < end; i += kStep) {
      top = xsimd::max(top, value[i]);
      is_valid = is_valid & (value[i] < endless);
    }

    // Light masses are summed apart, so that they are not rounded against the greatest.
    Batch heavy(0), light(0), mean(0);
    for (Size i = 0; i < end; i += kStep) {
      const Batch logit = xsimd::max(value[i] - top, Batch(kLeastLogit));
      value[i] = exp_or_zero(logit);
      heavy += xsimd::select(logit < zero, zero, value[i]);
      light += xsimd::select(logit < zero, value[i], zero);
      f[i] = xsimd::fma(logit, Batch(static_cast<Real>(epsilon)), f[i]);
      mean = xsimd::fma(value[i], f[i], mean);
    }
    const Batch share = 1 / (heavy + light);
    mean *= share;

    Batch rest(0);
    for (Size i = 0; i < end; i += kStep) rest = xsimd::fma(value[i], f[i] - mean, rest);
    rest *= share;
    for (Size i = 0; i < end; i += kStep) value[i] *= share * (f[i] - mean - rest);

    Batch loss = mean + rest;
    if (epsilon > 0) loss -= static_cast<Real>(epsilon) * xsimd::log1p(heavy - 1 + light);
    xsimd::select(is_valid & (top > -endless), loss, Batch(static_cast<Real>(__builtin_nan(""))))
        .store_aligned(losses + lane);
  }
}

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
