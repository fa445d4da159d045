// The vector kernels of W1 on a tree. Part of the table in kernels.hpp.
#pragma once

#include "core/types.hpp"

namespace kantor::simd {

// Pairs of contiguous weights on the labels of one tree, which is numbered as `labels::Tree` is.
struct TreePairs {
  Size edges;
  const Index* parents;
  const double* lengths;
  Size labels;
  const Index* nodes;

  const double* const* a;
  const double* const* b;

  // No more mass than this is owed to rounding.
  double all_leaks;

  // Out, and aligned: for each node and pair, the mass that goes up from it.
  double* flows;
};

// What the passes find for one pair, with each side scaled to total 1.
struct TreeSums {
  double cost;          // NaN if a weight is invalid, or a total is out of range
  double partial;       // the sizes of all the sums of masses that were rounded
  double longest;       // of the edges that carry mass
  double longest_sure;  // of those that carry more than all leaks
};

inline constexpr int kMostTreeLanes = 8;

struct TreeKernels {
  int lanes;

  void (*one_pair)(const TreePairs& pairs, TreeSums* sums);

  // As many pairs as there are lanes, on at least as many labels. Their flows are interleaved.
  void (*many_pairs)(const TreePairs& pairs, TreeSums* sums);
};

}  // namespace kantor::simd
