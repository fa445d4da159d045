// The vector kernels of the loss over labels. Part of the table in kernels.hpp.
#pragma once

#include <cstdint>

#include "core/types.hpp"

namespace kantor::simd {

// Embeddings are stored in tiles: the first coordinate of this many labels, then the second, ...
inline constexpr int kLabelTile = 32;

// A kernel that rows share is stored in square blocks of this side, so it reads well either way.
inline constexpr int kLabelBlock = 16;

// Examples with one class each are solved this many at a time.
inline constexpr int kClassBlock = 64;

// How many earlier steps the shared iteration mixes.
inline constexpr int kLaneMemory = 6;

// How logits give masses.
enum class Link : std::uint8_t { softmax, sigmoid, exp };

// The costs from every label to a few. `size` is padded, and the padding is finite.
template <class Real>
struct Columns {
  const Real* const* costs;
  Index count;
  Size size;
};

// The cost between embeddings is `(unit * distance) ^ power`.
struct EmbeddingMetric {
  Index dims;
  bool cityblock;
  double unit;
  double power;
};

// As many entropic problems as a register has lanes, on one kernel. The arrays have a register for
// each of `size` labels, and those with a label's mass are zero in the padding.
template <class Real>
struct Lanes {
  Size size;

  // How far relaxed marginals give way: epsilon / (relax_a + epsilon) and epsilon / relax_b. Then
  // `a` and `b` are the masses to the powers 1 - give_a and 1 / (1 + give_b), scaled to total 1.
  double give_a;
  double give_b;

  // A lane is unsolved if its potentials may be off by more than this many epsilons, on average.
  double most_movement;

  const Real* kernel;
  const Real* start;  // the first g / epsilon - log b: a number for each label
  const Real* a;
  const Real* b;
  Real* log_sums;    // out: log sum_j exp((g[j] - C[i, j]) / epsilon), with g as below
  Real* work;        // `kLaneArrays` arrays
  Real* potentials;  // out: one register, the soft mean of g / epsilon - log b; NaN if unsolved
};

inline constexpr int kLaneArrays = 11 + 2 * kLaneMemory;

// The lighter masses of a relaxed problem are raised to this, since its plan may favour them.
inline constexpr double kLeastLaneMass = 1e-30;

// Vectors over labels are padded, and have no mass in the padding.
template <class Real>
struct LabelKernels {
  int lanes;

  // Reads `count` logits. False if one is NaN or +inf, or if all are -inf.
  bool (*activate)(Link link, const Real* logits, Index count, Real* masses, Real* log_masses);

  // Returns the mean of `f` under `masses`, and replaces `f` by that mean's gradient in the logits.
  double (*pull_back)(const Real* masses, Real* f, Size size);

  // Solves `count` examples with one class each. The arrays have a row of `kClassBlock` for each
  // label. `values` goes from logits to gradients, and `costs` is overwritten. Bad logits give NaN.
  // The gradients are multiplied by `scale`.
  void (*forced_block)(Size labels, Size count, double epsilon, double scale, Real* costs,
                       Real* values, Real* losses);

  // Solves one such example, of at least 16 labels, and returns its loss. Nothing is padded but
  // `work`, which has room for two vectors.
  double (*forced_row)(Size labels, double epsilon, double scale, const Real* costs,
                       const Real* logits, Real* work, Real* gradient);

  // Returns W1 to `demands`, of any total, for labels that are `gaps` short of the next; NaN for
  // bad demands. Those are overwritten. Only the `gradient`, which is times `scale`, has no
  // padding.
  double (*cumulate)(Index labels, const Real* masses, const double* gaps, double scale,
                     double* demands, Real* gradient);

  // `least[i] = min_j (C[i, j] - g[j])`; also that j, and the margin of the runner-up.
  void (*assign)(const Columns<Real>& columns, const Real* g, Real* least, Real* nearest,
                 Real* margins);

  // The same `least`, and `kernel[j, i] = exp((least[i] + g[j] - C[i, j]) / epsilon)`.
  void (*gibbs)(const Columns<Real>& columns, const Real* g, double epsilon, Real* least,
                Real* kernel);

  // With `S = v' kernel`, `pairs[j, k] = sum_i masses[i] kernel[j, i] kernel[k, i] / S[i]^2`, for
  // k up to j.
  void (*overlaps)(const Real* kernel, Index count, Size size, const Real* v, const Real* masses,
                   double* pairs);

  // `f[i] += epsilon * (log_masses[i] - log S[i])`
  void (*soften)(const Real* kernel, Index count, Size size, const Real* v, const Real* log_masses,
                 double epsilon, Real* f);

  // With that `f`, `sent[i] = masses[i] exp((offset - f[i]) / penalty)`. Returns its total.
  double (*send)(const Real* f, const Real* log_masses, Size size, double offset, double penalty,
                 Real* sent);

  // Returns the total of `weight * (masses - sent)`, and replaces `f` by those terms, carried back
  // from the logarithms of the masses to the logits.
  double (*withhold)(Link link, const Real* masses, const Real* log_masses, Size size,
                     double offset, double penalty, double weight, Real* f);

  // The costs from one tile of labels to `count` points, into rows `pitch` apart.
  void (*embedding_costs)(const EmbeddingMetric& metric, const Real* tile, const Real* points,
                          Size count, Real* out, Size pitch);

  // Writes column `j` of the kernel of `Lanes`, from costs that are at least `lowest`. Returns
  // the `start` that evens out its total.
  Real (*lane_kernel)(const Real* costs, Index j, Index labels, double lowest, double epsilon,
                      Real* kernel);

  // Iterates until each lane's marginal error is at most `tolerance`, or it has to give up. Calls
  // `poll(context)` on each sweep.
  void (*solve_lanes)(const Lanes<Real>& lanes, double tolerance, int most_sweeps,
                      void (*poll)(void*), void* context);
};

}  // namespace kantor::simd
