// Labels on a line, at a convex power of their distance.
#pragma once

#include <span>

#include "labels/examples.hpp"

namespace kantor::labels {

struct Line {
  std::span<const double> positions;
  std::span<const Index> order;  // the labels, from left to right
  double power;                  // at least 1
};

template <class Real>
void ordinal_losses(const Examples<Real>& examples, const Line& line, Team& team);

// The same at power 1, for rising `positions` and targets with a mass for every label, of any
// total. The gradients are multiplied by `scale`. A loss is NaN if its target is empty, anything is
// bad, or it is so small that rounding could have changed it.
template <class Real, class Mass>
void cumulative_losses(MatrixView<Real> logits, MatrixView<Mass> targets,
                       std::span<const double> positions, double scale, double* losses,
                       Real* gradients, Team& team);

}  // namespace kantor::labels
