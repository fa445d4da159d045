// What the entropic iteration is given, and what it asks of an engine.
//
// The iteration is written once, as templates over an engine, and runs unchanged on the CPU and
// inside a CUDA kernel. There every thread executes it in step: scalars are the same in all of
// them, and arrays are touched only in the engine's loops, each index by itself.
//
// Inside the iteration masses are in units of T and potentials in units of epsilon. With log
// scalings k and h the plan is exp(k[i] + h[j] - C[i, j] / epsilon); -inf marks an empty node.
//
// An engine provides:
//
//   rows(), cols()               the shape
//   allocate(n)                  n doubles that live as long as the solve
//   each(n, body)                body(i) for every i below n
//   sums<K>(n, body)             K sums, to which body(i, terms) adds
//   maximum(n, value)            the greatest value(i)
//   exp(values, n)               in place
//   set_epsilon(epsilon)
//   cost(i, j)                   one entry
//   mean_row(reach, out)         the mean of some rows, each less its least entry, leaving out
//                                what then exceeds `reach`. Returns the range of those least
//                                entries, or infinity if it did not look
//   evaluate(h, law, lse, log_c) lse[i] = log sum_j exp(h[j] - C / epsilon), and the log column
//                                sums of the plan whose row masses follow from `law`. May work in
//                                single precision; returns the log mass below which a column's
//                                sum is unreliable. Call p the rows of that plan, scaled to sum 1.
//   product(w, d, out)           out[j] = sum_i w[i] p[i, j] (p[i] . d)
//   squares(w, out)              out[j] = sum_i w[i] p[i, j]^2
//   precision()                  the relative error of those three
//   refine()                     switches them to double precision; false if they were
//   row_moments(h, offset, law, lse, mean, log_c)
//                                as `evaluate`, but reliable, and for empty rows too; also
//                                mean[i] = sum_j p[i, j] (C / epsilon - offset[j])
//   column_moments(k, offset, lse, mean)
//                                the same for the transposed cost
//   is_feasible()                false only if no plan avoids the forbidden pairs
//   count_step()                 reports progress; false if the solve is to stop
#pragma once

#include <cmath>
#include <cstdint>

#include "core/totals.hpp"
#include "core/types.hpp"

// Large functions stay out of line on the GPU, or each of their callers would hold a copy.
#ifdef __CUDACC__
#define KANTOR_SHARED __device__
#define KANTOR_OUTLINED __device__ __noinline__
#else
#define KANTOR_SHARED
#define KANTOR_OUTLINED
#endif

namespace kantor::sinkhorn {

// The log of an empty sum. It is finite, so that multiplying it by zero is harmless.
inline constexpr double kLogOfNothing = -1e250;

// The exponential of minus this is zero.
inline constexpr double kLogOfVanishing = 750;

// Costs more than this many epsilons above their neighbours are penalties, and set no scale.
inline constexpr double kPenalty = 1e7;

struct Settings {
  double epsilon = 1;

  // Infinite where the marginal is a constraint.
  double relax_a = kInfinity;
  double relax_b = kInfinity;

  // Zero to spend all of `max_iterations` and claim nothing.
  double tolerance = 0;
  std::int64_t max_iterations = 0;

  // The two sides are the same, and the cost is symmetric with a zero diagonal.
  bool is_symmetric = false;

  // The results will be rounded to single precision.
  bool is_single = false;

  // The engine holds a kernel for the final epsilon that is too good to give up for annealing.
  bool has_kernel = false;
};

// The weights, divided by T.
struct Marginals {
  // The caller scales `a` and `b` to `total_a` and `total_b`.
  KANTOR_SHARED Marginals(const double* a, const double* b, const Totals& totals, double tolerance)
      : a(a), b(b) {
    const double mean = totals.a == totals.b ? totals.a : std::sqrt(totals.a) * std::sqrt(totals.b);
    total_a = totals.a / mean;
    total_b = totals.b / mean;
    unit = mean / totals.divisor;
    if (!totals.is_partial()) return;

    // A side that had to move whole would leave the multiplier of the mass free to drift upward, so
    // a trace of it, well within the tolerance, always stays behind.
    const double trace = tolerance > 1e-11 ? 1e-4 * tolerance : tolerance > 0 ? 1e-15 : 1e-10;
    const double most = (total_a < total_b ? total_a : total_b) * (1 - trace);
    moved = totals.moved / mean < most ? totals.moved / mean : most;
  }

  const double* a;
  const double* b;
  double total_a;
  double total_b;
  double unit;  // T

  // In partial transport, the mass to move. Otherwise negative.
  double moved = -1;
};

// How much mass a row sends, given its log-sum-exp.
struct RowLaw {
  const double* a = nullptr;
  const double* log_a = nullptr;
  double softness = 0;  // epsilon / (epsilon + relax)
  bool is_capped = false;

  KANTOR_SHARED bool is_hard() const { return softness == 0 && !is_capped; }

  // The log of the mass over the weight.
  KANTOR_SHARED double log_ratio(double lse) const {
    return is_capped ? (lse < 0 ? lse : 0) : softness * lse;
  }

  // Its derivative.
  KANTOR_SHARED double slope(double lse) const { return is_capped ? (lse < 0 ? 1 : 0) : softness; }
};

// Where a solve writes its results, in the caller's units.
struct Results {
  double* cost;
  double* objective;
  double* marginal_error;
  std::int64_t* iterations;

  // Per row and per column.
  double* f;
  double* g;
  double* k;
  double* h;
  double* row_sums;
  double* col_sums;
  double* row_gradient;  // of the objective, in the weights
  double* col_gradient;
};

KANTOR_SHARED inline double lesser(double first, double second) {
  return second < first ? second : first;
}

KANTOR_SHARED inline double greater(double first, double second) {
  return second > first ? second : first;
}

}  // namespace kantor::sinkhorn
