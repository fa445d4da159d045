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

}  // namespace kantor::labels
