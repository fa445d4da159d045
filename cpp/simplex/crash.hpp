// A first basis, built greedily from promising arcs.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "core/disjoint_sets.hpp"
#include "simplex/cost.hpp"
#include "simplex/forest.hpp"

namespace kantor::simplex {

// Builds a strongly feasible spanning tree under column `root`.
//
// Every shipment exhausts its row or its column, so the shipments form a forest. Where the given
// arcs do not suffice, any pair serves, even a forbidden one: the solver prices those out.
template <class Mass>
class Crash {
 public:
  Crash(const Cost& cost, std::vector<Mass> supply, std::vector<Mass> demand, Index root)
      : cost_(cost),
        supply_(std::move(supply)),
        demand_(std::move(demand)),
        root_(root),
        parts_(cost.rows() + cost.cols()) {
    basis_.reserve(cost.rows() + cost.cols() - 1);
  }

  // Takes the spanning forest that prefers the earlier of `ranked` and ships along it from the
  // leaves inward, which finds the plan if that forest supports one.
  std::vector<Loaded<Mass>> build(std::span<const Arc> ranked) && {
    DisjointSets trees(cost_.rows() + cost_.cols());
    std::vector<Arc> forest;
    forest.reserve(basis_.capacity());
    for (const Arc& arc : ranked) {
      if (trees.unite(row_node(arc.row), arc.col)) forest.push_back(arc);
    }
    peel_leaves<Arc>(forest, cost_.rows(), cost_.cols(), root_,
                     [&](const Arc& arc, bool) { ship(arc); });
    for (const Arc& arc : ranked) ship(arc);
    ship_remainder();
    connect(ranked);
    return std::move(basis_);
  }

 private:
  Index row_node(Index row) const { return cost_.cols() + row; }

  void ship(const Arc& arc) {
    if (supply_[arc.row].is_zero() || demand_[arc.col].is_zero()) return;
    const Mass amount = std::min(supply_[arc.row], demand_[arc.col]);
    supply_[arc.row] -= amount;
    demand_[arc.col] -= amount;
    basis_.push_back({arc, amount});
    parts_.unite(row_node(arc.row), arc.col);
  }

  void ship_remainder() {
    Index col = 0;
    for (Index row = 0; row < cost_.rows(); ++row) {
      while (!supply_[row].is_zero()) {
        while (demand_[col].is_zero()) ++col;
        ship({row, col, cost_.at(row, col)});
      }
    }
  }

  // Hangs each component but the root's, by one of its rows, under a column of another.
  void connect(std::span<const Arc> arcs) {
    const Size wanted = cost_.rows() + cost_.cols() - 1;
    if (std::ssize(basis_) == wanted) return;
    DisjointSets trees = parts_;
    std::vector<bool> hung(cost_.rows() + cost_.cols());
    hung[parts_.find(root_)] = true;
    const auto hang = [&](Index row, Index col) {
      const Index part = parts_.find(row_node(row));
      if (hung[part] || !trees.unite(part, col)) return false;
      hung[part] = true;
      return true;
    };
    for (const Arc& arc : arcs) {
      if (hang(arc.row, arc.col)) basis_.push_back({arc, {}});
    }
    for (Index row = 0; row < cost_.rows(); ++row) {
      if (hang(row, root_)) basis_.push_back({{row, root_, cost_.at(row, root_)}, {}});
    }
  }

  const Cost& cost_;
  std::vector<Mass> supply_;
  std::vector<Mass> demand_;
  Index root_;
  DisjointSets parts_;  // joined by shipments
  std::vector<Loaded<Mass>> basis_;
};

}  // namespace kantor::simplex
