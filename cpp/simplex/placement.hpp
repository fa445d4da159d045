// Rows placed in a few columns, with the cheapest move between each two of those.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "simplex/cost.hpp"
#include "simplex/jitter.hpp"

namespace kantor::simplex {

// Moving mass of row i from column j to l costs `cost(i, l) - cost(i, j)`, whatever the potentials.
// Each pair of columns queues its cheapest moves, and looks for more only once those run out.
// Prices include the jitter, and the costs of pieces do not.
class Placement {
 public:
  // The mass of a row in a column. The pieces of a row form a ring.
  struct Piece : Shipment {
    Index sibling;
  };

  struct Move {
    double price;
    Index piece;
  };

  // Puts each of `rows`, with its mass, in the column of least `cost - g`. Finite costs over
  // `ceiling` count as that, in the pieces too.
  Placement(const Cost& cost, double ceiling, const Jitter& jitter, std::span<const Index> rows,
            std::span<const double> masses, std::span<const double> g, Watch& watch);

  // Some of them are empty.
  std::span<const Piece> pieces() const { return pieces_; }

  // For each column, a lower bound on the price of a move there. It is met if a move is queued.
  const double* prices_from(Index col) const { return prices_.data() + pair(col, 0); }

  // A heap, of which the first is the cheapest move and is not empty.
  std::span<const Move> queued(Index from, Index to) const { return queues_[pair(from, to)].moves; }

  // Queues more moves, if there are any.
  void refill(Index from, Index to);

  void move(Index piece, Index to, double mass);

 private:
  struct Queue {
    std::vector<Move> moves;
    Size depth = 0;  // the number to look for
  };

  Size pair(Index from, Index to) const { return Size{from} * cols_ + to; }

  double clipped(double cost) const { return cost < kInfinity ? std::min(cost, ceiling_) : cost; }
  double cost_at(Index row, Index col) const { return clipped(cost_.at(row, col)); }

  void place(Index row, double mass, std::span<const double> costs, std::span<const double> g);
  void offer(Size pair, const Move& move);
  void arrange(Size pair);
  void update_price(Size pair);
  Index piece_in(Index sibling, Index col);

  const Cost& cost_;
  double ceiling_;
  const Jitter& jitter_;
  Index cols_;
  std::vector<Piece> pieces_;
  std::vector<std::vector<Index>> members_;  // the pieces of each column

  // Per pair of columns.
  std::vector<Queue> queues_;
  std::vector<double> limits_;  // no move outside the queue is cheaper
  std::vector<double> prices_;
};

}  // namespace kantor::simplex
