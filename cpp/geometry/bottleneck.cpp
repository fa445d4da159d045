// Bisection on the length allowed. On a line, a plan within a length exists if and only if the
// greedy one, in which each source takes the lowest targets that it can reach, does not run out.
#include "geometry/bottleneck.hpp"

#include <cmath>

#include "core/sum.hpp"

namespace kantor::geometry {
namespace {

struct Outcome {
  bool is_feasible;
  // The plan's longest step or, without a plan, a step that every plan reaches or exceeds.
  Step step;
};

Outcome place_greedily(SortedAtoms sources, SortedAtoms targets, double limit) {
  const auto step = [&](Size from, Size to) {
    const bool exists = 0 <= to && to < std::ssize(targets.positions);
    return Step{exists ? std::abs(targets.positions[to] - sources.positions[from]) : kInfinity,
                from, to};
  };
  Step longest{-1};
  const auto take = [&](Step taken) {
    if (taken.length > longest.length) longest = taken;
  };
  const Size count = std::ssize(targets.positions);
  Size next = 0;

  // A run of sources has used up all the targets within its reach, but for `spare` in the last.
  // Each run has a sum of its own, so a light one is not lost in the rounding of heavy ones.
  CompensatedSum spare;
  Step below_run = step(0, -1);
  for (Size i = 0; i < std::ssize(sources.positions); ++i) {
    const double x = sources.positions[i];
    if (next > 0 && x - targets.positions[next - 1] <= limit) {
      take(step(i, next - 1));
    } else {
      while (next < count && x - targets.positions[next] > limit) ++next;
      spare = {};
      below_run = step(i, next - 1);
    }
    spare.add(-sources.weights[i]);
    for (; spare.value() < 0; ++next) {
      const Step further = step(i, next);
      if (next == count || further.length > limit)
        return {false, further.length < below_run.length ? further : below_run};
      take(further);
      spare.add(targets.weights[next]);
    }
  }
  return {true, longest};
}

}  // namespace

Step longest_forced_step(SortedAtoms sources, SortedAtoms targets, double enough, Watch& watch) {
  Outcome outcome = place_greedily(sources, targets, enough);
  if (outcome.is_feasible) return outcome.step;
  double least = outcome.step.length;
  Step best = place_greedily(sources, targets, kInfinity).step;
  // The plan in sorted order is usually the best, so the first try is just short of it.
  double limit = std::nextafter(best.length, 0.0);
  while (least < best.length) {
    watch.poll();
    outcome = place_greedily(sources, targets, limit);
    if (outcome.is_feasible) {
      best = outcome.step;
    } else {
      least = outcome.step.length;
    }
    const double below_best = std::nextafter(best.length, 0.0);
    limit = least + (below_best - least) / 2;
  }
  return best;
}

}  // namespace kantor::geometry
