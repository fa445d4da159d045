// A start for a few hubs that send to all other ends, or receive from them.
//
// Rounds of paths would move the borders between the hubs' regions by a node at a time. A transport
// problem on the distances from the hubs draws them at once. Any part of its plan is optimal too,
// so each hub's region is then served in one round.
#include <cmath>
#include <vector>

#include "costs/bounds.hpp"
#include "graphs/path_forests.hpp"
#include "simplex/dense_cost.hpp"
#include "simplex/transport.hpp"

namespace kantor::graphs {
namespace {

std::vector<double> sizes_at(std::span<const Index> nodes, std::span<const FlowMass> surplus) {
  const FixedPoint<2> format(1, 1);
  std::vector<double> sizes(nodes.size());
  for (Size k = 0; k < std::ssize(nodes); ++k)
    sizes[k] = std::abs(format.decode(surplus[nodes[k]]));
  return sizes;
}

// For each of the others, the place in `hubs` of the one that has most of its mass.
std::vector<Index> assign(PathForests& forests, const Ends& ends, Way way,
                          std::span<const FlowMass> surplus, Watch& watch) {
  const std::vector<Index>& hubs = way == outward ? ends.sources : ends.sinks;
  const std::vector<Index>& others = way == outward ? ends.sinks : ends.sources;
  const auto rows = static_cast<Index>(hubs.size());
  const auto cols = static_cast<Index>(others.size());
  std::vector<Index> owners(cols);
  if (rows == 1) return owners;

  const Buffer<double> distances = make_buffer<double>(Size{rows} * cols);
  for (Index row = 0; row < rows; ++row) {
    watch.poll();
    forests.measure(hubs[row], way, others, distances.get() + Size{row} * cols);
  }
  const std::vector<double> a = sizes_at(hubs, surplus);
  const std::vector<double> b = sizes_at(others, surplus);
  const MatrixView<double> cost{distances.get(), rows, cols, cols};
  Team alone(1, watch);
  const simplex::Transport transport = simplex::solve_transport(
      simplex::DenseSource<double>(cost, costs::find_bounds(cost, alone)),
      read_weights({a.data(), rows}, {b.data(), cols}, {.normalise = true}), {},
      simplex::Detail::full, alone);

  std::vector<double> most(cols);
  for (const simplex::Shipment& shipment : transport.plan) {
    if (shipment.mass <= most[shipment.col]) continue;
    most[shipment.col] = shipment.mass;
    owners[shipment.col] = shipment.row;
  }
  return owners;
}

}  // namespace

RootedTree tree_from_hubs(const Clipped& graph, std::span<const FlowMass> surplus, const Ends& ends,
                          Index root, Watch& watch) {
  const Way way = ends.sources.size() <= ends.sinks.size() ? outward : inward;
  const std::vector<Index>& hubs = way == outward ? ends.sources : ends.sinks;
  const std::vector<Index>& others = way == outward ? ends.sinks : ends.sources;
  PathForests forests(graph, hubs.size() > 1);
  const std::vector<Index> owners = assign(forests, ends, way, surplus, watch);

  std::vector<FlowMass> served(surplus.size());
  for (Index hub = 0; hub < std::ssize(hubs); ++hub) {
    for (Size k = 0; k < std::ssize(others); ++k) {
      if (owners[k] != hub) continue;
      served[others[k]] = surplus[others[k]];
      served[hubs[hub]] -= surplus[others[k]];
    }
    forests.route(served, 1, watch, way);
  }
  // What is left is the mass of the few ends that hubs share.
  forests.route(surplus, 32 + 8 * static_cast<int>(hubs.size()), watch, way);
  return std::move(forests).finish(root);
}

}  // namespace kantor::graphs
