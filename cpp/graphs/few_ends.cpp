#include "graphs/few_ends.hpp"

#include <cmath>

#include "core/indices.hpp"
#include "core/sum.hpp"
#include "costs/bounds.hpp"
#include "graphs/distances.hpp"
#include "graphs/start.hpp"
#include "simplex/dense_cost.hpp"
#include "simplex/transport.hpp"

namespace kantor::graphs {
namespace {

bool suits_distances(const Edges& edges, Size few, Size many) {
  const bool are_sparse = few * many <= edges.nodes / 4;
  // With about a cycle at most, a flow takes no search.
  if (edges.lengths.size <= edges.nodes) return few == 1 || (few <= 8 && are_sparse);
  return (few <= 16 && are_sparse) || are_hubs(few, many);
}

Side packed(const Side& side) {
  const auto size = static_cast<Index>(side.nodes.size());
  return {size, all_indices(size), side.weights};
}

}  // namespace

std::optional<double> cost_from_distances(const Edges& edges, const Weights& weights, Team& team) {
  const Way way = weights.a.nodes.size() <= weights.b.nodes.size() ? outward : inward;
  const Side& few = way == outward ? weights.a : weights.b;
  const Side& many = way == outward ? weights.b : weights.a;
  const auto rows = static_cast<Index>(few.nodes.size());
  const auto cols = static_cast<Index>(many.nodes.size());
  if (!suits_distances(edges, rows, cols)) return std::nullopt;
  const Buffer<double> distances = find_distances(edges, few.nodes, many.nodes, way, team);

  if (rows == 1) {
    CompensatedSum cost;
    for (Index col = 0; col < cols; ++col)
      cost.add(many.weights[col] / weights.totals.divisor * distances[col]);
    return std::isfinite(cost.value()) ? std::optional(cost.value()) : std::nullopt;
  }
  const MatrixView<double> table{distances.get(), rows, cols, cols};
  const simplex::DenseSource<double> source(way == outward ? table : table.transposed(),
                                            costs::find_bounds(table, team));
  const simplex::Transport transport =
      simplex::solve_transport(source, {packed(weights.a), packed(weights.b), weights.totals}, {},
                               simplex::Detail::cost_only, team);
  return transport.status == Status::ok ? std::optional(transport.cost) : std::nullopt;
}

}  // namespace kantor::graphs
