// What the host asks of the GPU. Every pointer here is to device memory that the caller owns.
#pragma once

#include <cstdint>
#include <vector>

#include "core/totals.hpp"
#include "core/watch.hpp"
#include "sinkhorn/problem.hpp"

namespace kantor::cuda {

// Tiles are this many rows by this many columns.
inline constexpr Index kTile = 32;

// One run of numbers per problem. A stride of zero repeats the same run.
template <class T>
struct Runs {
  T* data = nullptr;
  Size stride = 0;

  constexpr T* operator[](Size problem) const { return data + problem * stride; }
};

// Points, one after another.
struct Cloud {
  Runs<const double> wide;

  // For work in single precision, else null. Both axes are padded with zeros: the points to whole
  // tiles, and their coordinates to `Cost::pitch`.
  Runs<const float> narrow;

  // The squared lengths of `narrow`, if the cost is to be found by matrix products.
  Runs<const float> norms;
};

struct Cost {
  enum class Kind : std::uint8_t { matrix32, matrix64, points };

  Kind kind = Kind::points;
  Index rows = 0;
  Index cols = 0;

  // The true cost is this times the stored or computed one.
  double scale = 1;

  Runs<const char> matrix;  // its stride counts bytes
  Size row_stride = 0;
  Size col_stride = 0;

  // Between points: the sum of absolute or of squared differences, to a power.
  Cloud x;
  Cloud y;
  Index dims = 0;
  Index pitch = 0;
  bool is_cityblock = false;
  double power = 1;

  constexpr bool allows_single() const {
    return kind == Kind::points ? x.narrow.data != nullptr : kind == Kind::matrix32;
  }

  // The cost of one problem, at the start of every run.
  constexpr Cost of(Size problem) const {
    const auto move_on = [problem](Cloud& cloud) {
      cloud = {{cloud.wide[problem]}, {cloud.narrow[problem]}, {cloud.norms[problem]}};
    };
    Cost one = *this;
    one.matrix = {matrix[problem]};
    move_on(one.x);
    move_on(one.y);
    return one;
  }

  constexpr Cost transposed() const {
    Cost other = *this;
    other.rows = cols;
    other.cols = rows;
    other.row_stride = col_stride;
    other.col_stride = row_stride;
    other.x = y;
    other.y = x;
    return other;
  }
};

// Where a launch runs.
struct Place {
  int device = 0;
  std::uintptr_t stream = 0;
};

// How a batch of solves is spread over the GPU.
struct Layout {
  int blocks = 0;
  int threads = 0;

  // Whether all blocks work on one problem at a time; otherwise each takes problems of its own.
  bool is_cooperative = false;

  Size doubles_per_group = 0;

  Size workspace_doubles() const { return doubles_per_group * (is_cooperative ? 1 : blocks); }
};

// The words by which host and device talk during a solve. They start at zero.
struct Control {
  std::int64_t stop;
  std::int64_t problems;
  std::int64_t steps;
};

// Each problem writes one row of each result: the scalars side by side, then the vectors.
enum Scalar : std::uint8_t {
  kStatus,
  kCost,
  kObjective,
  kError,
  kIterations,
  kIsPrecise,
  kScalars
};

struct SolveJob {
  Cost cost;
  Size count = 0;
  Runs<const double> a;  // null for uniform weights
  Runs<const double> b;
  WeightOptions weights;
  sinkhorn::Settings settings;

  // For a solve, potentials to start from or null. For an adjoint, the solve's column scalings.
  bool is_adjoint = false;
  Runs<const double> start;

  // A solve writes four vectors per side, in the order of `sinkhorn::Results`; an adjoint, two.
  Runs<double> scalars;
  Runs<double> per_row;
  Runs<double> per_col;

  Layout layout;
  double* workspace = nullptr;
  Control* control = nullptr;
};

// A use of `W = P * (alpha + beta * (s[i] + t[j] - C / epsilon)) * C ^ power`, where C in the last
// factor is the computed cost and `P = exp(k[i] + h[j] - C / epsilon)`.
struct PlanJob {
  enum class Use : std::uint8_t {
    store,        // write W to `out`
    store_sum,    // write the sum of all W to `out`
    product,      // W v
    differences,  // sum_j W[i, j] (x[i] - y[j])
    signs,        // sum_j W[i, j] sign(x[i] - y[j])
  };

  Cost cost;
  Size count = 0;
  Use use = Use::store;
  bool is_precise = false;
  double epsilon = 1;
  double power = 0;
  Runs<const double> k, h, alpha, beta, s, t;  // the last four may be null

  // C-ordered, in the precision of the work. Its stride counts bytes.
  Runs<const char> v;
  Index width = 0;

  // A matrix is stored in the precision of the work. A contraction is added, in doubles, to one of
  // `splits` parts, which start at zero and which the caller sums.
  void* out = nullptr;
  Index splits = 1;
};

// The functions below throw `std::bad_alloc` or `std::runtime_error` if a CUDA call fails.

// Zero without a driver.
int device_count();

std::vector<int> architectures();

Layout layout_for(const Cost& cost, Size count, const Place& place);

// Into how many parts a contraction's columns should be split to fill the GPU.
Index splits_for(const Cost& cost, Size count, const Place& place);

// One launch for the whole batch. Waits for it, passing on progress and requests to stop.
void solve(const SolveJob& job, const Place& place, Watch& watch);

// One launch, which it does not wait for.
void use_plan(const PlanJob& job, const Place& place);

}  // namespace kantor::cuda
