// The records that the parts of the exact solver exchange.
#pragma once

#include <cstdint>
#include <vector>

#include "core/types.hpp"

namespace kantor::simplex {

// A pair of a row and a column, with its true cost.
struct Arc {
  Index row;
  Index col;
  double cost;
};

// An arc and the mass that it carries.
template <class Mass>
struct Loaded : Arc {
  Mass mass;
};

using Shipment = Loaded<double>;

// An optimal plan with the potentials that prove it.
struct Solution {
  Status status = Status::ok;
  std::vector<Shipment> plan;
  std::vector<double> f;
  std::vector<double> g;
  std::int64_t pivots = 0;
};

}  // namespace kantor::simplex
