// The cost between two point clouds.
#pragma once

#include <memory>

#include "core/weights.hpp"
#include "costs/cloud.hpp"
#include "simplex/cost.hpp"

namespace kantor::simplex {

// Reorders a side's nodes so that near points are near in memory, for the solver's sake.
void sort_in_space(const costs::Cloud& cloud, Side& side, Watch& watch);

// Costs are `(distance / unit) ^ p`.
class PointSource : public CostSource {
 public:
  PointSource(const costs::Geometry& geometry, double unit) : geometry_(geometry), unit_(unit) {}

  std::unique_ptr<Cost> select(std::span<const Index> rows, std::span<const Index> cols,
                               bool transposed, Team& team) const override;

 private:
  const costs::Geometry& geometry_;
  double unit_;
};

}  // namespace kantor::simplex
