// The bottleneck distance on a line.
#pragma once

#include "core/team.hpp"
#include "core/types.hpp"

namespace kantor::geometry {

struct Move {
  double length = 0;
  Index from = 0;
  Index to = 0;
};

struct Bottleneck {
  Status status = Status::ok;
  Move move;
};

// The longest move of a plan in which that is as short as can be. Each side is scaled to total 1,
// and weights without data are equal. Only the share `kept` of each must find a place, since the
// rest may be rounding.
Bottleneck line_bottleneck(VectorView<double> x, VectorView<double> a, VectorView<double> y,
                           VectorView<double> b, double kept, Team& team);

}  // namespace kantor::geometry
