// All that the exact solver knows of a cost.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/team.hpp"
#include "simplex/arc.hpp"

namespace kantor::simplex {

// A request for the arcs that are cheapest under column potentials `g`.
struct Search {
  std::span<const double> g;

  // Only arcs with `cost - g[col] < bound[row]` qualify. Empty: every finite arc does.
  std::span<const double> bound;

  // About this many are wanted from each row, and from each column.
  int per_row = 0;
  int per_col = 1;

  // If set, the test above is only a filter: an arc qualifies if this is negative, and is ranked
  // by it. Called from any thread.
  std::function<double(const Arc&)> exact_reduced_cost;
};

// A guess at potentials must be finite, with room to add to it.
inline void replace_unusable(std::span<double> potentials) {
  for (double& potential : potentials) {
    if (!(std::abs(potential) < 1e300)) potential = 0;
  }
}

// The least `cost - g` of each row among some arcs.
inline std::vector<double> row_minima(Index rows, std::span<const Arc> arcs,
                                      std::span<const double> g) {
  std::vector<double> f(rows, kInfinity);
  for (const Arc& arc : arcs) f[arc.row] = std::min(f[arc.row], arc.cost - g[arc.col]);
  return f;
}

// A pivot takes time in proportion to the columns. From this many on, that outweighs all else, and
// a better start is worth more work.
inline constexpr Index kManyColumns = 12'000;

// What a search visits, which decides how often one is worth making.
enum class Searching : std::uint8_t { every_pair, pruned, stored_pairs };

struct Coarsening;

// A matrix, points, a grid or a sparse cost: anything that can name its cheap arcs. How it finds
// them, by reading every entry or by pruning, is its own affair. `+inf` is a forbidden pair.
class Cost {
 public:
  Cost(Index rows, Index cols, const CostBounds& bounds)
      : rows_(rows), cols_(cols), bounds_(bounds) {}
  Cost(const Cost&) = delete;
  Cost& operator=(const Cost&) = delete;
  virtual ~Cost() = default;

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }

  // Need not be tight.
  const CostBounds& bounds() const { return bounds_; }

  // Equal, to the bit, to what `search` reports for that pair.
  virtual double at(Index row, Index col) const = 0;

  // Those of some rows, one row after another.
  virtual std::vector<double> entries(std::span<const Index> rows) const {
    std::vector<double> all;
    all.reserve(rows.size() * cols_);
    for (const Index row : rows) {
      for (Index col = 0; col < cols_; ++col) all.push_back(at(row, col));
    }
    return all;
  }

  // Appends arcs to `found`, the same ones for any number of threads. Every row that has a
  // qualifying arc contributes its best; the proof of optimality rests on that alone.
  virtual void search(const Search& request, Team& team, std::vector<Arc>& found) const = 0;

  virtual Searching searching() const { return Searching::every_pair; }

  // For each row, the least `cost - g[col]`.
  virtual std::vector<double> c_transform(std::span<const double> g, Team& team) const = 0;

  // A smaller problem whose potentials resemble this one's; null if there is none to be had.
  virtual std::unique_ptr<Coarsening> coarsen(std::span<const double> a, std::span<const double> b,
                                              Team& team) const = 0;

 private:
  Index rows_;
  Index cols_;
  CostBounds bounds_;
};

// A partition of the rows or the columns.
struct Groups {
  std::vector<Index> members;  // group after group
  std::vector<Index> begin;    // one more than there are groups
  std::vector<double> mass;    // per group
  std::vector<double> share;   // per member, indexed as the fine problem: its part of that mass

  Index count() const { return static_cast<Index>(mass.size()); }
  std::span<const Index> operator[](Index group) const {
    return {members.data() + begin[group], members.data() + begin[group + 1]};
  }
};

// A problem between groups of rows and groups of columns. It borrows the cost that it came from.
struct Coarsening {
  virtual ~Coarsening() = default;

  // Potentials for the fine columns, from those of the coarse rows.
  virtual std::vector<double> prolong(std::span<const double> f, Team& team) const = 0;

  std::unique_ptr<Cost> cost;
  Groups rows;
  Groups cols;
};

// A cost as the caller posed it, from which the solver takes the part that has mass.
class CostSource {
 public:
  virtual ~CostSource() = default;

  // Whether the solver should see rows as columns. It is fastest with no more columns than rows.
  virtual bool prefers_transposed(Index rows, Index cols) const { return cols > rows; }

  // The chosen rows and columns; if `transposed`, the source's columns become the rows.
  virtual std::unique_ptr<Cost> select(std::span<const Index> rows, std::span<const Index> cols,
                                       bool transposed, Team& team) const = 0;
};

}  // namespace kantor::simplex
