// The gradient of a sparse plan's cost in the points that it joins.
#pragma once

#include "core/watch.hpp"
#include "costs/cloud.hpp"

namespace kantor::simplex {

// Entries without mass are padding.
struct PlanEntries {
  VectorView<Index> rows;
  VectorView<Index> cols;
  VectorView<double> masses;
};

// Writes the gradients of `weight * unit * <P, (distance / unit) ^ p>` to C-ordered matrices shaped
// as the clouds. Coincident points have no direction between them; zero is a subgradient.
void pull_on_points(const costs::Clouds& clouds, const PlanEntries& plan, double unit,
                    double weight, double* on_x, double* on_y, Watch& watch);

}  // namespace kantor::simplex
