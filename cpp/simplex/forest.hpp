// Traversal of a forest that is given as a list of arcs.
#pragma once

#include <span>
#include <vector>

#include "simplex/arc.hpp"

namespace kantor::simplex {

// Takes a forest apart from its leaves, calling `visit(arc, leaf_is_row)` on each arc as it goes.
// Column `root` is never taken as a leaf.
template <class ArcType, class Visit>
void peel_leaves(std::span<const ArcType> arcs, Index rows, Index cols, Index root, Visit visit) {
  // The XOR of the arcs at a node names the last one left, so no adjacency lists are needed.
  struct Incidence {
    Index degree = 0;
    Index arcs = 0;
  };
  std::vector<Incidence> nodes(rows + cols);
  for (Index k = 0; k < std::ssize(arcs); ++k) {
    for (const Index node : {arcs[k].col, cols + arcs[k].row}) {
      ++nodes[node].degree;
      nodes[node].arcs ^= k;
    }
  }
  for (Index first = 0; first < rows + cols; ++first) {
    for (Index leaf = first; leaf != root && nodes[leaf].degree == 1;) {
      const Index k = nodes[leaf].arcs;
      const bool leaf_is_row = leaf >= cols;
      visit(arcs[k], leaf_is_row);
      nodes[leaf].degree = 0;
      leaf = leaf_is_row ? arcs[k].col : cols + arcs[k].row;
      --nodes[leaf].degree;
      nodes[leaf].arcs ^= k;
    }
  }
}

}  // namespace kantor::simplex
