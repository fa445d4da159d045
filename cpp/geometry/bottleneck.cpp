// The plan in sorted order is the best one, so its longest move is the answer unless rounding could
// decide it. Then the length is bisected: a plan within a length exists if and only if the greedy
// one, in which each source takes the lowest targets that it can reach, does not run out.
#include "geometry/bottleneck.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "core/levels.hpp"
#include "simplex/line_plan.hpp"

namespace kantor::geometry {
namespace {

// One side's points that have weight, in increasing order.
struct Atoms {
  // The total is so large that the lightest weights keep their digits.
  static constexpr double kTotal = 0x1p900;

  // It takes two factors, since their product could overflow.
  double weight(Size rank) const {
    const double given = weights.data != nullptr ? weights[sorted[rank].index] : 1;
    return std::max(given * boost * unit, 1 / kTotal);
  }

  VectorView<double> weights;
  double boost = 1;
  double unit = 1;
  simplex::Sorted sorted;  // empty if the input is invalid
  std::vector<Step> steps;
};

Atoms sort_atoms(VectorView<double> positions, VectorView<double> weights, Watch& watch) {
  Atoms atoms{weights, 1, 1, filled<Keyed<double>>(positions.size), {}};
  Size count = 0;
  double heaviest = 0;
  for (Index k = 0; k < positions.size; ++k) {
    const double weight = weights.data != nullptr ? weights[k] : 1;
    if (!(weight >= 0 && weight < kInfinity && std::isfinite(positions[k]))) return {};
    heaviest = std::max(heaviest, weight);
    if (weight > 0) atoms.sorted[count++] = {positions[k], k};
  }
  atoms.sorted.resize(count);
  if (count == 0) return atoms;
  sort_by_key(atoms.sorted, watch, Spread::evenly);

  const int exponent = std::ilogb(Atoms::kTotal) - std::ilogb(heaviest);
  atoms.boost = std::ldexp(1.0, exponent / 2);
  atoms.unit = std::ldexp(1.0, exponent - exponent / 2);
  atoms.steps = filled<Step>(count);
  for (Size k = 0; k < count; ++k) atoms.steps[k] = {atoms.sorted[k].key, atoms.weight(k)};
  atoms.unit *= Atoms::kTotal / accumulate_levels(atoms.steps, kUnderOne);
  return atoms;
}

struct Outcome {
  bool is_feasible;
  // The plan's longest move or, without a plan, one that every plan reaches or exceeds.
  Move move;
};

Outcome place_greedily(const Atoms& sources, const Atoms& targets, double kept, double limit) {
  const auto move = [&](Size from, Size to) {
    const bool exists = 0 <= to && to < std::ssize(targets.sorted);
    return Move{exists ? std::abs(targets.sorted[to].key - sources.sorted[from].key) : kInfinity,
                static_cast<Index>(from), static_cast<Index>(to)};
  };
  Move longest{-1};
  const auto take = [&](Move taken) {
    if (taken.length > longest.length) longest = taken;
  };
  const Size count = std::ssize(targets.sorted);
  Size next = 0;

  // A run of sources has used up all the targets within its reach, but for `spare` in the last.
  // Each run has a sum of its own, so a light one is not lost in the rounding of heavy ones.
  CompensatedSum spare;
  Move below_run = move(0, -1);
  for (Size i = 0; i < std::ssize(sources.sorted); ++i) {
    const double x = sources.sorted[i].key;
    if (next > 0 && x - targets.sorted[next - 1].key <= limit) {
      take(move(i, next - 1));
    } else {
      while (next < count && x - targets.sorted[next].key > limit) ++next;
      spare = {};
      below_run = move(i, next - 1);
    }
    spare.add(-kept * sources.weight(i));
    for (; spare.value() < 0; ++next) {
      const Move further = move(i, next);
      if (next == count || further.length > limit)
        return {false, further.length < below_run.length ? further : below_run};
      take(further);
      spare.add(targets.weight(next));
    }
  }
  return {true, longest};
}

// The longest move of a plan that places `sources` in `targets`, with that move as short as can be.
// If no move need exceed `enough`, the result is the longest of some plan that has none longer.
Move longest_forced_move(const Atoms& sources, const Atoms& targets, double kept, double enough,
                         Watch& watch) {
  Outcome outcome = place_greedily(sources, targets, kept, enough);
  if (outcome.is_feasible) return outcome.move;
  double least = outcome.move.length;
  Move best = place_greedily(sources, targets, kept, kInfinity).move;
  // The plan in sorted order is usually the best, so the first try is just short of it.
  double limit = std::nextafter(best.length, 0.0);
  while (least < best.length) {
    watch.poll();
    outcome = place_greedily(sources, targets, kept, limit);
    if (outcome.is_feasible) {
      best = outcome.move;
    } else {
      least = outcome.move.length;
    }
    const double below_best = std::nextafter(best.length, 0.0);
    limit = least + (below_best - least) / 2;
  }
  return best;
}

// In ranks.
Move longest_move(const Atoms& x, const Atoms& y, double kept, Watch& watch) {
  // No plan can avoid a move that carries more than the rounding of the weights and of the levels.
  const double light = 1 - kept + 8 * kEpsilon;
  Move longest{-1};
  bool is_certain = true;
  merge_steps<1>({x.steps.data()}, {y.steps.data()}, std::ssize(x.steps) + std::ssize(y.steps),
                 [&](std::size_t, const Step* row, const Step* col, double mass) {
                   const double length = std::abs(row->position - col->position);
                   is_certain &= mass > light;
                   if (length <= longest.length || mass <= light) return;
                   longest = {length, static_cast<Index>(row - x.steps.data()),
                              static_cast<Index>(col - y.steps.data())};
                 });
  if (is_certain) return longest;

  // If each side fits in the other within a length, one plan serves both.
  const Move forth = longest_forced_move(x, y, kept, std::max(longest.length, 0.0), watch);
  if (forth.length > longest.length) longest = forth;
  const Move back = longest_forced_move(y, x, kept, longest.length, watch);
  return back.length > longest.length ? Move{back.length, back.to, back.from} : longest;
}

}  // namespace

Bottleneck line_bottleneck(VectorView<double> x, VectorView<double> a, VectorView<double> y,
                           VectorView<double> b, double kept, Team& team) {
  std::array<Atoms, 2> sides;
  team.run(2, team.workers_for(simplex::kLineWork * std::min(x.size, y.size)), [&](Size side, int) {
    sides[side] = side == 0 ? sort_atoms(x, a, team.watch()) : sort_atoms(y, b, team.watch());
  });
  const auto& [rows, cols] = sides;
  if (rows.sorted.empty() || cols.sorted.empty()) return {Status::invalid_weights, {}};
  const auto [length, from, to] = longest_move(rows, cols, kept, team.watch());
  return {Status::ok, {length, rows.sorted[from].index, cols.sorted[to].index}};
}

}  // namespace kantor::geometry
