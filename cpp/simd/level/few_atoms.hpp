// The cost of transport between a few atoms, for batches of thousands of problems. Part of
// kernels.cpp.
//
// At this size the network simplex spends its time setting up. Successive shortest paths need no
// set-up and a row is a register or two. No result is given unless its duality gap proves it right.
#pragma once

#include "simd/level/common.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

// The columns are padded to `kCols`. Rows are shipped one after another, each along shortest paths
// to columns that have room. The arrays are written before they are read: clearing them would take
// longer than a solve.
template <Index kCols>
class Paths {  // NOLINT(*-member-init)
 public:
  double solve(const Atoms& many, const Atoms& few, double p, double rounding) {
    rows_ = many.points.rows;
    cols_ = few.points.rows;
    if (rows_ > kMostRows || cols_ > kCols) return kUnproved;
    words_ = (rows_ + kWordBits - 1) / kWordBits;
    if (!normalise(many.weights, rows_, a_) || !normalise(few.weights, cols_, b_) ||
        !price(many.points, few.points, p))
      return kUnproved;

    for (Index row = 0; row < rows_; ++row) supply_[row] = a_[row] - ship_directly(row);

    // Rounding could make the paths go round in circles.
    Index paths_left = 8 * (rows_ + cols_) * cols_;
    for (Index row = 0; row < rows_; ++row) {
      for (double supply = supply_[row]; supply > 0 && open_ != 0;) {
        if (--paths_left < 0) return kUnproved;
        supply -= augment(row, nearest_open_col(row), supply);
      }
    }
    return proved_cost(rounding);
  }

 private:
  // Rows or columns, a bit for each.
  using Set = std::uint64_t;
  using Tags = xsimd::batch<std::uint64_t>;

  static constexpr Index kMostRows = 128;
  static constexpr Index kRowRegisters = kCols / kWidth;
  static constexpr Index kWordBits = 64;
  static constexpr Index kMostWords = kMostRows / kWordBits;

  static constexpr double kUnproved = __builtin_nan("");
  // As in the network simplex.
  static constexpr double kGapTolerance = 0x1p-32;
  // A total above this owes nothing to squares or powers that underflowed.
  static constexpr double kLeastCost = 1e-100;
  // The length of an arc to a column that is only padding.
  static constexpr double kFar = 1e200;

  // The last bits of a tagged length hold `row * kCols + col`, so that `min` also finds the
  // arc. They only break near ties: the length that is kept is computed again.
  static constexpr std::uint64_t kArcMask = kMostRows * kCols - 1;

  alignas(64) static constexpr std::uint64_t kLaneNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
  alignas(64) static constexpr Set kLaneBits[] = {1, 2, 4, 8, 16, 32, 64, 128};

  static constexpr Set only(Index k) { return Set{1} << static_cast<unsigned>(k % kWordBits); }

  template <class Visit>
  static void for_each_in(Set set, Index first, Visit visit) {
    for (; set != 0; set &= set - 1) visit(first + __builtin_ctzll(set));
  }

  static Doubles at(const double* values, Index k) { return Doubles::load_aligned(values + k); }

  static Index arc_of(double tagged) {
    return static_cast<Index>(__builtin_bit_cast(std::uint64_t, tagged) & kArcMask);
  }

  static bool normalise(VectorView<double> given, Index count, double* weights) {
    double total = 0;
    for (Index k = 0; k < count; ++k) {
      weights[k] = given.data != nullptr ? given[k] : 1;
      if (!(weights[k] >= 0)) return false;
      total += weights[k];
    }
    for (Index k = 0; k < count; ++k) weights[k] /= total;
    return total > 0 && total < kInfinity;
  }

  Set& senders(Index row, Index col) { return senders_[col][row / kWordBits]; }

  static Doubles tagged(Doubles lengths, Index row, Index col) {
    const Tags arcs = Tags::load_aligned(kLaneNumbers) + Tags(Size{row} * kCols + col);
    const Tags bits = xsimd::bitwise_cast<std::uint64_t>(lengths);
    return xsimd::bitwise_cast<double>((bits & Tags(~kArcMask)) | arcs);
  }

  // Padding repeats the first column.
  void square_distances(MatrixView<double> x, MatrixView<double> y) {
    constexpr Index kBlock = 16;
    alignas(64) double tile[kBlock][kCols];
    for (Index first = 0; first < x.cols; first += kBlock) {
      const Index dims = x.cols - first < kBlock ? x.cols - first : kBlock;
      for (Index k = 0; k < dims; ++k) {
        for (Index col = 0; col < kCols; ++col) tile[k][col] = y(col < cols_ ? col : 0, first + k);
      }
      for (Index row = 0; row < rows_; ++row) {
        for (Index col = 0; col < kCols; col += kWidth) {
          Doubles sum = first == 0 ? Doubles(0.0) : at(cost_[row], col);
          for (Index k = 0; k < dims; ++k) {
            const Doubles apart = x(row, first + k) - at(tile[k], col);
            sum = xsimd::fma(apart, apart, sum);
          }
          sum.store_aligned(cost_[row] + col);
        }
      }
    }
  }

  // Fills in the costs and starts the columns. Returns whether every cost is far from overflow.
  bool price(MatrixView<double> x, MatrixView<double> y, double p) {
    square_distances(x, y);
    Doubles dearest = 0.0;
    for (Index col = 0; col < kCols; col += kWidth) {
      Doubles least = kFar;
      for (Index row = 0; row < rows_; ++row) {
        Doubles cost = at(cost_[row], col);
        if (p != 2) cost = p == 1 ? xsimd::sqrt(cost) : xsimd::pow(cost, Doubles(p / 2));
        if (!xsimd::all(cost < 1 / kLeastCost)) return false;
        cost.store_aligned(cost_[row] + col);
        dearest = xsimd::max(dearest, cost);
        least = xsimd::min(least, cost);
      }
      least.store_aligned(g_ + col);
    }
    dearest_ = xsimd::reduce_max(dearest);

    for (Index col = cols_; col < kCols; ++col) g_[col] = -kFar;
    for (Index col = 0; col < cols_; ++col) {
      room_[col] = b_[col];
      for (Set& word : senders_[col]) word = 0;
      if (room_[col] > 0) open_ |= only(col);
    }
    return true;
  }

  // Sends a row's cheapest column what it has room for, and returns that amount.
  double ship_directly(Index row) {
    Doubles least = kFar;
    for (Index col = 0; col < kCols; col += kWidth)
      least = xsimd::min(least, tagged(at(cost_[row], col) - at(g_, col), 0, col));
    const Index best = arc_of(xsimd::reduce_min(least));
    if (a_[row] == 0 || room_[best] == 0) return 0;
    via_row_[best] = row;
    return augment(row, best, a_[row]);
  }

  // Dijkstra's search on reduced costs, which leaves the path in `via_row_` and `via_col_` and
  // makes it tight.
  Index nearest_open_col(Index source) {
    // The shortest path yet to each column, tagged.
    Doubles frontier[kRowRegisters];
    for (Index col = 0; col < kCols; col += kWidth)
      frontier[col / kWidth] = tagged(at(cost_[source], col) - at(g_, col), source, col);
    Set settled = 0;
    Set reached[kMostWords] = {};
    reached[source / kWordBits] = only(source);
    to_row_[source] = 0;
    while (true) {
      Doubles least = kFar;
      for (Index col = 0; col < kCols; col += kWidth)
        least =
            xsimd::select(is_in(settled, col), least, xsimd::min(least, frontier[col / kWidth]));
      const Index arc = arc_of(xsimd::reduce_min(least));
      const Index nearest = arc % kCols;
      const Index via = via_row_[nearest] = arc / kCols;
      const double distance = to_row_[via] + (cost_[via][nearest] - g_[nearest]);
      if ((open_ & only(nearest)) != 0) {
        for_each_in(settled, 0, [&](Index col) { g_[col] += to_col_[col] - distance; });
        return nearest;
      }
      settled |= only(nearest);
      to_col_[nearest] = distance;
      for (Index word = 0; word < words_; ++word) {
        for_each_in(senders_[nearest][word] & ~reached[word], word * kWordBits,
                    [&](Index row) { reach(row, nearest, distance, frontier); });
        reached[word] |= senders_[nearest][word];
      }
    }
  }

  static Doubles::batch_bool_type is_in(Set cols, Index first) {
    const Tags bits = Tags::load_aligned(kLaneBits) & Tags(cols >> static_cast<unsigned>(first));
    return xsimd::batch_bool_cast<double>(bits != Tags(0));
  }

  // Goes back along a flow from a settled column to its row, and on to every column.
  void reach(Index row, Index from, double distance, Doubles* frontier) {
    via_col_[row] = from;
    const double* const cost = cost_[row];
    const double start = to_row_[row] = distance - (cost[from] - g_[from]);
    for (Index col = 0; col < kCols; col += kWidth) {
      const Doubles lengths = tagged(start + (at(cost, col) - at(g_, col)), row, col);
      frontier[col / kWidth] = xsimd::min(frontier[col / kWidth], lengths);
    }
  }

  // Ships as much as the path takes, and returns that amount.
  double augment(Index source, Index sink, double supply) {
    double amount = lesser(supply, room_[sink]);
    for (Index row = via_row_[sink]; row != source; row = via_row_[via_col_[row]])
      amount = lesser(amount, flow_[row][via_col_[row]]);

    room_[sink] -= amount;
    if (room_[sink] == 0) open_ ^= only(sink);
    for (Index col = sink;;) {
      const Index row = via_row_[col];
      flow_[row][col] = amount + ((senders(row, col) & only(row)) != 0 ? flow_[row][col] : 0);
      senders(row, col) |= only(row);
      if (row == source) return amount;
      col = via_col_[row];
      flow_[row][col] -= amount;
      if (flow_[row][col] == 0) senders(row, col) ^= only(row);
    }
  }

  // Any potentials bound the optimum from below. The plan bounds it from above, once the mass that
  // rounding misplaced has been moved at the dearest cost. Whether a trickle is only the rounding
  // of the weights is left for the network simplex to judge.
  double proved_cost(double rounding) {
    double lower = 0;
    for (Index row = 0; row < rows_; ++row) {
      Doubles f = kFar;
      for (Index col = 0; col < kCols; col += kWidth)
        f = xsimd::min(f, at(cost_[row], col) - at(g_, col));
      lower += a_[row] * xsimd::reduce_min(f);
      supply_[row] = a_[row];
    }
    double cost = 0;
    double leaked = 0;
    double misplaced = 8 * kEpsilon;
    for (Index col = 0; col < cols_; ++col) {
      lower += b_[col] * g_[col];
      double demand = b_[col];
      for (Index word = 0; word < words_; ++word) {
        for_each_in(senders_[col][word], word * kWordBits, [&](Index row) {
          const double mass = flow_[row][col];
          cost += mass * cost_[row][col];
          if (mass < 4 * rounding && 2 * mass < lesser(a_[row], b_[col]))
            leaked += mass * cost_[row][col];
          supply_[row] -= mass;
          demand -= mass;
        });
      }
      misplaced += __builtin_fabs(demand);
    }
    for (Index row = 0; row < rows_; ++row) misplaced += __builtin_fabs(supply_[row]);
    const double doubt = __builtin_fabs(cost - lower) + misplaced * dearest_ + leaked;
    return cost > kLeastCost && doubt <= kGapTolerance * cost ? cost : kUnproved;
  }

  alignas(64) double cost_[kMostRows][kCols];
  alignas(64) double g_[kCols];
  double flow_[kMostRows][kCols];
  double a_[kMostRows], supply_[kMostRows], to_row_[kMostRows];
  double b_[kCols], room_[kCols], to_col_[kCols];
  Set senders_[kCols][kMostWords];  // the rows with flow to each column; other flows are stale
  Set open_ = 0;                    // the columns with room
  Index via_row_[kCols], via_col_[kMostRows];
  Index rows_ = 0;
  Index cols_ = 0;
  Index words_ = 0;
  double dearest_ = 0;
};

template <Index kCols>
double solve_padded(const Atoms& many, const Atoms& few, double p, double rounding) {
  Paths<kCols> paths;
  return paths.solve(many, few, p, rounding);
}

double cost_between_few(const Atoms& first, const Atoms& second, double p, double rounding) {
  const bool is_larger = first.points.rows >= second.points.rows;
  const Atoms& many = is_larger ? first : second;
  const Atoms& few = is_larger ? second : first;
  if (few.points.rows <= 8) return solve_padded<8>(many, few, p, rounding);
  if (few.points.rows <= 16) return solve_padded<16>(many, few, p, rounding);
  return solve_padded<32>(many, few, p, rounding);
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
