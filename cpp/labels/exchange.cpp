#include "labels/exchange.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "core/hash.hpp"

namespace kantor::labels {
namespace {

// A smaller excess, out of a total of 1, is rounding.
constexpr double kNoExcess = 4 * kEpsilon;

// Added to a cost that is within reach, or is not. A branch would often be mispredicted.
constexpr std::array<double, 2> kBarriers{0, kInfinity};

}  // namespace

void Exchange::start(std::span<const double> g, double reach) {
  count_ = static_cast<Index>(g.size());
  reach_ = reach;
  first_g_.assign(g.begin(), g.end());
  g_ = first_g_;
  excess_.assign(count_, 0);
  rows_ = 0;
  bases_ = {};
  costs_.clear();
  flows_.clear();
  const Size arcs = at(count_, 0);
  if (std::ssize(offers_) < arcs) offers_.resize(arcs);
  for (Size arc = 0; arc < arcs; ++arc) offers_[arc].clear();
  prices_.assign(arcs, kInfinity);
  previous_.resize(count_);
}

void Exchange::add_row(double mass, std::span<double> costs) {
  Index best = 0;
  double least = kInfinity;
  for (Index j = 0; j < count_; ++j) {
    best = costs[j] - g_[j] < least ? j : best;
    least = std::min(least, costs[j] - g_[j]);
  }
  double base = kInfinity;
  for (Index j = 0; j < count_; ++j) {
    costs[j] += kBarriers[costs[j] - g_[j] - least <= reach_ ? 0 : 1];
    base = std::min(base, costs[j]);
  }
  bases_.add(mass, base);
  std::uint64_t hash = 0;
  for (double& cost : costs) {
    cost -= base;
    hash = std::rotl(hash, 21) + std::bit_cast<std::uint64_t>(cost);
  }
  Index& twin =
      recent_[pick(static_cast<Index>(hash >> 32U), static_cast<Index>(hash), kRecentRows)];
  if (twin >= rows_ || !std::equal(costs.begin(), costs.end(), costs_.begin() + at(twin, 0))) {
    twin = rows_++;
    costs_.insert(costs_.end(), costs.begin(), costs.end());
    flows_.resize(costs_.size());
  }
  deposit(twin, best, mass);
  excess_[best] += mass;
}

bool Exchange::balance(std::span<const double> demands) {
  for (Index j = 0; j < count_; ++j) excess_[j] -= demands[j];
  // Far more paths than any problem has needed: a guard against cycling on rounded ties.
  const Size most_paths = 16 * (std::ssize(costs_) + at(count_, 0));
  for (Size paths = 1; paths < most_paths; ++paths) {
    if (paths % 1024 == 0) watch_.poll();
    const auto [least, most] = std::ranges::minmax_element(excess_);
    if (*most <= kNoExcess || *least >= -kNoExcess) return true;
    const auto source = static_cast<Index>(most - excess_.begin());
    const Index sink = find_path(source);
    if (sink < 0 || !is_within_reach()) return false;
    augment(source, sink);
  }
  return false;
}

void Exchange::add_plan_to(Bill& bill) const {
  bill.cost += bases_.cost;
  bill.size += bases_.size;
  bill.charged += bases_.charged;
  for (Size k = 0; k < std::ssize(flows_); ++k) bill.add(flows_[k], flows_[k] > 0 ? costs_[k] : 0);
}

void Exchange::deposit(Index row, Index column, double mass) {
  const bool is_new = flows_[at(row, column)] == 0;
  flows_[at(row, column)] += mass;
  if (!is_new) return;
  for (Index to = 0; to < count_; ++to) {
    if (to == column || costs_[at(row, to)] == kInfinity) continue;
    std::vector<Offer>& heap = offers_[at(column, to)];
    heap.push_back({costs_[at(row, to)] - costs_[at(row, column)], row});
    std::push_heap(heap.begin(), heap.end());
    prices_[at(column, to)] = heap.front().price;
  }
}

// A row that has left stays in the heaps until it comes to the top.
void Exchange::withdraw(Index row, Index column, double mass) {
  flows_[at(row, column)] -= mass;
  if (flows_[at(row, column)] > 0) return;
  for (Index to = 0; to < count_; ++to) {
    std::vector<Offer>& heap = offers_[at(column, to)];
    if (heap.empty() || heap.front().row != row) continue;
    while (!heap.empty() && flows_[at(heap.front().row, column)] == 0) {
      std::pop_heap(heap.begin(), heap.end());
      heap.pop_back();
    }
    prices_[at(column, to)] = heap.empty() ? kInfinity : heap.front().price;
  }
}

// Dijkstra's search for the nearest column that lacks mass, or -1. The potentials then change so
// that the path is free.
Index Exchange::find_path(Index source) {
  distances_.assign(count_, kInfinity);
  unsettled_.resize(count_);
  std::iota(unsettled_.begin(), unsettled_.end(), 0);
  distances_[source] = 0;
  Index column = source;
  for (Size place = source; excess_[column] >= 0; column = unsettled_[place]) {
    unsettled_[place] = unsettled_.back();
    unsettled_.pop_back();
    const double offset = distances_[column] + g_[column];
    double least = kInfinity;
    for (Size k = 0; k < std::ssize(unsettled_); ++k) {
      const Index to = unsettled_[k];
      const double distance = offset + prices_[at(column, to)] - g_[to];
      previous_[to] = distance < distances_[to] ? column : previous_[to];
      distances_[to] = std::min(distances_[to], distance);
      place = distances_[to] < least ? k : place;
      least = std::min(least, distances_[to]);
    }
    if (least == kInfinity) return -1;
  }
  const double length = distances_[column];
  for (Index j = 0; j < count_; ++j) g_[j] += std::min(distances_[j], length) - length / 2;
  return column;
}

bool Exchange::is_within_reach() const {
  double low = kInfinity;
  double high = -kInfinity;
  for (Index j = 0; j < count_; ++j) {
    low = std::min(low, g_[j] - first_g_[j]);
    high = std::max(high, g_[j] - first_g_[j]);
  }
  return high - low <= reach_;
}

void Exchange::augment(Index source, Index sink) {
  path_.clear();
  for (Index to = sink; to != source; to = previous_[to]) {
    const Index from = previous_[to];
    const Index row = offers_[at(from, to)].front().row;
    // A row that only passes through a column is not limited by what it has there.
    if (!path_.empty() && path_.back().row == row) {
      path_.back().from = from;
    } else {
      path_.push_back({row, from, to});
    }
  }
  double mass = std::min(excess_[source], -excess_[sink]);
  for (const Move& move : path_) mass = std::min(mass, flows_[at(move.row, move.from)]);
  for (const Move& move : path_) {
    withdraw(move.row, move.from, mass);
    deposit(move.row, move.to, mass);
  }
  excess_[source] -= mass;
  excess_[sink] += mass;
}

}  // namespace kantor::labels
