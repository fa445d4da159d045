// Bertsekas's auction with a falling increment. A bid moves a potential as far as it has to go,
// where a Sinkhorn sweep moves it by about the temperature. Each pivot costs time in proportion to
// the columns, and an assignment's pivots are nearly all degenerate, so the rest of the basis comes
// from shortest paths.
#include "simplex/auction.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <queue>
#include <utility>

#include "simplex/smoothing.hpp"

namespace kantor::simplex {
namespace {

constexpr Index kNobody = -1;

// The schedule, found by timing. Increments are in typical gaps, and bids are per row.
constexpr double kRatio = 4;
constexpr double kRelistingIncrement = 0.1;
constexpr double kLastIncrement = 1e-4;
constexpr int kMostRaises = 10;
constexpr int kMostRelistings = 8;
constexpr Size kBidsWhileRising = 10;
constexpr Size kBidsWhileFalling = 300;

class Auction {
 public:
  Auction(const Shortlist& list, std::vector<double> g, Watch& watch)
      : list_(list), g_(std::move(g)), watch_(watch), held_(g_.size(), {kNobody, 0, 0}) {}

  std::span<const double> g() const { return g_; }

  // Bids until each row holds a column within `increment` of its best. False if that takes more
  // bids per row than are allowed.
  bool run(double increment, Size bids_per_row) {
    constexpr Size kAhead = 4;
    constexpr Size kBidsBetweenPolls = Size{1} << 16;
    std::vector<Index> bidders = release_unhappy_rows(increment);
    Size bids = 0;
    while (!bidders.empty() && bids < bids_per_row * list_.rows()) {
      Size outbid = 0;
      for (Size k = 0; k < std::ssize(bidders); ++k) {
        if (++bids % kBidsBetweenPolls == 0) watch_.poll();
        if (k + kAhead < std::ssize(bidders)) prefetch(bidders[k + kAhead]);
        const Index loser = bid(bidders[k], increment);
        if (loser != kNobody) bidders[outbid++] = loser;
      }
      bidders.resize(outbid);
    }
    return bidders.empty();
  }

  // What each row's arc costs under `g`; infinite if it has none.
  std::vector<double> row_potentials() const {
    std::vector<double> f(list_.rows(), kInfinity);
    for (const Arc& arc : held_) {
      if (arc.row != kNobody) f[arc.row] = value(arc);
    }
    return f;
  }

  // By column.
  std::span<const Arc> matching() const { return held_; }

 private:
  struct Best {
    const Arc* arc = nullptr;
    double first = kInfinity;
    double second = kInfinity;
  };

  void prefetch(Index row) const {
    const std::span<const Arc> arcs = list_.arcs_of(row);
    for (Size k = 0; k < std::ssize(arcs); k += 4) __builtin_prefetch(&arcs[k]);
  }

  double value(const Arc& arc) const { return arc.cost - g_[arc.col]; }

  Best best_of(Index row) const {
    Best best;
    for (const Arc& arc : list_.arcs_of(row)) {
      const double next = value(arc);
      best.arc = next < best.first ? &arc : best.arc;
      best.second = std::min(best.second, std::max(best.first, next));
      best.first = std::min(best.first, next);
    }
    return best;
  }

  std::vector<Index> release_unhappy_rows(double increment) {
    const std::vector<double> f = row_potentials();
    std::vector<Index> rows;
    for (Index row = 0; row < list_.rows(); ++row) {
      if (f[row] < kInfinity && f[row] <= best_of(row).first + increment) continue;
      rows.push_back(row);
      for (const Arc& arc : list_.arcs_of(row)) {
        if (held_[arc.col].row == row) held_[arc.col].row = kNobody;
      }
    }
    return rows;
  }

  // Returns the row that is left without a column.
  Index bid(Index row, double increment) {
    constexpr double kMostIncrements = 100;  // for a row that has no second choice
    const Best best = best_of(row);
    if (best.arc == nullptr) return row;
    g_[best.arc->col] -=
        std::min(best.second - best.first, kMostIncrements * increment) + increment;
    return std::exchange(held_[best.arc->col], *best.arc).row;
  }

  const Shortlist& list_;
  std::vector<double> g_;
  Watch& watch_;
  std::vector<Arc> held_;
};

// The matching, then the arcs of the shortest paths between its pairs under the reduced costs,
// which are at most `reach`. If the matching is optimal, so is that basis.
std::vector<Arc> complete_basis(const Auction& auction, const Shortlist& list, double reach,
                                Watch& watch) {
  const Index size = list.rows();
  const std::span<const Arc> matching = auction.matching();
  const std::vector<double> f = auction.row_potentials();
  std::vector<Arc> reversed;
  for (const Arc& arc : list.arcs()) {
    const double excess = arc.cost - auction.g()[arc.col] - f[arc.row];
    if (excess < reach) reversed.push_back({arc.col, arc.row, std::max(excess, 0.0)});
  }
  Shortlist edges(size, size);
  edges.add(reversed);
  std::vector<Index> col_of(size);
  for (const Arc& arc : matching) col_of[arc.row] = arc.col;

  std::vector<Arc> basis(matching.begin(), matching.end());
  using Item = std::pair<double, Index>;
  std::priority_queue<Item, std::vector<Item>, std::greater<>> queue;
  constexpr double kSettled = -1;
  std::vector<double> distance(size, kInfinity);
  std::vector<Index> parent(size, kNobody);
  for (const Arc& source : matching) {
    if (distance[source.row] == kSettled) continue;
    for (queue.emplace(0, source.row); !queue.empty();) {
      const auto [length, row] = queue.top();
      queue.pop();
      if (std::exchange(distance[row], kSettled) == kSettled) continue;
      if (basis.size() % 4096 == 0) watch.poll();
      if (parent[row] != kNobody)
        basis.push_back(*std::ranges::find(list.arcs_of(row), parent[row], &Arc::col));
      for (const Arc& edge : edges.arcs_of(col_of[row])) {
        if (!(length + edge.cost < distance[edge.col])) continue;
        queue.emplace(distance[edge.col] = length + edge.cost, edge.col);
        parent[edge.col] = edge.row;
      }
    }
  }
  return basis;
}

// Lists the arcs that have come near to being a row's best, and returns the most by which a new one
// undercuts what its row holds.
double relist(const Cost& cost, const Auction& auction, double margin, Shortlist& list,
              Team& team) {
  const std::vector<double> f = auction.row_potentials();
  std::vector<double> bound = f;
  for (double& value : bound) value += margin;
  std::vector<Arc> found;
  cost.search({auction.g(), bound, 12, 1, {}}, team, found);
  double undercut = 0;
  for (const Arc& arc : found)
    undercut = std::max(undercut, f[arc.row] - (arc.cost - auction.g()[arc.col]));
  list.add(found);
  return undercut;
}

}  // namespace

std::optional<std::vector<Arc>> rank_by_auction(const Cost& cost, Shortlist& list,
                                                std::vector<double> g, Team& team) {
  const double gap = typical_gap(list, g);
  Auction auction(list, std::move(g), team.watch());

  // The increment rises until it is as large as the error of the guess. If that does not help, the
  // list may hold no matching.
  double increment = gap;
  for (int raises = 1; !auction.run(increment, kBidsWhileRising); ++raises) {
    if (raises > kMostRaises) return std::nullopt;
    if (raises % 3 == 0) relist(cost, auction, gap, list, team);
    increment *= kRatio;
  }
  const auto descend_to = [&](double last) {
    while (increment > last) {
      increment /= kRatio;
      if (!auction.run(increment, kBidsWhileFalling)) return false;
    }
    return true;
  };

  // Where searches are cheap, arcs that the list lacks are better found now than by pivots.
  for (int round = 0; round < kMostRelistings && cost.searching() == Searching::pruned; ++round) {
    if (!descend_to(kRelistingIncrement * gap)) return std::nullopt;
    const double undercut = relist(cost, auction, 2 * gap, list, team);
    if (undercut <= 8 * increment) break;
    increment = std::min(undercut, gap * std::pow(kRatio, kMostRaises));
  }
  if (!descend_to(kLastIncrement * gap)) return std::nullopt;
  return complete_basis(auction, list, gap, team.watch());
}

}  // namespace kantor::simplex
