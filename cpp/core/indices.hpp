// Lists of indices.
#pragma once

#include <numeric>
#include <span>
#include <vector>

#include "core/types.hpp"

namespace kantor {

inline std::vector<Index> all_indices(Index count) {
  std::vector<Index> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

// The indices below `count` that the increasing list `chosen` leaves out.
inline std::vector<Index> other_indices(const std::vector<Index>& chosen, Index count) {
  std::vector<Index> others;
  if (std::ssize(chosen) == count) return others;
  auto next = chosen.begin();
  for (Index k = 0; k < count; ++k) {
    if (next != chosen.end() && *next == k) {
      ++next;
    } else {
      others.push_back(k);
    }
  }
  return others;
}

// For each index below `count`, its place in `chosen`, or -1.
inline std::vector<Index> positions_of(std::span<const Index> chosen, Index count) {
  std::vector<Index> positions(count, -1);
  for (Index k = 0; k < std::ssize(chosen); ++k) positions[chosen[k]] = k;
  return positions;
}

}  // namespace kantor
