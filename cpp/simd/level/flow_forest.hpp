// The arcs that carry flow in a small problem. Part of kernels.cpp.
#pragma once

#include "simd/level/common.hpp"
#include "simd/small_problem.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

// Columns are the first `kMostNodes` nodes and rows follow. An arc is two darts: an even one from
// its row to its column, and the next one back. The darts that leave a node form a ring, so that
// `after` walks round a tree, along every dart once, without a stack or a branch.
class FlowForest {  // NOLINT(*-member-init)
 public:
  static constexpr Index kNone = -1;

  static Index row_node(Index row) { return kMostNodes + row; }
  static bool is_backward(Index dart) { return (dart & 1) != 0; }

  void clear(Index rows, Index cols) {
    for (Index col = 0; col < cols; ++col) first_[col] = kNone;
    for (Index row = 0; row < rows; ++row) first_[row_node(row)] = kNone;
  }

  Index first(Index node) const { return first_[node]; }
  Index head(Index dart) const { return head_[dart]; }
  Index after(Index dart) const { return next_[dart ^ 1]; }
  double& flow(Index dart) { return flow_[dart >> 1]; }

  // The two nodes must be in different trees.
  void link(Index row, Index col, double mass) {
    Index dart = spare_;
    if (dart == kNone) {
      dart = 2 * arcs_++;
    } else {
      spare_ = next_[dart];
    }
    attach(dart, row_node(row), col);
    attach(dart + 1, col, row_node(row));
    flow(dart) = mass;
  }

  void cut(Index dart) {
    detach(dart);
    detach(dart ^ 1);
    flow(dart) = 0;
    next_[dart & ~1] = spare_;
    spare_ = dart & ~1;
  }

  template <class Visit>
  void for_each_flow(Visit visit) const {
    for (Index arc = 0; arc < arcs_; ++arc) {
      if (flow_[arc] > 0) visit(Flow{head_[2 * arc + 1] - kMostNodes, head_[2 * arc], flow_[arc]});
    }
  }

 private:
  void attach(Index dart, Index tail, Index head) {
    head_[dart] = head;
    next_[dart] = previous_[dart] = dart;
    const Index ahead = first_[tail] == kNone ? dart : first_[tail];
    const Index behind = previous_[ahead];
    next_[dart] = ahead;
    previous_[dart] = behind;
    next_[behind] = previous_[ahead] = first_[tail] = dart;
  }

  void detach(Index dart) {
    const Index ahead = next_[dart];
    const Index behind = previous_[dart];
    next_[behind] = ahead;
    previous_[ahead] = behind;
    first_[head_[dart ^ 1]] = ahead == dart ? kNone : ahead;
  }

  Index first_[2 * kMostNodes];
  Index head_[4 * kMostNodes], next_[4 * kMostNodes], previous_[4 * kMostNodes];
  double flow_[2 * kMostNodes];
  Index arcs_ = 0;       // ever used
  Index spare_ = kNone;  // the arcs that were cut, chained by `next_`
};

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
