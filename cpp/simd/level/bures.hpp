// Bures distances between small covariances, one pair to a lane. Part of kernels.cpp.
//
// The distance is the least `|F - G Q|` over orthogonal Q, for factors F F' and G G' of the two
// covariances. Kogbetliantz's method turns the columns of both until G'F is symmetric and, but for
// signs, positive semidefinite. What is left is a sum of squares, in which nothing cancels.
#pragma once

#include "simd/level/common.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

struct Rotation {
  Doubles cosine = 1.0;
  Doubles sine = 0.0;

  Rotation then(const Rotation& next) const {
    return {cosine * next.cosine - sine * next.sine, sine * next.cosine + cosine * next.sine};
  }

  void turn(Doubles& first, Doubles& second) const {
    const Doubles turned = xsimd::fma(cosine, first, sine * second);
    second = xsimd::fms(cosine, second, sine * first);
    first = turned;
  }
};

// The rotation that takes (x, y) to the first axis, or none in the lanes that do not need it.
Rotation to_axis(Doubles x, Doubles y, Doubles::batch_bool_type needed) {
  x = xsimd::select(needed, x, Doubles(1.0));
  y = xsimd::select(needed, y, Doubles(0.0));
  const Doubles inverse = 1.0 / xsimd::sqrt(xsimd::fma(x, x, y * y));
  return {x * inverse, y * inverse};
}

Doubles sign_of(Doubles value) { return xsimd::select(value < 0.0, Doubles(-1.0), Doubles(1.0)); }

class FactorPairs {
 public:
  // Lanes past `count` repeat the first pair. Each pair is scaled to entries of at most 1.
  FactorPairs(const double* const* f, const double* const* g, Index count, Index dims)
      : dims_(dims) {
    for (Index row = 0; row < dims; ++row) {
      for (Index col = 0; col < dims; ++col) {
        f_[col * dims + row] = gather(f, count, row * dims + col);
        g_[col * dims + row] = gather(g, count, row * dims + col);
      }
    }
    for (Index k = 0; k < dims * dims; ++k)
      unit_ = xsimd::max(unit_, xsimd::max(xsimd::abs(f_[k]), xsimd::abs(g_[k])));
    const Doubles inverse = 1.0 / unit_;
    for (Index k = 0; k < dims * dims; ++k) {
      f_[k] *= inverse;
      g_[k] *= inverse;
    }
  }

  // NaN if the sweeps do not settle; about six do.
  Doubles distance() {
    constexpr int kMostSweeps = 60;
    for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
      measure();
      bool has_turned = false;
      for (Index p = 0; p < dims_; ++p) {
        for (Index q = p + 1; q < dims_; ++q) has_turned = align(p, q) || has_turned;
      }
      if (!has_turned) return unit_ * xsimd::sqrt(residual_);
    }
    return __builtin_nan("");
  }

 private:
  // The rounding of a product of columns, relative to their squared lengths.
  static constexpr double kNoise = 2 * kEpsilon;
  // Keeps the squares that `to_axis` forms from vanishing.
  static constexpr double kNegligible = 1e-140;
  // Symmetric entries this far below the diagonal prove the product semidefinite.
  static constexpr double kDominance = 1e-3;
  // The share of the squared distance that one block's asymmetry may add.
  static constexpr double kExcess = 1e-17;

  static Doubles gather(const double* const* from, Index count, Index entry) {
    alignas(64) double lanes[kWidth];
    for (Index lane = 0; lane < kWidth; ++lane) lanes[lane] = from[lane < count ? lane : 0][entry];
    return Doubles::load_aligned(lanes);
  }

  Doubles* f(Index col) { return f_ + Size{col} * dims_; }
  Doubles* g(Index col) { return g_ + Size{col} * dims_; }

  void measure() {
    residual_ = 0.0;
    for (Index col = 0; col < dims_; ++col) {
      Doubles apart = 0.0;
      Doubles opposed = 0.0;
      for (Index row = 0; row < dims_; ++row) {
        const Doubles minus = f(col)[row] - g(col)[row];
        const Doubles plus = f(col)[row] + g(col)[row];
        apart = xsimd::fma(minus, minus, apart);
        opposed = xsimd::fma(plus, plus, opposed);
      }
      residual_ += xsimd::min(apart, opposed);
      noise_[col] = kNoise * (apart + opposed) + kNegligible;
    }
  }

  // Diagonalises the block of G'F on columns p and q. Tells whether any lane needed it.
  bool align(Index p, Index q) {
    Doubles* const f_p = f(p);
    Doubles* const f_q = f(q);
    Doubles* const g_p = g(p);
    Doubles* const g_q = g(q);
    Doubles pp = 0.0, pq = 0.0, qp = 0.0, qq = 0.0;
    for (Index row = 0; row < dims_; ++row) {
      pp = xsimd::fma(g_p[row], f_p[row], pp);
      pq = xsimd::fma(g_p[row], f_q[row], pq);
      qp = xsimd::fma(g_q[row], f_p[row], qp);
      qq = xsimd::fma(g_q[row], f_q[row], qq);
    }
    // Reflecting a column of G gives both diagonal entries one sign.
    const Doubles reflection = sign_of(pp) * sign_of(qq);
    qp *= reflection;
    qq *= reflection;

    const Doubles noise = noise_[p] + noise_[q];
    const Doubles skew = qp - pq;
    const Doubles trace = pp + qq;
    const auto is_skew = skew * skew > noise * noise + kExcess * residual_ * xsimd::abs(trace);
    const Doubles shear = qp + pq;
    const auto is_sheared = shear * shear > noise * noise + kDominance * kDominance * pp * qq;
    const auto is_due = is_skew || is_sheared;
    if (xsimd::none(is_due)) return false;

    const Rotation symmetrise =
        to_axis(xsimd::abs(trace), sign_of(trace) * skew, is_due && xsimd::abs(skew) > kNegligible);
    symmetrise.turn(pp, qp);
    symmetrise.turn(pq, qq);
    const Doubles gap = pp - qq;
    const Doubles twice = pq + qp;
    const Doubles adjacent = xsimd::abs(gap) + xsimd::sqrt(xsimd::fma(gap, gap, twice * twice));
    const Rotation of_f =
        to_axis(adjacent, sign_of(gap) * twice, is_sheared && adjacent > kNegligible);
    const Rotation of_g = symmetrise.then(of_f);
    for (Index row = 0; row < dims_; ++row) {
      g_q[row] *= reflection;
      of_f.turn(f_p[row], f_q[row]);
      of_g.turn(g_p[row], g_q[row]);
    }
    return true;
  }

  Index dims_;
  Doubles unit_ = 1e-300;
  Doubles residual_ = 0.0;
  Doubles noise_[kMostBuresDims];
  // Column after column.
  Doubles f_[kMostBuresDims * kMostBuresDims];
  Doubles g_[kMostBuresDims * kMostBuresDims];
};

void bures(const double* const* f, const double* const* g, Index count, Index dims, double* out) {
  for (Index k = 0; k < count; k += kWidth)
    store(FactorPairs(f + k, g + k, count - k, dims).distance(), out + k, count - k);
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
