// A batch of predictions with their targets, and what every method for the loss does with them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "core/flush.hpp"
#include "core/team.hpp"
#include "simd/kernels.hpp"

namespace kantor::labels {

inline constexpr double kUnsolved = std::numeric_limits<double>::quiet_NaN();

template <class Real>
const simd::LabelKernels<Real>& kernels() {
  if constexpr (sizeof(Real) == sizeof(float)) {
    return simd::kernels().labels_f32;
  } else {
    return simd::kernels().labels_f64;
  }
}

// Positive masses on distinct labels. They sum to 1 unless the loss is relaxed.
struct Target {
  std::span<const std::int64_t> labels;
  std::span<const double> masses;

  Index size() const { return static_cast<Index>(labels.size()); }
};

struct Smoothing {
  double epsilon = 0;  // zero for the exact loss
  double tolerance = 0;

  // Infinite where the marginal is a constraint. The target's is relaxed only if the other is.
  double relax_a = kInfinity;
  double relax_b = kInfinity;

  bool is_relaxed() const { return relax_a < kInfinity; }
};

// A loss is NaN until it is known. Each method fills in the examples that it can vouch for, and
// leaves the rest, such as those with bad logits, to a more general one.
template <class Real>
struct Examples {
  Size count;
  Index labels;
  const Real* logits;
  simd::Link link;

  // The targets, as compressed rows.
  const std::int64_t* starts;
  const std::int64_t* target_labels;
  const double* target_masses;

  double* losses;
  Real* gradients;

  bool is_open(Size k) const { return std::isnan(losses[k]); }

  Target target(Size k) const {
    const auto size = static_cast<std::size_t>(starts[k + 1] - starts[k]);
    return {{target_labels + starts[k], size}, {target_masses + starts[k], size}};
  }
};

// The masses of one example, and room for its potentials. The vectors are padded.
template <class Real>
struct Prediction {
  Index labels;
  simd::Link link;
  Size size = simd::padded(labels);
  Aligned<Real> masses = Aligned<Real>(size);
  Aligned<Real> log_masses = Aligned<Real>(size);
  Aligned<Real> f = Aligned<Real>(size);

  bool read(const Real* logits) {
    return kernels<Real>().activate(link, logits, labels, masses.data(), log_masses.data());
  }

  bool read(const Examples<Real>& examples, Size k) { return read(examples.logits + k * labels); }

  // Returns the mean of `f`, which becomes the gradient in the logits of a softmax.
  double pull_back() { return kernels<Real>().pull_back(masses.data(), f.data(), size); }

  // Returns the loss for a target on one label, which leaves one plan.
  double force(const Real* costs, double epsilon) {
    std::copy_n(costs, size, f.data());
    if (epsilon > 0)
      kernels<Real>().soften(costs, 0, size, nullptr, log_masses.data(), epsilon, f.data());
    return pull_back();
  }

  void write(const Examples<Real>& examples, Size k, double loss) const {
    if (!std::isfinite(loss)) return;
    examples.losses[k] = loss;
    std::copy_n(f.data(), labels, examples.gradients + k * labels);
  }
};

// Runs `count` tasks, each on the state of its worker, which `make()` returns when first needed.
template <class Make, class Task>
void run_with_state(Size count, double work, Team& team, Make make, Task task) {
  const int workers = team.workers_for(work);
  std::vector<std::optional<decltype(make())>> states(workers);
  team.run(count, workers, [&](Size k, int worker) {
    const FlushSubnormals flush;
    auto& state = states[worker];
    task(k, state ? *state : state.emplace(make()));
  });
}

// Offers each open example with 1 to `most` labels in its target to a method that `make()` returns.
// `method(prediction, target)` returns the loss, or NaN, and leaves the gradient in `prediction.f`.
template <class Real, class Make>
void for_each_example(const Examples<Real>& examples, Index most, double work_each, Team& team,
                      Make make) {
  const Size run = std::max(static_cast<Size>(5e4 / work_each), Size{1});
  const auto is_offered = [&](Size k) {
    const Index size = examples.target(k).size();
    return examples.is_open(k) && size > 0 && size <= most;
  };
  double work = 0;
  for (Size k = 0; k < examples.count; ++k) work += is_offered(k) ? work_each : 0;
  if (work == 0) return;
  run_with_state(
      (examples.count + run - 1) / run, work, team,
      [&] { return std::pair(Prediction<Real>{examples.labels, examples.link}, make()); },
      [&](Size task, auto& state) {
        auto& [prediction, method] = state;
        for (Size k = task * run; k < std::min((task + 1) * run, examples.count); ++k) {
          if (is_offered(k) && prediction.read(examples, k))
            prediction.write(examples, k, method(prediction, examples.target(k)));
        }
      });
}

}  // namespace kantor::labels
