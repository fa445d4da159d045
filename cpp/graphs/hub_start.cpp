// A start for a few hubs that send to all other ends, or receive from them.
//
// Rounds of paths would move the borders between the hubs' regions by a node at a time. A transport
// problem on the distances from the hubs gives their potentials, which draw those borders at once.
#include <cmath>
#include <optional>
#include <vector>

#include "core/indices.hpp"
#include "costs/matrix_rows.hpp"
#include "graphs/distances.hpp"
#include "graphs/path_forests.hpp"
#include "simplex/dense_cost.hpp"
#include "simplex/few_columns.hpp"

namespace kantor::graphs {
namespace {

std::vector<double> sizes_at(std::span<const Index> nodes, std::span<const FlowMass> surplus) {
  const FixedPoint<2> format(1, 1);
  std::vector<double> sizes(nodes.size());
  for (Size k = 0; k < std::ssize(nodes); ++k)
    sizes[k] = std::abs(format.decode(surplus[nodes[k]]));
  return sizes;
}

// In the forests' prices, whose ties are broken.
Buffer<double> measure(const Network& network, const PathForests& forests,
                       std::span<const Index> hubs, std::span<const Index> others, Way way,
                       Team& team) {
  std::vector<Index> tails(network.arcs());
  std::vector<Index> heads(network.arcs());
  std::vector<double> prices(network.arcs());
  for (Index slot = 0; slot < network.arcs(); ++slot) {
    tails[slot] = network.tail(network.steps()[slot].arc);
    heads[slot] = network.steps()[slot].head;
    prices[slot] = static_cast<double>(forests.prices()[slot]);
  }
  const Edges edges{network.nodes(), tails, heads, {prices.data(), network.arcs()}, true};
  return find_distances(edges, hubs, others, way, team);
}

std::optional<simplex::Sharing> share(const Buffer<double>& distances, std::span<const Index> hubs,
                                      std::span<const Index> others,
                                      std::span<const FlowMass> surplus, Watch& watch) {
  const auto rows = static_cast<Index>(others.size());
  const auto cols = static_cast<Index>(hubs.size());
  const MatrixView<double> matrix{distances.get(), rows, cols, 1, rows};
  const simplex::DenseCost<double> cost(
      std::make_unique<costs::MatrixRows<double>>(matrix, all_indices(rows), all_indices(cols)),
      {.lowest = 0, .highest = 0x1p63});
  return simplex::share_rows(cost, sizes_at(others, surplus), sizes_at(hubs, surplus), watch);
}

}  // namespace

RootedTree tree_from_hubs(const Clipped& graph, std::span<const FlowMass> surplus, const Ends& ends,
                          Index root, Team& team) {
  Watch& watch = team.watch();
  const Way way = ends.sources.size() <= ends.sinks.size() ? outward : inward;
  const std::vector<Index>& hubs = way == outward ? ends.sources : ends.sinks;
  const std::vector<Index>& others = way == outward ? ends.sinks : ends.sources;
  PathForests forests(graph, hubs.size() > 1);
  if (hubs.size() > 1) {
    const auto sharing = share(measure(graph.network, forests, hubs, others, way, team), hubs,
                               others, surplus, watch);
    if (!sharing) return tree_from_paths(graph, surplus, root, watch);
    forests.draw_regions(hubs, sharing->g, way);
  }
  // After the first round, what is left is the mass of the few ends that hubs share.
  forests.route(surplus, 32 + 8 * static_cast<int>(hubs.size()), watch, way);
  return std::move(forests).finish(root);
}

}  // namespace kantor::graphs
