#include "simplex/flow.hpp"

#include "core/disjoint_sets.hpp"

namespace kantor::simplex {
namespace {

using Mass = FlowMass;

// Any spanning tree of the graph carries exactly one flow.
std::vector<Loaded<Mass>> first_tree(std::span<const Arc> ranked, Index root,
                                     std::vector<Mass> surplus) {
  const auto nodes = static_cast<Index>(surplus.size());
  std::vector<Arc> forest(nodes);
  for (Index node = 0; node < nodes; ++node) forest[node] = {node, node, 0};
  DisjointSets trees(nodes);
  for (const Arc& edge : ranked) {
    if (trees.unite(edge.row, edge.col)) forest.push_back(edge);
  }
  std::vector<Loaded<Mass>> tree;
  peel_leaves<Arc>(forest, nodes, nodes, root, [&](const Arc& edge, bool leaf_is_row) {
    if (edge.row == edge.col) return;
    const Index leaf = leaf_is_row ? edge.row : edge.col;
    const Index stem = leaf_is_row ? edge.col : edge.row;
    const Mass mass = surplus[leaf];
    surplus[stem] += mass;
    tree.push_back(mass.is_negative() ? Loaded<Mass>{{stem, leaf, edge.cost}, -mass}
                                      : Loaded<Mass>{{leaf, stem, edge.cost}, mass});
  });
  return tree;
}

}  // namespace

Flow solve_flow(std::span<const Arc> edges, std::span<const Arc> ranked,
                std::span<const Mass> surplus, Watch& watch) {
  const auto nodes = static_cast<Index>(surplus.size());
  std::vector<Arc> arcs(edges.begin(), edges.end());
  for (const Arc& edge : edges) arcs.push_back({edge.col, edge.row, edge.cost});
  const FixedPoint<1> format(std::ranges::max(edges, {}, &Arc::cost).cost, std::uint64_t(nodes));
  const Index root = nodes / 2;
  FlowSimplex<Mass, WideInt<1>> simplex(first_tree(ranked, root, {surplus.begin(), surplus.end()}),
                                        root, surplus);

  Flow flow;
  flow.pivots = simplex.run(arcs, format, 0, watch);
  simplex.for_each_arc([&](const Arc& arc, const Mass& mass) { flow.tree.push_back({arc, mass}); });
  for (Index node = 0; node < nodes; ++node)
    flow.potentials.push_back(format.decode(simplex.potential(node)));
  return flow;
}

}  // namespace kantor::simplex
