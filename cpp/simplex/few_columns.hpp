// Problems with many rows for each of a few columns, where those few potentials decide everything.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "simplex/cost.hpp"

namespace kantor::simplex {

// From about here on, `share_rows` is the fastest start.
inline bool has_few_columns(Index rows, Index cols) {
  return rows / 10 >= Size{cols} * (cols + 10);
}

// A solution in doubles. Nothing has proved it.
struct Sharing {
  std::vector<double> g;

  // Those of the plan, and then `border`.
  std::vector<Arc> arcs;

  // The arcs of the rows that would be the next to change columns.
  std::vector<Arc> border;
};

// Takes time nearly proportional to the entries while there are many more rows than pairs of
// columns. If mass must cross penalties that would drown the rest, all of those count as equal.
// Gives up if it must cross a forbidden pair.
std::optional<Sharing> share_rows(const Cost& cost, std::span<const double> a,
                                  std::span<const double> b, Watch& watch);

}  // namespace kantor::simplex
