// Exact transport by successive shortest paths, for batches of thousands of small problems. Part
// of kernels.cpp.
//
// At this size the network simplex spends its time setting up. Shortest paths need no set-up and a
// row is a few registers. No result is given unless its duality gap proves it right.
#pragma once

#include "simd/level/flow_forest.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

constexpr double kUnproved = __builtin_nan("");

// Rows are shipped one after another, each along shortest paths to columns that have room. Arcs
// with flow have no reduced cost, so the search settles a whole tree of them at a time.
//
// `kPitch` is the pitch, or zero if that is known only at run time. The arrays are written before
// they are read: clearing them would take longer than a solve.
template <Index kPitch>
class Paths {  // NOLINT(*-member-init)
 public:
  explicit Paths(const SmallProblem& problem) : problem_(problem) {}  // NOLINT(*-member-init)

  double solve() {
    if (!start_columns()) return kUnproved;
    bound_ = start_rows();
    if (is_past_limit()) return kInfinity;
    forest_.clear(problem_.rows, problem_.cols);
    for (Index row = 0; row < problem_.rows; ++row) ship_directly(row);

    // Searches that reach more rows than this take longer than the network simplex would.
    Index rows_left = 160 * (problem_.rows + problem_.cols);
    for (Index row = 0; row < problem_.rows; ++row) {
      while (supply_[row] > kDust && open_cols_ > 0) {
        const Index sink = nearest_open_col(row);
        rows_left -= 1 + reached_count_;
        if (rows_left < 0) return kUnproved;
        if (is_past_limit() && dual_value() > problem_.limit + margin()) return kInfinity;
        augment(row, sink);
      }
    }
    return proved_cost();
  }

 private:
  using Tags = xsimd::batch<std::uint64_t>;
  static constexpr Index kNone = FlowForest::kNone;

  // As in the network simplex.
  static constexpr double kGapTolerance = 0x1p-32;
  // A total above this owes nothing to squares or powers that underflowed.
  static constexpr double kLeastCost = 1e-100;
  // The length of an arc to a column that is only padding.
  static constexpr double kFar = 1e200;
  // So little mass is not worth a path. The proof accounts for it.
  static constexpr double kDust = kEpsilon / 4;

  // The last bits of a tagged length hold a row or a column, so that `min` also finds which. They
  // only break near ties: the length that is kept is computed again.
  static constexpr std::uint64_t kNodeMask = kMostNodes - 1;
  alignas(64) static constexpr std::uint64_t kLaneNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7};

  static Doubles at(const double* values, Index k) { return Doubles::load_aligned(values + k); }

  static Doubles tagged(Doubles lengths, Tags nodes) {
    const Tags bits = xsimd::bitwise_cast<std::uint64_t>(lengths);
    return xsimd::bitwise_cast<double>((bits & Tags(~kNodeMask)) | nodes);
  }

  static Index node_of(double tagged) {
    return static_cast<Index>(__builtin_bit_cast(std::uint64_t, tagged) & kNodeMask);
  }

  Index pitch() const { return kPitch > 0 ? kPitch : problem_.pitch; }
  const double* costs(Index row) const { return problem_.cost + Size{row} * pitch(); }

  // The column with the least of `lengths(col)`, which gives a register of them.
  template <class Lengths>
  Index least_col(Lengths lengths) const {
    Doubles least = kFar;
    Tags cols = Tags::load_aligned(kLaneNumbers);
    for (Index col = 0; col < pitch(); col += kWidth, cols += Tags(kWidth))
      least = xsimd::min(least, tagged(lengths(col), cols));
    return node_of(xsimd::reduce_min(least));
  }

  // Returns whether every cost is far from overflow.
  bool start_columns() {
    Doubles dearest = 0.0;
    for (Index col = 0; col < pitch(); col += kWidth) {
      Doubles least = kFar;
      Doubles sum = 0.0;
      for (Index row = 0; row < problem_.rows; ++row) {
        const Doubles cost = at(costs(row), col);
        dearest = xsimd::max(dearest, cost);
        least = xsimd::min(least, cost);
        sum += cost;
      }
      if (!xsimd::all(sum < 1 / kLeastCost)) return false;
      least.store_aligned(g_ + col);
      Doubles(kFar).store_aligned(to_col_ + col);
    }
    dearest_ = xsimd::reduce_max(dearest);

    for (Index col = problem_.cols; col < pitch(); ++col) g_[col] = -kFar;
    for (Index col = 0; col < problem_.cols; ++col) {
      if (problem_.guess != nullptr) g_[col] = problem_.guess[col];
      room_[col] = problem_.b[col] > kDust ? problem_.b[col] : 0;
      open_cols_ += room_[col] > 0 ? 1 : 0;
    }
    return true;
  }

  // Makes each row tight with its cheapest column, and returns the dual objective.
  double start_rows() {
    double value = 0;
    for (Index row = 0; row < problem_.rows; ++row) {
      const double* const cost = costs(row);
      const Index col = least_col([&](Index k) { return at(cost, k) - at(g_, k); });
      cheapest_[row] = col;
      f_[row] = cost[col] - g_[col];
      value += problem_.a[row] * f_[row];
    }
    for (Index col = 0; col < problem_.cols; ++col) value += problem_.b[col] * g_[col];
    return value;
  }

  // Covers the tags and the rounding of a dual objective.
  double margin() const { return kGapTolerance * dearest_ + kLeastCost; }
  bool is_past_limit() const { return bound_ > problem_.limit + margin(); }

  void ship_directly(Index row) {
    const Index col = cheapest_[row];
    const double amount = lesser(problem_.a[row], room_[col]);
    supply_[row] = problem_.a[row] - amount;
    if (amount == 0) return;
    forest_.link(row, col, amount);
    fill(col, amount);
  }

  void fill(Index col, double amount) {
    const bool is_full = room_[col] - amount <= kDust;
    room_[col] = is_full ? 0 : room_[col] - amount;
    open_cols_ -= is_full ? 1 : 0;
  }

  // Dijkstra's search on reduced costs, which makes the path to the column that it finds tight.
  Index nearest_open_col(Index source) {
    reached_count_ = 0;
    entry_ = FlowForest::row_node(source);
    Index sink = settle_tree<true>(0);
    if (sink != kNone) {
      for (Index col = 0; col < pitch(); col += kWidth) Doubles(kFar).store_aligned(to_col_ + col);
      return sink;
    }
    for (Index col = 0; col < pitch(); col += kWidth) Doubles(kFar).store_aligned(frontier_ + col);
    double distance = 0;
    Index scanned = 0;
    while (sink == kNone) {
      for (; scanned < reached_count_; ++scanned) scan(reached_[scanned], distance);
      entry_ = least_col([&](Index col) {
        return xsimd::select(at(to_col_, col) < kFar, Doubles(kFar),
                             at(frontier_, col) - at(g_, col));
      });
      const Index via = via_[entry_] = node_of(frontier_[entry_]);
      distance = to_row_[via] + ((costs(via)[entry_] - g_[entry_]) - f_[via]);
      sink = settle_tree<false>(distance);
    }
    shift_potentials(scanned, distance);
    return sink;
  }

  // Walks round the tree of `entry_`, as far as a column with room if it has one. The dart by which
  // a node was last left points to that column or, after a whole round, to the entry.
  template <bool kFromRow>
  Index settle_tree(double distance) {
    const Index start = forest_.first(entry_);
    if (start == kNone) {
      if (!kFromRow && room_[entry_] > 0) return entry_;
      if (kFromRow) reached_[reached_count_++] = entry_ - kMostNodes;
      if (!kFromRow) to_col_[entry_] = distance;
      exit_[entry_] = kNone;
      return kNone;
    }
    Index node = entry_;
    Index dart = start;
    Index count = reached_count_;
    const auto leave = [&] {
      exit_[node] = dart;
      node = forest_.head(dart);
      dart = forest_.after(dart);
    };
    const auto leave_row = [&] {
      reached_[count] = node - kMostNodes;
      count += dart == forest_.first(node) ? 1 : 0;
      leave();
    };
    do {
      if (kFromRow) leave_row();
      if (room_[node] > 0) return node;
      to_col_[node] = distance;
      leave();
      if (!kFromRow) leave_row();
    } while (dart != start);
    exit_[entry_] = kNone;
    reached_count_ = count;
    return kNone;
  }

  // The frontier holds the shortest path yet to each column, before its potential is taken off.
  void scan(Index row, double distance) {
    to_row_[row] = distance;
    const double* const cost = costs(row);
    const Doubles start = distance - f_[row];
    const Tags tag(row);
    for (Index col = 0, end = pitch(); col < end; col += kWidth) {
      const Doubles lengths = tagged(start + at(cost, col), tag);
      xsimd::min(at(frontier_, col), lengths).store_aligned(frontier_ + col);
    }
  }

  // The settled trees have no room, so the dual objective gains by what they have yet to ship.
  void shift_potentials(Index scanned, double distance) {
    double gain = 0;
    for (Index k = 0; k < scanned; ++k) {
      const Index row = reached_[k];
      f_[row] += distance - to_row_[row];
      gain += supply_[row] * (distance - to_row_[row]);
    }
    bound_ += gain;
    for (Index col = 0; col < pitch(); col += kWidth) {
      const Doubles shift = xsimd::max(distance - at(to_col_, col), Doubles(0.0));
      (at(g_, col) - shift).store_aligned(g_ + col);
      Doubles(kFar).store_aligned(to_col_ + col);
    }
  }

  // Ships as much as the path takes.
  void augment(Index source, Index sink) {
    Index darts[2 * kMostNodes];  // in the direction of the shipment
    Index entries[kMostNodes];    // the columns at which the path enters a tree
    Index length = 0;
    Index jumps = 0;
    for (Index node = entry_; node != sink; node = forest_.head(exit_[node]))
      darts[length++] = exit_[node];
    for (Index node = entry_; node != FlowForest::row_node(source);) {
      entries[jumps++] = node;
      node = FlowForest::row_node(via_[node]);
      for (; exit_[node] != kNone; node = forest_.head(exit_[node]))
        darts[length++] = exit_[node] ^ 1;
    }

    double amount = lesser(supply_[source], room_[sink]);
    for (Index k = 0; k < length; ++k) {
      const double flow = forest_.flow(darts[k]);
      amount = lesser(amount, FlowForest::is_backward(darts[k]) ? flow : kFar);
    }
    for (Index k = 0; k < length; ++k) {
      double& flow = forest_.flow(darts[k]);
      flow += FlowForest::is_backward(darts[k]) ? -amount : amount;
      if (flow == 0) forest_.cut(darts[k]);
    }
    for (Index k = 0; k < jumps; ++k) forest_.link(via_[entries[k]], entries[k], amount);
    supply_[source] -= amount;
    fill(sink, amount);
  }

  // A lower bound that owes nothing to the potentials of the rows, in which rounding adds up.
  double dual_value() const {
    double value = 0;
    for (Index row = 0; row < problem_.rows; ++row) {
      Doubles f = kFar;
      for (Index col = 0; col < pitch(); col += kWidth)
        f = xsimd::min(f, at(costs(row), col) - at(g_, col));
      value += problem_.a[row] * xsimd::reduce_min(f);
    }
    for (Index col = 0; col < problem_.cols; ++col) value += problem_.b[col] * g_[col];
    return value;
  }

  // Any potentials bound the optimum from below. The plan bounds it from above, once the mass that
  // rounding misplaced has been moved at the dearest cost. Whether a trickle is only the rounding
  // of the weights is left for the network simplex to judge.
  double proved_cost() {
    const double* const a = problem_.a;
    const double* const b = problem_.b;
    for (Index row = 0; row < problem_.rows; ++row) supply_[row] = a[row];
    for (Index col = 0; col < problem_.cols; ++col) room_[col] = b[col];
    double cost = 0;
    double leaked = 0;
    forest_.for_each_flow([&](const Flow& flow) {
      const auto [row, col, mass] = flow;
      cost += mass * costs(row)[col];
      if (mass < 4 * problem_.rounding && 2 * mass < lesser(a[row], b[col]))
        leaked += mass * costs(row)[col];
      supply_[row] -= mass;
      room_[col] -= mass;
    });
    double misplaced = 8 * kEpsilon;
    for (Index row = 0; row < problem_.rows; ++row) misplaced += __builtin_fabs(supply_[row]);
    for (Index col = 0; col < problem_.cols; ++col) misplaced += __builtin_fabs(room_[col]);
    const double doubt = __builtin_fabs(cost - dual_value()) + misplaced * dearest_ + leaked;
    if (!(cost > kLeastCost && doubt <= kGapTolerance * cost)) return kUnproved;
    if (problem_.plan != nullptr) write_solution();
    return cost;
  }

  void write_solution() const {
    Flow* out = problem_.plan;
    forest_.for_each_flow([&](const Flow& flow) { *out++ = flow; });
    for (Index row = 0; row < problem_.rows; ++row) problem_.f[row] = f_[row];
    for (Index col = 0; col < problem_.cols; ++col) problem_.g[col] = g_[col];
  }

  // Per column. Those that the search has not settled are at `kFar`.
  alignas(64) double g_[kMostNodes], frontier_[kMostNodes], to_col_[kMostNodes];
  double room_[kMostNodes];
  Index via_[kMostNodes];  // the row from which a tree was entered

  // Per row.
  double f_[kMostNodes], supply_[kMostNodes], to_row_[kMostNodes];
  Index cheapest_[kMostNodes];

  // The state of a search.
  Index exit_[2 * kMostNodes];
  Index reached_[kMostNodes + 1];
  Index reached_count_ = 0;
  Index entry_ = 0;  // of the tree that was settled last

  FlowForest forest_;
  const SmallProblem problem_;
  Index open_cols_ = 0;
  double dearest_ = 0;
  double bound_ = 0;  // the dual objective
};

template <Index kPitch>
[[gnu::noinline]] double solve_with_pitch(const SmallProblem& problem) {
  Paths<kPitch> paths(problem);
  return paths.solve();
}

double solve_small(const SmallProblem& problem) {
  if (problem.pitch == 8) return solve_with_pitch<8>(problem);
  if (problem.pitch == 16) return solve_with_pitch<16>(problem);
  return solve_with_pitch<0>(problem);
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
