// Exact transport from one item to those of a collection, and lower bounds on its cost.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/team.hpp"
#include "pairwise/cost_table.hpp"
#include "pairwise/guess.hpp"
#include "pairwise/quantiles.hpp"
#include "simplex/transport.hpp"

namespace kantor::pairwise {

// An optimal plan whose rows are the points of the query, and the potentials that prove it.
struct Plan {
  std::vector<simd::Flow> flows;
  std::vector<double> f;
  std::vector<double> g;

  // If set, there may be no potentials, and no flows for mass that stays where it is.
  bool is_moves_only = false;
};

// The items in order, if they are equal masses on a line; otherwise null.
std::unique_ptr<SortedLines> sort_if_line(const Collection& queries, const Collection& collection,
                                          const Ground& ground, Team& team);

// One thread's state. Small pairs go to the vectorised solver; the network simplex takes the large
// ones and any that the other cannot prove.
class Query {
 public:
  // The simplex gets `threads` threads, of which this is one.
  Query(const Collection& queries, const Collection& collection, const Ground& ground, Watch& watch,
        const SortedLines* sorted = nullptr, int threads = 1);

  // Chooses the item of `queries` that the other methods start from.
  void select(Index query);

  // A lower bound on the cost, before the root. It is not tightened once it is above `limit`.
  double bound(Index item, double limit);

  // The distance, root taken. It may be given as infinite if the cost is above `limit`, and is NaN
  // if it is beyond the range of doubles.
  double distance(Index item, double limit = kInfinity);

  // The same, for a ground that normalises.
  double distance(Index item, Plan& plan);

 private:
  using Rows = std::span<const CostTable::Row>;

  // The points of one side that have mass to move. The slack, if any, comes after them.
  struct Side {
    std::vector<Index> points;
    std::vector<double> masses;

    void read(const Item& item, double total);
    void drop_empty();
    Index size() const { return static_cast<Index>(masses.size()); }
  };

  bool moves_whole(const Item& item) const {
    return ground_.normalise || item.total <= query_.total;
  }
  bool suits_table(const Item& item) const;
  bool may_be_small(const Item& item) const;
  double relaxed_bound(const Item& item);
  double dual_bound(const Item& item);
  double residual_bound(const Item& item, double limit);
  double solve_from_table(const Item& item, double limit, Plan* plan);
  void cancel_common_mass(Rows rows);
  simd::SmallProblem lay_out(Rows rows, bool query_is_rows);
  simplex::Transport transport_to(const Item& item, const Weights& weights, simplex::Detail detail);
  double solve_by_simplex(const Item& item, Plan* plan);

  const Collection& queries_;
  const Collection& collection_;
  Ground ground_;
  const SortedLines* sorted_;
  Team team_;

  Index selected_ = -1;
  Item query_;
  std::vector<double> shares_;
  costs::Cloud cloud_;
  CostTable table_;

  // Scratch space of a pair.
  Side own_;
  Side other_;
  Aligned<double> cost_;
  Aligned<double> cheapest_;
  std::vector<double> left_;
  Guess guess_;
};

}  // namespace kantor::pairwise
