#include "mixtures/few_atoms.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>

namespace kantor::mixtures {
namespace {

constexpr double kUnproved = std::numeric_limits<double>::quiet_NaN();

// As in the network simplex.
constexpr double kGapTolerance = 0x1p-32;

// A total above this owes nothing to squares or powers that underflowed.
constexpr double kLeastCost = 1e-100;

// Rows or columns, a bit for each.
using Set = std::uint64_t;

constexpr Set only(Index k) { return Set{1} << static_cast<unsigned>(k); }

template <class Visit>
void for_each_in(Set set, Visit visit) {
  for (; set != 0; set &= set - 1) visit(std::countr_zero(set));
}

bool normalise(VectorView<double> given, std::span<double> weights) {
  double total = 0;
  for (Index k = 0; k < std::ssize(weights); ++k) {
    weights[k] = given.data != nullptr ? given[k] : 1;
    if (!(weights[k] >= 0)) return false;
    total += weights[k];
  }
  for (double& weight : weights) weight /= total;
  return total > 0 && total < kInfinity;
}

// Rows are shipped one after another, each along shortest paths to columns that have room. The
// arrays are written before they are read: clearing them would take longer than a solve.
class Paths {  // NOLINT(*-member-init)
 public:
  double solve(MatrixView<double> x, MatrixView<double> y, VectorView<double> a,
               VectorView<double> b, double p, double rounding) {
    rows_ = x.rows;
    cols_ = y.rows;
    if (!normalise(a, std::span(a_).first(rows_)) || !normalise(b, std::span(b_).first(cols_)) ||
        !price(x, y, p))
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
  // Fills in the costs and starts the columns. Returns whether every cost is far from overflow.
  bool price(MatrixView<double> x, MatrixView<double> y, double p) {
    for (Index col = 0; col < cols_; ++col) {
      g_[col] = kInfinity;
      for (Index row = 0; row < rows_; ++row) {
        double square = 0;
        for (Index k = 0; k < x.cols; ++k) {
          const double difference = x(row, k) - y(col, k);
          square += difference * difference;
        }
        double cost = square;
        if (p != 2) cost = p == 1 ? std::sqrt(square) : std::pow(square, p / 2);
        if (!(cost < 1 / kLeastCost)) return false;
        cost_[row][col] = cost;
        dearest_ = std::max(dearest_, cost);
        g_[col] = std::min(g_[col], cost);
      }
      room_[col] = b_[col];
      senders_[col] = 0;
      if (room_[col] > 0) open_ |= only(col);
    }
    return true;
  }

  // Sends a row's cheapest column what it has room for, and returns that amount.
  double ship_directly(Index row) {
    Index best = 0;
    for (Index col = 1; col < cols_; ++col)
      best = cost_[row][col] - g_[col] < cost_[row][best] - g_[best] ? col : best;
    if (a_[row] == 0 || room_[best] == 0) return 0;
    via_row_[best] = row;
    return augment(row, best, a_[row]);
  }

  // Dijkstra's search on reduced costs, which leaves the path in `via_row_` and `via_col_` and
  // makes it tight.
  Index nearest_open_col(Index source) {
    for (Index col = 0; col < cols_; ++col) {
      distance_[col] = cost_[source][col] - g_[col];
      via_row_[col] = source;
    }
    const Set all = only(cols_) - 1;
    Set unsettled = all;
    Set reached = only(source);
    while (true) {
      Index nearest = std::countr_zero(unsettled);
      for_each_in(unsettled, [&](Index col) {
        nearest = distance_[col] < distance_[nearest] ? col : nearest;
      });
      if ((open_ & only(nearest)) != 0) {
        for_each_in(all ^ unsettled,
                    [&](Index col) { g_[col] += distance_[col] - distance_[nearest]; });
        return nearest;
      }
      unsettled ^= only(nearest);
      for_each_in(senders_[nearest] & ~reached, [&](Index row) {
        via_col_[row] = nearest;
        const double to_row = distance_[nearest] - (cost_[row][nearest] - g_[nearest]);
        for_each_in(unsettled, [&](Index col) {
          const double length = to_row + (cost_[row][col] - g_[col]);
          via_row_[col] = length < distance_[col] ? row : via_row_[col];
          distance_[col] = std::min(distance_[col], length);
        });
      });
      reached |= senders_[nearest];
    }
  }

  // Ships as much as the path takes, and returns that amount.
  double augment(Index source, Index sink, double supply) {
    double amount = std::min(supply, room_[sink]);
    for (Index row = via_row_[sink]; row != source; row = via_row_[via_col_[row]])
      amount = std::min(amount, flow_[row][via_col_[row]]);

    room_[sink] -= amount;
    if (room_[sink] == 0) open_ ^= only(sink);
    for (Index col = sink;;) {
      const Index row = via_row_[col];
      flow_[row][col] = amount + ((senders_[col] & only(row)) != 0 ? flow_[row][col] : 0);
      senders_[col] |= only(row);
      if (row == source) return amount;
      col = via_col_[row];
      flow_[row][col] -= amount;
      if (flow_[row][col] == 0) senders_[col] ^= only(row);
    }
  }

  // Any potentials bound the optimum from below. The plan bounds it from above, once the mass that
  // rounding misplaced has been moved at the dearest cost. Whether a trickle is only the rounding
  // of the weights is left for the network simplex to judge.
  double proved_cost(double rounding) {
    double lower = 0;
    for (Index row = 0; row < rows_; ++row) {
      double f = kInfinity;
      for (Index col = 0; col < cols_; ++col) f = std::min(f, cost_[row][col] - g_[col]);
      lower += a_[row] * f;
    }
    double cost = 0;
    double leaked = 0;
    double misplaced = 8 * kEpsilon;
    std::copy_n(a_.begin(), rows_, supply_.begin());
    for (Index col = 0; col < cols_; ++col) {
      lower += b_[col] * g_[col];
      double demand = b_[col];
      for_each_in(senders_[col], [&](Index row) {
        const double flow = flow_[row][col];
        cost += flow * cost_[row][col];
        if (flow < 4 * rounding && 2 * flow < std::min(a_[row], b_[col]))
          leaked += flow * cost_[row][col];
        supply_[row] -= flow;
        demand -= flow;
      });
      misplaced += std::abs(demand);
    }
    for (Index row = 0; row < rows_; ++row) misplaced += std::abs(supply_[row]);
    const double doubt = std::abs(cost - lower) + misplaced * dearest_ + leaked;
    return cost > kLeastCost && doubt <= kGapTolerance * cost ? cost : kUnproved;
  }

  template <class T>
  using PerRow = std::array<T, kMostRows>;
  template <class T>
  using PerCol = std::array<T, kMostCols>;

  Index rows_ = 0;
  Index cols_ = 0;
  double dearest_ = 0;
  Set open_ = 0;  // the columns with room
  PerRow<double> a_, supply_;
  PerCol<double> b_, room_, g_, distance_;
  PerCol<Set> senders_;  // the rows with flow to each column; other flows are stale
  PerCol<Index> via_row_;
  PerRow<Index> via_col_;
  PerRow<PerCol<double>> cost_, flow_;
};

}  // namespace

double cost_between_few(MatrixView<double> x, MatrixView<double> y, VectorView<double> a,
                        VectorView<double> b, double p, double rounding) {
  if (x.rows < y.rows) {
    std::swap(x, y);
    std::swap(a, b);
  }
  if (x.rows > kMostRows || y.rows > kMostCols) return kUnproved;
  Paths paths;
  return paths.solve(x, y, a, b, p, rounding);
}

}  // namespace kantor::mixtures
