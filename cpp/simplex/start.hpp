// Where the simplex starts: a shortlist of arcs, and a guess at the optimal tree.
#pragma once

#include <vector>

#include "simplex/cost.hpp"
#include "simplex/masses.hpp"
#include "simplex/shortlist.hpp"

namespace kantor::simplex {

// What is known from a similar problem. It affects the time taken, never the optimal cost.
struct Hint {
  std::vector<double> g;  // empty if nothing is known
  std::vector<Shipment> plan;
};

struct Start {
  Shortlist list;
  std::vector<Arc> ranked;  // the likeliest tree arcs first

  // Nearly optimal potentials, if the simplex should keep close to them at first.
  std::vector<double> g{};
};

Start find_start(const Cost& cost, const Marginals& marginals, const Hint& hint, Team& team);

}  // namespace kantor::simplex
