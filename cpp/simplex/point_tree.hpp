// Search for cheap arcs between points in low dimension, without visiting every pair.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "costs/cloud.hpp"
#include "simplex/cost.hpp"

namespace kantor::simplex {

// A k-d tree over the columns, which bounds `cost - g` from below in each box.
//
// Where mass travels far the potentials are steep, and their greatest value in a box bounds
// nothing. So each box has a plane that lies above them. The cost is convex, and its gap to a plane
// is easy to bound.
class PointTree {
 public:
  static constexpr Index kMostDims = 5;

  PointTree(const costs::Cloud& points, const simd::PointMetric& metric, Watch& watch);

  // The points in an order in which neighbours are near.
  std::span<const Index> order() const { return order_; }

  // As `Cost::search`, but only by rows, which are the points of `queries` taken in `query_order`.
  void search(const costs::Cloud& queries, std::span<const Index> query_order,
              const Search& request, Team& team, std::vector<Arc>& found) const;

 private:
  using Vector = std::array<double, kMostDims>;

  // The second child follows the first one's subtree.
  struct Box {
    Index begin = 0;
    Index end = 0;
    Index second_child = 0;  // zero in a leaf
    Vector centre{};
    Vector radius{};
  };

  // In the box, `g <= height + slope . (point - centre)` and `g <= peak`.
  struct Roof {
    Vector slope{};
    double height = 0;
    double peak = 0;
  };

  class Query;

  std::vector<Index> split_all(const costs::Cloud& points, Watch& watch);
  void split(const costs::Cloud& points, std::vector<Index>& order, Index begin, Index end,
             Watch& watch);
  Roof fit_roof(const Box& box, std::span<const double> g) const;
  double lower_bound(const double* point, const Box& box, const Roof& roof) const;

  simd::PointMetric metric_;
  std::vector<Box> boxes_;
  std::vector<Index> order_;
  costs::Cloud points_;  // in that order
  costs::TiledCloud tiles_;
};

}  // namespace kantor::simplex
