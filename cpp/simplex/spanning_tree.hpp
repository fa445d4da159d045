// The basis of the network simplex, and the pivot.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "core/fixed_point.hpp"
#include "simd/kernels.hpp"
#include "simplex/arc.hpp"
#include "simplex/forest.hpp"

namespace kantor::simplex {

// A strongly feasible spanning tree (Cunningham 1976) of the bipartite graph, in exact integers.
//
// The root is a column, and every arc without flow hangs a row under a column. The choice of the
// leaving arc preserves that, so no basis can recur.
//
// Only columns store a potential: a row's follows from the arc to its parent. The columns are kept
// in an array in preorder, where each subtree is one range. A pivot therefore moves and reprices a
// contiguous run of columns, and the number of rows does not enter its cost. Potentials wrap
// around; only their differences, which fit, have meaning.
template <class Mass, class Price>
class SpanningTree {
 public:
  // `arcs` must form a strongly feasible tree under `root`. Call `reprice` before pivoting.
  SpanningTree(Index rows, Index cols, Index root, std::span<const Loaded<Mass>> arcs);

  // Sets the price of each tree arc to `price_of(arc)`, and the potentials to match.
  template <class PriceOf>
  void reprice(PriceOf price_of);

  Price f(Index row) const { return price_[cols_ + row] - g_[parent_[cols_ + row]]; }
  const std::vector<Price>& g() const { return g_; }

  // Brings an arc of negative reduced cost into the tree. Returns the row of the arc that left.
  Index pivot(const Arc& entering, const Price& price, const Price& reduced_cost);

  // Calls `visit(arc, flow)` on every tree arc.
  template <class Visit>
  void for_each_arc(Visit visit) const {
    for (Index node = 0; node < cols_ + rows_; ++node) {
      if (node != root_) visit(arc_above(node), flow_[node]);
    }
  }

 private:
  // Nodes from one end of the entering arc up to, and without, the apex of its cycle. The arcs
  // above those at even positions lose flow, the others gain.
  using Path = std::span<const Index>;

  struct Cycle {
    Path from_row;
    Path from_col;
  };

  struct Leaving {
    bool on_row_side;
    Index position;
  };

  // Columns are nodes 0 to cols - 1, and rows follow.
  bool is_row(Index node) const { return node >= cols_; }

  Arc arc_above(Index node) const {
    return is_row(node) ? Arc{node - cols_, parent_[node], cost_[node]}
                        : Arc{parent_[node] - cols_, node, cost_[node]};
  }

  Index position_of(Index col, Index from = 0) const {
    from += static_cast<Index>(order_[from] != col);
    return order_[from] == col ? from : from + find_(order_.data() + from, col);
  }

  void arrange_in_preorder(std::span<const Index> bottom_up);
  Cycle find_cycle(Index row_node, Index col);
  Leaving find_leaving(const Cycle& cycle) const;
  void push_flow(Path path, const Mass& amount);
  void move_subtree(Path stem, Index anchor, const Price& shift);
  Index gather_rerooted(Path stem);
  void shift_potentials(Index begin, Index end, const Price& shift);
  void reverse_stem(Path stem, Index anchor);

  Index rows_;
  Index cols_;
  Index root_;

  // Per node. Flow, price and cost are those of the arc to the parent.
  std::vector<Index> parent_;
  std::vector<Index> size_;  // the columns in the subtree
  std::vector<Index> head_;  // the first of them in preorder, if there is one
  std::vector<Mass> flow_;
  std::vector<Price> price_;
  std::vector<double> cost_;

  // Per column.
  std::vector<Price> g_;
  std::vector<Index> order_;
  std::vector<std::uint64_t> visit_;

  // Scratch space of a pivot.
  std::vector<Index> row_path_;
  std::vector<Index> col_path_;
  std::vector<Index> stem_begin_;
  std::vector<Index> moved_;
  std::uint64_t clock_ = 2;
  decltype(simd::Kernels::find) find_ = simd::kernels().find;
};

template <class Mass, class Price>
SpanningTree<Mass, Price>::SpanningTree(Index rows, Index cols, Index root,
                                        std::span<const Loaded<Mass>> arcs)
    : rows_(rows),
      cols_(cols),
      root_(root),
      parent_(rows + cols, root),
      size_(rows + cols),
      head_(rows + cols),
      flow_(rows + cols),
      price_(rows + cols),
      cost_(rows + cols),
      g_(cols),
      order_(cols + simd::kLanes),
      visit_(cols),
      row_path_(2 * Size{cols} + 2),
      col_path_(2 * Size{cols} + 2),
      stem_begin_(2 * Size{cols} + 2),
      moved_(cols + simd::kLanes) {
  std::vector<Index> bottom_up;
  bottom_up.reserve(arcs.size());
  peel_leaves(arcs, rows, cols, root, [&](const Loaded<Mass>& arc, bool leaf_is_row) {
    const Index node = leaf_is_row ? cols + arc.row : arc.col;
    parent_[node] = leaf_is_row ? arc.col : cols + arc.row;
    flow_[node] = arc.mass;
    cost_[node] = arc.cost;
    bottom_up.push_back(node);
  });
  arrange_in_preorder(bottom_up);
}

template <class Mass, class Price>
void SpanningTree<Mass, Price>::arrange_in_preorder(std::span<const Index> bottom_up) {
  std::fill_n(size_.begin(), cols_, 1);
  for (const Index node : bottom_up) size_[parent_[node]] += size_[node];

  // Where the next child's range starts.
  std::vector<Index> next(rows_ + cols_);
  order_[0] = head_[root_] = root_;
  next[root_] = 1;
  for (auto node = bottom_up.rbegin(); node != bottom_up.rend(); ++node) {
    const Index parent = parent_[*node];
    next[*node] = next[parent];
    next[parent] += size_[*node];
    if (!is_row(*node)) order_[next[*node]++] = head_[*node] = *node;
  }
  for (Index k = cols_ - 1; k > 0; --k) head_[parent_[order_[k]]] = order_[k];
}

template <class Mass, class Price>
template <class PriceOf>
void SpanningTree<Mass, Price>::reprice(PriceOf price_of) {
  for (Index node = 0; node < cols_ + rows_; ++node) {
    if (node != root_) price_[node] = price_of(arc_above(node));
  }
  g_[root_] = {};
  for (Index k = 1; k < cols_; ++k) {
    const Index col = order_[k];
    g_[col] = price_[col] - f(parent_[col] - cols_);
  }
}

template <class Mass, class Price>
Index SpanningTree<Mass, Price>::pivot(const Arc& entering, const Price& price,
                                       const Price& reduced_cost) {
  const Index row_node = cols_ + entering.row;
  const Cycle cycle = find_cycle(row_node, entering.col);
  const auto [on_row_side, position] = find_leaving(cycle);
  const Path cut_side = on_row_side ? cycle.from_row : cycle.from_col;
  const Path anchor_side = on_row_side ? cycle.from_col : cycle.from_row;

  const Index leaving_row = arc_above(cut_side[position]).row;
  const Mass amount = flow_[cut_side[position]];
  if (!amount.is_zero()) {
    push_flow(cycle.from_row, amount);
    push_flow(cycle.from_col, amount);
  }

  // The subtree under the leaving arc is turned over and hung from the entering arc's other end.
  const Path stem = cut_side.first(position + 1);
  const Index anchor = on_row_side ? entering.col : row_node;
  const Index moved = size_[stem.back()];
  if (moved > 0) {
    move_subtree(stem, anchor, on_row_side ? -reduced_cost : reduced_cost);
    for (const Index node : cut_side.subspan(position + 1)) size_[node] -= moved;
    for (const Index node : anchor_side) size_[node] += moved;
  }
  reverse_stem(stem, anchor);
  flow_[stem[0]] = amount;
  price_[stem[0]] = price;
  cost_[stem[0]] = entering.cost;
  return leaving_row;
}

// Climbs from both ends in step, so that the two chains of loads overlap. Each column visited is
// stamped with the step and the side; the first stamp of the other side is the common column.
template <class Mass, class Price>
auto SpanningTree<Mass, Price>::find_cycle(Index row_node, Index col) -> Cycle {
  const Index* const parent = parent_.data();
  std::uint64_t* const visit = visit_.data();
  Index* const row_path = row_path_.data();
  Index* const col_path = col_path_.data();
  const std::uint64_t start = clock_;
  const Index root = root_;

  row_path[0] = row_node;
  Index left = parent[row_node];
  Index right = col;
  bool left_climbs = true;
  bool right_climbs = true;
  Size row_length = 0;
  Size col_length = 0;
  for (Size step = 0;; step += 2) {
    if (left_climbs) {
      if (visit[left] >= start) {
        row_length = step + 1;
        col_length = static_cast<Size>(visit[left] - start);
        break;
      }
      visit[left] = start + step + 1;
      left_climbs = left != root;
      row_path[step + 1] = left;
      left = parent[row_path[step + 2] = parent[left]];
    }
    if (right_climbs) {
      if (visit[right] >= start) {
        row_length = static_cast<Size>(visit[right] - start);
        col_length = step;
        break;
      }
      visit[right] = start + step;
      right_climbs = right != root;
      col_path[step] = right;
      right = parent[col_path[step + 1] = parent[right]];
    }
  }
  clock_ += std::max(row_length, col_length) + 2;

  // The paths may already have met in the row below that column.
  if (col_length > 0 && row_path[row_length - 1] == col_path[col_length - 1]) {
    --row_length;
    --col_length;
  }
  return {Path(row_path, row_length), Path(col_path, col_length)};
}

// Cunningham's rule: the last blocking arc met in going round the cycle from its apex, down to the
// row and up from the column.
template <class Mass, class Price>
auto SpanningTree<Mass, Price>::find_leaving(const Cycle& cycle) const -> Leaving {
  Leaving leaving{!cycle.from_row.empty(), 0};
  Mass least = flow_[leaving.on_row_side ? cycle.from_row[0] : cycle.from_col[0]];
  for (Index k = 2; k < std::ssize(cycle.from_row) && !least.is_zero(); k += 2) {
    if (flow_[cycle.from_row[k]] < least) {
      least = flow_[cycle.from_row[k]];
      leaving.position = k;
    }
  }
  // The arc above a column always carries flow, so it cannot tie with zero.
  if (least.is_zero()) return leaving;
  for (Index k = 0; k < std::ssize(cycle.from_col); k += 2) {
    if (!(least < flow_[cycle.from_col[k]])) {
      least = flow_[cycle.from_col[k]];
      leaving = {false, k};
    }
  }
  return leaving;
}

template <class Mass, class Price>
void SpanningTree<Mass, Price>::push_flow(Path path, const Mass& amount) {
  Size k = 0;
  for (; k + 1 < std::ssize(path); k += 2) {
    flow_[path[k]] -= amount;
    flow_[path[k + 1]] += amount;
  }
  if (k < std::ssize(path)) flow_[path[k]] -= amount;
}

// Updates the preorder, the heads and the potentials; sizes and parents are still the old ones.
template <class Mass, class Price>
void SpanningTree<Mass, Price>::move_subtree(Path stem, Index anchor, const Price& shift) {
  const Index count = size_[stem.back()];
  const Index begin = gather_rerooted(stem);
  const Index end = begin + count;
  shift_potentials(begin, end, shift);

  // The subtree becomes the anchor's first child.
  Index target = 0;
  if (is_row(anchor) && size_[anchor] > 0) {
    target = position_of(head_[anchor]);
  } else {
    target = position_of(is_row(anchor) ? parent_[anchor] : anchor) + 1;
  }
  const Index old_parent = parent_[stem.back()];
  if (head_[old_parent] == order_[begin]) head_[old_parent] = order_[end];
  if (is_row(anchor)) head_[anchor] = moved_[0];

  const auto order = order_.begin();
  if (target <= begin) {
    std::copy_backward(order + target, order + begin, order + end);
  } else {
    std::copy(order + end, order + target, order + begin);
    target -= count;
  }
  std::copy_n(moved_.begin(), count, order + target);
}

// Writes to `moved_` the preorder of the subtree under `stem.back()` when rooted at `stem[0]`, and
// returns where that subtree begins in the present order. Each stem node becomes the last child of
// the one before it, so it contributes its old range less that node's.
template <class Mass, class Price>
Index SpanningTree<Mass, Price>::gather_rerooted(Path stem) {
  const Size top = std::ssize(stem) - 1;
  Index begin = 0;
  for (Size k = top; k >= 0; --k) {
    // Only `stem[0]` can be a row with no column below; its empty range may lie anywhere.
    if (size_[stem[k]] > 0) begin = position_of(head_[stem[k]], begin);
    stem_begin_[k] = begin;
  }

  // Most pieces are tiny, so they go in whole chunks; both arrays are padded for the excess.
  constexpr Index kChunk = 16;
  const Index* const order = order_.data();
  Index* out = moved_.data();
  const auto append = [&](Index first, Index last) {
    Index done = 0;
    do {
      std::memcpy(out + done, order + first + done, kChunk * sizeof(Index));
      done += kChunk;
    } while (done < last - first);
    out += last - first;
  };
  Index inner_begin = stem_begin_[0];
  Index inner_end = inner_begin;
  for (Size k = 0; k <= top; ++k) {
    const Index outer_begin = stem_begin_[k];
    const Index outer_end = outer_begin + size_[stem[k]];
    append(outer_begin, inner_begin);
    append(inner_end, outer_end);
    inner_begin = outer_begin;
    inner_end = outer_end;
  }

  Index offset = 0;
  for (const Index node : stem) {
    if (offset < size_[stem[top]]) head_[node] = moved_[offset];
    offset = size_[node];
  }
  return stem_begin_[top];
}

// Shifts the columns in a range of the preorder or, if they are fewer, the others the other way.
template <class Mass, class Price>
void SpanningTree<Mass, Price>::shift_potentials(Index begin, Index end, const Price& shift) {
  Price* const g = g_.data();
  const Index* const order = order_.data();
  const auto add = [g, order](Index first, Index last, const Price amount) {
    for (Index k = first; k < last; ++k) g[order[k]] += amount;
  };
  if (end - begin <= cols_ / 2) {
    add(begin, end, shift);
  } else {
    add(0, begin, -shift);
    add(end, cols_, -shift);
  }
}

// Each stem arc passes from its lower node to its upper one, which becomes the child.
template <class Mass, class Price>
void SpanningTree<Mass, Price>::reverse_stem(Path stem, Index anchor) {
  const Index moved = size_[stem.back()];
  for (Size k = std::ssize(stem) - 1; k > 0; --k) {
    const Index upper = stem[k];
    const Index lower = stem[k - 1];
    parent_[upper] = lower;
    size_[upper] = moved - size_[lower];
    flow_[upper] = flow_[lower];
    price_[upper] = price_[lower];
    cost_[upper] = cost_[lower];
  }
  parent_[stem[0]] = anchor;
  size_[stem[0]] = moved;
}

}  // namespace kantor::simplex
