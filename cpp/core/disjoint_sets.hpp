// Connected components under edge insertion.
#pragma once

#include <utility>
#include <vector>

#include "core/types.hpp"

namespace kantor {

// Union-find, by size and with path halving.
class DisjointSets {
 public:
  explicit DisjointSets(Index count) : link_(count, -1) {}

  Index find(Index item) {
    while (link_[item] >= 0) {
      const Index parent = link_[item];
      if (link_[parent] < 0) return parent;
      item = link_[item] = link_[parent];
    }
    return item;
  }

  // False if the two were already together.
  bool unite(Index first, Index second) {
    first = find(first);
    second = find(second);
    if (first == second) return false;
    if (link_[first] > link_[second]) std::swap(first, second);
    link_[first] += link_[second];
    link_[second] = first;
    return true;
  }

 private:
  std::vector<Index> link_;  // the parent, or minus the size at a representative
};

}  // namespace kantor
