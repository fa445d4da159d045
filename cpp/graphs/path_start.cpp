// A start from rounds of shortest-path forests.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "graphs/path_forests.hpp"

namespace kantor::graphs {
namespace {

using Mass = FlowMass;

// With fewer nodes that send or want mass, landmarks do not pay.
constexpr Index kManyEnds = 1000;

// Moves each surplus to the landmark that is the fewest steps away. One node in 2^sparsity is a
// landmark, by Fibonacci hashing, so the sets are nested and all hold node 0.
std::vector<Mass> gather(const Network& network, std::span<const Mass> surplus, int sparsity) {
  std::vector<Index> landmark(network.nodes(), -1);
  std::vector<Index> reached;
  for (Index node = 0; node < network.nodes(); ++node) {
    if (static_cast<std::uint32_t>(node) * 2654435769U >> (32 - sparsity) == 0)
      reached.push_back(landmark[node] = node);
  }
  std::vector<Mass> gathered(network.nodes());
  for (Size k = 0; k < std::ssize(reached); ++k) {
    const Index node = reached[k];
    gathered[landmark[node]] += surplus[node];
    for (const auto step : network.steps_from(node)) {
      if (landmark[step.head] >= 0) continue;
      landmark[step.head] = landmark[node];
      reached.push_back(step.head);
    }
  }
  return gathered;
}

}  // namespace

// A large mass loses a round at each small flow that opposes it. So the large moves are made first,
// between a few landmarks, and then between four times as many.
RootedTree tree_from_paths(const Clipped& graph, std::span<const Mass> surplus, Index root,
                           Watch& watch) {
  constexpr Index kFewestLandmarks = 8;
  const Index nodes = graph.network.nodes();
  const Index ends = count_ends(surplus);
  const double side = std::sqrt(nodes);
  PathForests forests(graph);
  for (int sparsity = 30; sparsity > 0 && ends > kManyEnds; sparsity -= 2) {
    const Index landmarks = nodes >> sparsity;
    if (landmarks >= kFewestLandmarks && landmarks <= ends / 3)
      forests.route(gather(graph.network, surplus, sparsity), static_cast<int>(side / 4), watch);
  }
  // By then the rounds have cost about what the simplex needs to finish.
  forests.route(surplus, static_cast<int>(std::max({32.0, 2 * side, nodes / 25.0})), watch);
  return std::move(forests).finish(root);
}

}  // namespace kantor::graphs
