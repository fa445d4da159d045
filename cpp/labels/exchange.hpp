// Exact transport to a few columns, by successive shortest paths on the graph of those columns.
#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "core/types.hpp"
#include "core/watch.hpp"

namespace kantor::labels {

// Sums over part of a plan.
struct Bill {
  double cost = 0;
  double size = 0;     // the same, of absolute values
  double charged = 0;  // the mass whose cost is not zero

  void add(double mass, double price) {
    cost += mass * price;
    size += mass * std::abs(price);
    charged += price != 0 ? mass : 0;
  }
};

// Every row always lies in columns of least `cost - g`, so the plan is optimal for the loads that
// it has. Mass is then passed from columns with too much to columns with too little. The arc from
// j to k stands for the row in j that moves to k most cheaply, which a heap provides.
class Exchange {
 public:
  explicit Exchange(Watch& watch) : watch_(watch) {}

  // Starts from the potentials `g`, whose differences may then change by up to `reach`.
  void start(std::span<const double> g, double reach);

  // Adds a row to its best column. It may move to any column that is within reach of being so.
  // `costs` is overwritten.
  void add_row(double mass, std::span<double> costs);

  // Meets `demands` exactly. False if the potentials would have to go out of reach.
  bool balance(std::span<const double> demands);

  std::span<const double> potentials() const { return g_; }

  void add_plan_to(Bill& bill) const;

 private:
  static constexpr Index kRecentRows = 4096;

  struct Offer {
    double price;  // cost[row, to] - cost[row, from]
    Index row;

    bool operator<(const Offer& other) const { return price > other.price; }
  };

  struct Move {
    Index row, from, to;
  };

  Size at(Index row, Index column) const { return Size{row} * count_ + column; }
  void deposit(Index row, Index column, double mass);
  void withdraw(Index row, Index column, double mass);
  Index find_path(Index source);
  bool is_within_reach() const;
  void augment(Index source, Index sink);

  Watch& watch_;
  Index count_ = 0;
  Index rows_ = 0;
  double reach_ = 0;
  std::vector<double> first_g_, g_, excess_;
  std::vector<double> costs_, flows_;  // by row and column; the cost is infinite out of reach

  // A row's least cost is billed apart, so that rows which differ by a constant are copies.
  Bill bases_;

  // The last row with each hash of the costs. Copies are merged, or each would need its own path.
  std::vector<Index> recent_ = std::vector<Index>(kRecentRows);

  std::vector<std::vector<Offer>> offers_;  // a heap per arc, whose top row is in the arc's tail
  std::vector<double> prices_;              // those tops

  std::vector<double> distances_;
  std::vector<Index> previous_, unsettled_;
  std::vector<Move> path_;
};

}  // namespace kantor::labels
