// Targets that are one class each, with the logits in the caller's layout.
#include <array>

#include "labels/methods.hpp"

namespace kantor::labels {
namespace {

constexpr Size kBlock = simd::kClassBlock;

// A row of fewer labels leaves most of its time to the sums across a register.
constexpr Index kLeastByRows = 48;

// Solves a block of examples side by side, one in each lane.
template <class Real>
class ClassBlock {
 public:
  ClassBlock(const Classes<Real>& classes, MatrixView<Real> columns, double epsilon)
      : classes_(classes), columns_(columns), epsilon_(epsilon) {}

  void operator()(Size first, Size count) {
    const Size labels = classes_.labels;
    const Size inner = classes_.inner;
    for (Size lane = 0; lane < count; ++lane) {
      const Size k = first + lane;
      offsets_[lane] = k / inner * labels * inner + k % inner;
      const Real* const costs = columns_.row(classes_.is_ignored(k) ? 0 : classes_.targets[k]);
      for (Size i = 0; i < labels; ++i) costs_[i * kBlock + lane] = costs[i];
    }
    const bool is_adjacent = offsets_[count - 1] - offsets_[0] == count - 1;

    for (Size i = 0; i < labels; ++i) {
      const Real* const from = classes_.logits + i * inner;
      Real* const to = values_.data() + i * kBlock;
      if (is_adjacent) {
        std::copy_n(from + offsets_[0], count, to);
      } else {
        for (Size lane = 0; lane < count; ++lane) to[lane] = from[offsets_[lane]];
      }
    }
    kernels<Real>().forced_block(labels, count, epsilon_, costs_.data(), values_.data(),
                                 losses_.data());

    for (Size lane = 0; lane < count; ++lane) {
      const bool is_ignored = classes_.is_ignored(first + lane);
      classes_.losses[first + lane] = is_ignored ? 0 : losses_[lane];
      for (Size i = 0; is_ignored && i < labels; ++i) values_[i * kBlock + lane] = 0;
    }
    for (Size i = 0; i < labels; ++i) {
      const Real* const from = values_.data() + i * kBlock;
      Real* const to = classes_.gradients + i * inner;
      if (is_adjacent) {
        std::copy_n(from, count, to + offsets_[0]);
      } else {
        for (Size lane = 0; lane < count; ++lane) to[offsets_[lane]] = from[lane];
      }
    }
  }

 private:
  const Classes<Real>& classes_;
  MatrixView<Real> columns_;
  double epsilon_;
  Aligned<Real> costs_ = Aligned<Real>(classes_.labels * kBlock), values_ = costs_;
  Aligned<Real> losses_ = Aligned<Real>(kBlock);
  std::array<Size, kBlock> offsets_{};
};

// Solves them one after another. The logits of each are adjacent.
template <class Real>
class ClassRows {
 public:
  ClassRows(const Classes<Real>& classes, MatrixView<Real> columns, double epsilon)
      : classes_(classes), columns_(columns), epsilon_(epsilon) {}

  void operator()(Size first, Size count) {
    const Index labels = classes_.labels;
    for (Size k = first; k < first + count; ++k) {
      if (classes_.is_ignored(k)) {
        classes_.losses[k] = 0;
        std::ranges::fill(prediction_.f, 0);
      } else {
        classes_.losses[k] = prediction_.read(classes_.logits + k * labels)
                                 ? prediction_.force(columns_.row(classes_.targets[k]), epsilon_)
                                 : kUnsolved;
      }
      std::copy_n(prediction_.f.data(), labels, classes_.gradients + k * labels);
    }
  }

 private:
  const Classes<Real>& classes_;
  MatrixView<Real> columns_;
  double epsilon_;
  Prediction<Real> prediction_{classes_.labels, simd::Link::softmax};
};

template <class Method, class Real>
void run_blocks(const Classes<Real>& classes, MatrixView<Real> columns, double epsilon,
                Team& team) {
  const Size run = std::max<Size>(256 / classes.labels, 1) * kBlock;
  run_with_state((classes.count + run - 1) / run, 2.0 * classes.count * classes.labels, team,
                 [&] { return Method(classes, columns, epsilon); },
                 [&](Size task, Method& method) {
                   const Size last = std::min((task + 1) * run, classes.count);
                   for (Size first = task * run; first < last; first += kBlock)
                     method(first, std::min(kBlock, last - first));
                 });
}

}  // namespace

template <class Real>
void class_losses(const Classes<Real>& classes, MatrixView<Real> columns, double epsilon,
                  Team& team) {
  if (classes.inner == 1 && classes.labels >= kLeastByRows) {
    run_blocks<ClassRows<Real>>(classes, columns, epsilon, team);
  } else {
    run_blocks<ClassBlock<Real>>(classes, columns, epsilon, team);
  }
}

template void class_losses(const Classes<float>&, MatrixView<float>, double, Team&);
template void class_losses(const Classes<double>&, MatrixView<double>, double, Team&);

}  // namespace kantor::labels
