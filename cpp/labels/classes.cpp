// Targets that are one class each, with the logits in the caller's layout.
#include <array>
#include <numeric>
#include <utility>

#include "labels/methods.hpp"

namespace kantor::labels {
namespace {

constexpr Size kBlock = simd::kClassBlock;

// A row of fewer labels leaves most of its time to the sums across a register.
constexpr Index kLeastByRows = 24;

// What both methods are given.
template <class Real>
struct Job {
  const Classes<Real>& classes;
  MatrixView<Real> columns;
  double epsilon;
  double scale;  // of the gradients
};

// Solves a block of examples side by side, one in each lane.
template <class Real>
class ClassBlock {
 public:
  explicit ClassBlock(const Job<Real>& job) : job_(job), classes_(job.classes) {}

  void operator()(Size first, Size count, double* losses) {
    locate(first, count);
    gather_costs(first, count);
    read_logits(count);
    kernels<Real>().forced_block(classes_.labels, count, job_.epsilon, job_.scale, costs_.data(),
                                 values_.data(), losses_.data());
    std::copy_n(losses_.data(), count, losses);
    for (Size lane = 0; lane < count; ++lane) {
      if (!classes_.is_ignored(first + lane)) continue;
      losses[lane] = 0;
      for (Size i = 0; i < classes_.labels; ++i) values_[i * kBlock + lane] = 0;
    }
    write_gradients(count);
  }

 private:
  // Finds the first logit of each example; only of the first, if the others are next to it.
  void locate(Size first, Size count) {
    const Size inner = classes_.inner;
    Size place = first % inner;
    Size start = (first - place) * classes_.labels;
    is_adjacent_ = place + count <= inner;
    for (Size lane = 0; lane < (is_adjacent_ ? 1 : count); ++lane) {
      offsets_[lane] = start + place;
      if (++place < inner) continue;
      place = 0;
      start += classes_.labels * inner;
    }
  }

  void gather_costs(Size first, Size count) {
    for (Size lane = 0; lane < count; ++lane) {
      const Size k = first + lane;
      const Real* const costs = job_.columns.row(classes_.is_ignored(k) ? 0 : classes_.targets[k]);
      for (Size i = 0; i < classes_.labels; ++i) costs_[i * kBlock + lane] = costs[i];
    }
  }

  void read_logits(Size count) {
    for (Size i = 0; i < classes_.labels; ++i) {
      const Real* const from = classes_.logits + i * classes_.inner;
      Real* const to = values_.data() + i * kBlock;
      if (is_adjacent_) {
        std::copy_n(from + offsets_[0], count, to);
      } else {
        for (Size lane = 0; lane < count; ++lane) to[lane] = from[offsets_[lane]];
      }
    }
  }

  void write_gradients(Size count) {
    for (Size i = 0; i < classes_.labels; ++i) {
      const Real* const from = values_.data() + i * kBlock;
      Real* const to = classes_.gradients + i * classes_.inner;
      if (is_adjacent_) {
        std::copy_n(from, count, to + offsets_[0]);
      } else {
        for (Size lane = 0; lane < count; ++lane) to[offsets_[lane]] = from[lane];
      }
    }
  }

  const Job<Real>& job_;
  const Classes<Real>& classes_;
  Aligned<Real> costs_ = Aligned<Real>(classes_.labels * kBlock), values_ = costs_;
  Aligned<Real> losses_ = Aligned<Real>(kBlock);
  std::array<Size, kBlock> offsets_{};
  bool is_adjacent_ = false;
};

// Solves them one after another. The logits of each are adjacent.
template <class Real>
class ClassRows {
 public:
  explicit ClassRows(const Job<Real>& job) : job_(job) {}

  void operator()(Size first, Size count, double* losses) {
    const auto& [classes, columns, epsilon, scale] = job_;
    for (Size k = first; k < first + count; ++k) {
      Real* const gradient = classes.gradients + k * classes.labels;
      if (classes.is_ignored(k)) {
        losses[k - first] = 0;
        std::fill_n(gradient, classes.labels, 0);
      } else {
        losses[k - first] = kernels<Real>().forced_row(
            classes.labels, epsilon, scale, columns.row(classes.targets[k]),
            classes.logits + k * classes.labels, work_.get(), gradient);
      }
    }
  }

 private:
  const Job<Real>& job_;
  Buffer<Real> work_ = make_buffer<Real>(2 * simd::padded(job_.classes.labels));
};

// Returns the total loss, summed in an order that does not depend on the threads.
template <class Method, class Real>
double run_blocks(const Job<Real>& job, Team& team) {
  const Classes<Real>& classes = job.classes;
  const Size run = std::max<Size>(256 / classes.labels, 1) * kBlock;
  std::vector<double> totals((classes.count + run - 1) / run);
  run_with_state(
      std::ssize(totals), 2.0 * classes.count * (classes.labels + 2), team,
      [&] { return Method(job); },
      [&](Size task, Method& method) {
        std::array<double, kBlock> spare{};
        const Size last = std::min((task + 1) * run, classes.count);
        double total = 0;
        for (Size first = task * run; first < last; first += kBlock) {
          const Size count = std::min(kBlock, last - first);
          double* const losses = classes.losses != nullptr ? classes.losses + first : spare.data();
          method(first, count, losses);
          total += std::reduce(losses, losses + count);
        }
        totals[task] = total;
      });
  return std::reduce(totals.begin(), totals.end());
}

}  // namespace

template <class Real>
double class_losses(const Classes<Real>& classes, MatrixView<Real> columns, double epsilon,
                    bool is_mean, Team& team) {
  Size counted = classes.count;
  for (const std::int64_t target : std::span(classes.targets, classes.count)) {
    if (target == classes.ignored) {
      --counted;
    } else if (std::cmp_greater_equal(static_cast<std::uint64_t>(target), classes.labels)) {
      return kUnsolved;
    }
  }
  const auto divisor = static_cast<double>(is_mean ? std::max<Size>(counted, 1) : 1);
  const Job<Real> job{classes, columns, epsilon, 1 / divisor};
  const bool is_by_rows = classes.inner == 1 && classes.labels >= kLeastByRows;
  return (is_by_rows ? run_blocks<ClassRows<Real>>(job, team)
                     : run_blocks<ClassBlock<Real>>(job, team)) /
         divisor;
}

template double class_losses(const Classes<float>&, MatrixView<float>, double, bool, Team&);
template double class_losses(const Classes<double>&, MatrixView<double>, double, bool, Team&);

}  // namespace kantor::labels
