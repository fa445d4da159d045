#include "simplex/placement.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "core/buffer.hpp"

namespace kantor::simplex {

namespace {

double price_of(const Arc& from, Index to, double cost, const Jitter::Row& jitter) {
  return (cost - from.cost) + (jitter[to] - jitter[from.col]);
}

}  // namespace

Placement::Placement(const Cost& cost, double ceiling, const Jitter& jitter,
                     std::span<const Index> rows, std::span<const double> masses,
                     std::span<const double> g, Watch& watch)
    : cost_(cost),
      ceiling_(ceiling),
      jitter_(jitter),
      cols_(cost.cols()),
      pieces_(reserved<Piece>(rows.size() + rows.size() / 4)),
      members_(cols_),
      queues_(pair(cols_, 0)),
      limits_(queues_.size(), kInfinity),
      prices_(queues_.size()) {
  // Potentials from a sample misplace about the root of a column's rows.
  const double misplaced = std::sqrt(static_cast<double>(rows.size()) / cols_);
  for (Queue& queue : queues_) queue.depth = 1 + static_cast<Size>(4 * misplaced / cols_);
  for (Index col = 0; col < cols_; ++col) limits_[pair(col, col)] = -kInfinity;

  const Size block = 1 + 4096 / cols_;
  for (Size first = 0; first < std::ssize(rows); first += block) {
    watch.poll();
    const auto part = rows.subspan(first, std::min(block, std::ssize(rows) - first));
    std::vector<double> entries = cost.entries(part);
    if (ceiling < kInfinity) {
      for (double& entry : entries) entry = clipped(entry);
    }
    for (Size k = 0; k < std::ssize(part); ++k)
      place(part[k], masses[first + k], std::span(entries).subspan(k * cols_, cols_), g);
  }
  for (Size k = 0; k < std::ssize(queues_); ++k) arrange(k);
}

void Placement::place(Index row, double mass, std::span<const double> costs,
                      std::span<const double> g) {
  // A large part that all costs share would swallow the jitter.
  const double shared = std::ranges::min(costs);
  const Jitter::Row jitter = jitter_[row];
  Index best = 0;
  double least = kInfinity;
  for (Index col = 0; col < cols_; ++col) {
    const double value = costs[col] - shared + jitter[col] - g[col];
    best = value < least ? col : best;
    least = std::min(least, value);
  }
  const auto index = static_cast<Index>(pieces_.size());
  const Piece piece{{{row, best, costs[best]}, mass}, index};
  pieces_.push_back(piece);
  members_[best].push_back(index);
  const double* const limits = limits_.data() + pair(best, 0);
  for (Index col = 0; col < cols_; ++col) {
    const double price = price_of(piece, col, costs[col], jitter);
    if (price < limits[col]) offer(pair(best, col), {price, index});
  }
}

// While a queue is being filled, and is not yet a heap.
void Placement::offer(Size pair, const Move& move) {
  auto& [moves, depth] = queues_[pair];
  moves.push_back(move);
  if (std::ssize(moves) <= 2 * depth) return;
  std::ranges::nth_element(moves, moves.begin() + depth - 1, {}, &Move::price);
  moves.resize(depth);
  limits_[pair] = moves.back().price;
}

void Placement::arrange(Size pair) {
  std::ranges::make_heap(queues_[pair].moves, std::greater<>{}, &Move::price);
  update_price(pair);
}

void Placement::update_price(Size pair) {
  std::vector<Move>& moves = queues_[pair].moves;
  for (; !moves.empty() && pieces_[moves[0].piece].mass == 0; moves.pop_back())
    std::ranges::pop_heap(moves, std::greater<>{}, &Move::price);
  prices_[pair] = moves.empty() ? limits_[pair] : moves[0].price;
}

// The depth grows geometrically, so a column is read only a few times.
void Placement::refill(Index from, Index to) {
  const Size index = pair(from, to);
  Size& depth = queues_[index].depth;
  depth = std::max(4 * depth, static_cast<Size>(4 * std::sqrt(members_[from].size())));
  limits_[index] = kInfinity;
  for (const Index member : members_[from]) {
    const Piece& piece = pieces_[member];
    if (piece.mass == 0) continue;
    const double price = price_of(piece, to, cost_at(piece.row, to), jitter_[piece.row]);
    if (price < limits_[index]) offer(index, {price, member});
  }
  arrange(index);
}

Index Placement::piece_in(Index sibling, Index col) {
  for (Index piece = pieces_[sibling].sibling; piece != sibling; piece = pieces_[piece].sibling) {
    if (pieces_[piece].col == col) return piece;
  }
  const auto piece = static_cast<Index>(pieces_.size());
  const Index row = pieces_[sibling].row;
  const Index next = std::exchange(pieces_[sibling].sibling, piece);
  pieces_.push_back({{{row, col, cost_at(row, col)}, 0}, next});
  members_[col].push_back(piece);
  return piece;
}

void Placement::move(Index piece, Index to, double mass) {
  const Index target = piece_in(piece, to);
  const bool is_new = pieces_[target].mass == 0;
  pieces_[target].mass += mass;
  const Index row = pieces_[target].row;
  const Jitter::Row jitter = jitter_[row];
  for (Index col = 0; is_new && col < cols_; ++col) {
    const double price = price_of(pieces_[target], col, cost_at(row, col), jitter);
    if (!(price < limits_[pair(to, col)])) continue;
    std::vector<Move>& moves = queues_[pair(to, col)].moves;
    moves.push_back({price, target});
    std::ranges::push_heap(moves, std::greater<>{}, &Move::price);
    prices_[pair(to, col)] = moves[0].price;
  }

  pieces_[piece].mass -= mass;
  if (pieces_[piece].mass > 0) return;
  const Index from = pieces_[piece].col;
  for (Index col = 0; col < cols_; ++col) {
    const auto moves = queued(from, col);
    if (!moves.empty() && moves[0].piece == piece) update_price(pair(from, col));
  }
}

}  // namespace kantor::simplex
