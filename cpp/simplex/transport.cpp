#include "simplex/transport.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/buffer.hpp"
#include "core/indices.hpp"
#include "core/sum.hpp"
#include "simplex/slack_cost.hpp"
#include "simplex/solver.hpp"

namespace kantor::simplex {
namespace {

Marginals marginals_of(const Weights& weights, bool transposed) {
  const Totals& totals = weights.totals;
  Marginals marginals{weights.a.weights, weights.b.weights,       totals.moved,
                      totals.rounding,   totals.b > totals.moved, totals.a > totals.moved};
  if (marginals.slack_row) marginals.a.push_back(totals.b - totals.moved);
  if (marginals.slack_col) marginals.b.push_back(totals.a - totals.moved);
  if (transposed) {
    std::swap(marginals.a, marginals.b);
    std::swap(marginals.slack_row, marginals.slack_col);
  }
  return marginals;
}

std::vector<double> gather(VectorView<double> values, const Side& side) {
  std::vector<double> result;
  result.reserve(side.nodes.size() + 1);
  for (const Index node : side.nodes) result.push_back(values[node]);
  replace_unusable(result);
  return result;
}

// Sends what the hinted plan leaves of each node to the slack.
void add_slack_shipments(const Marginals& marginals, std::vector<Shipment>& plan) {
  std::vector<double> a = marginals.a;
  std::vector<double> b = marginals.b;
  for (const Shipment& shipment : plan) {
    a[shipment.row] -= shipment.mass;
    b[shipment.col] -= shipment.mass;
  }
  const auto rows = static_cast<Index>(a.size()) - Index{marginals.slack_row};
  const auto cols = static_cast<Index>(b.size()) - Index{marginals.slack_col};
  for (Index row = 0; marginals.slack_col && row < rows; ++row) {
    if (a[row] > marginals.rounding * marginals.a[row]) plan.push_back({{row, cols, 0}, a[row]});
  }
  for (Index col = 0; marginals.slack_row && col < cols; ++col) {
    if (b[col] > marginals.rounding * marginals.b[col]) plan.push_back({{rows, col, 0}, b[col]});
  }
}

Hint hint_from(const Earlier& earlier, const Side& rows, const Side& cols, const Cost& cost,
               const Marginals& marginals) {
  if (earlier.g.data == nullptr) return {};
  Hint hint{gather(earlier.g, cols), {}};
  if (marginals.slack_col) hint.g.push_back(-std::ranges::max(gather(earlier.f, rows)));
  if (earlier.masses.data == nullptr) return hint;

  const std::vector<Index> row_at = positions_of(rows.nodes, rows.size);
  const std::vector<Index> col_at = positions_of(cols.nodes, cols.size);
  for (Index k = 0; k < earlier.masses.size; ++k) {
    const Index row = row_at.at(earlier.rows[k]);
    const Index col = col_at.at(earlier.cols[k]);
    if (row < 0 || col < 0 || !(earlier.masses[k] > 0)) continue;
    const Arc arc{row, col, cost.at(row, col)};
    if (arc.cost < kInfinity) hint.plan.push_back({arc, earlier.masses[k]});
  }
  add_slack_shipments(marginals, hint.plan);
  return hint;
}

// Solves between the nodes that have weight, and numbers the result as those.
Solution solve_on_support(const CostSource& source, const Weights& weights, Earlier earlier,
                          Team& team) {
  const bool transposed = source.prefers_transposed(static_cast<Index>(weights.a.nodes.size()),
                                                    static_cast<Index>(weights.b.nodes.size()));
  const Side& rows = transposed ? weights.b : weights.a;
  const Side& cols = transposed ? weights.a : weights.b;
  if (transposed) earlier = {earlier.g, earlier.f, earlier.cols, earlier.rows, earlier.masses};

  const Marginals marginals = marginals_of(weights, transposed);
  const auto cost = with_slack(source.select(weights.a.nodes, weights.b.nodes, transposed, team),
                               marginals.slack_row, marginals.slack_col);
  Solution solution;
  if (weights.totals.moved > 0) {
    solution = solve(*cost, marginals, hint_from(earlier, rows, cols, *cost, marginals), team);
  } else {
    solution.f.assign(cost->rows(), cost->bounds().lowest);
  }

  solution.f.resize(rows.nodes.size());
  solution.g.resize(cols.nodes.size());
  std::erase_if(solution.plan, [&](const Arc& arc) {
    return arc.row == std::ssize(rows.nodes) || arc.col == std::ssize(cols.nodes);
  });
  if (transposed) {
    for (Arc& arc : solution.plan) std::swap(arc.row, arc.col);
    std::swap(solution.f, solution.g);
  }
  return solution;
}

// Numbers the potentials as the caller does, and gives each node without weight the greatest
// potential that is feasible against `others`.
void extend_potentials(const CostSource& source, const Side& side, bool side_is_cols,
                       bool has_slack, std::span<const Index> others,
                       std::span<const double> other_potentials, std::vector<double>& potentials,
                       Team& team) {
  const double highest = std::ranges::max(potentials);
  std::vector<double> all(side.size);
  std::vector<Index> empty;
  const std::vector<Index> positions = positions_of(side.nodes, side.size);
  for (Index node = 0; node < side.size; ++node) {
    if (positions[node] < 0) {
      empty.push_back(node);
    } else {
      all[node] = potentials[positions[node]];
    }
  }
  potentials = std::move(all);
  if (empty.empty()) return;
  const auto cost = side_is_cols ? source.select(others, empty, true, team)
                                 : source.select(empty, others, false, team);
  const std::vector<double> greatest = cost->c_transform(other_potentials, team);

  // Mass that may stay behind is worth no more than mass that does.
  for (Size k = 0; k < std::ssize(empty); ++k) {
    const bool is_free = greatest[k] == kInfinity || (has_slack && greatest[k] > highest);
    potentials[empty[k]] = is_free ? highest : greatest[k];
  }
}

double mean_potential(std::span<const double> weights, double total,
                      std::span<const double> potentials) {
  CompensatedSum sum;
  for (Size k = 0; k < std::ssize(weights); ++k) sum.add(weights[k] / total * potentials[k]);
  return sum.value();
}

// How far the plan's sums over `end` miss the weights or, in partial transport, exceed them.
double misplaced_mass(std::span<const Shipment> plan, Index Arc::* end,
                      std::span<const double> weights, bool partial) {
  std::vector<double> sums = filled<double>(weights.size());
  for (const Shipment& shipment : plan) sums[shipment.*end] += shipment.mass;
  double error = 0;
  for (Size k = 0; k < std::ssize(weights); ++k) {
    error += partial ? std::max(sums[k] - weights[k], 0.0) : std::abs(sums[k] - weights[k]);
  }
  return error;
}

// Rounding leaves specks of mass that show in neither the marginals nor the cost.
void drop_specks(std::vector<Shipment>& plan, std::span<const double> a, std::span<const double> b,
                 double moved) {
  double gross = 0;
  for (const Shipment& shipment : plan) gross += shipment.mass * std::abs(shipment.cost);
  std::erase_if(plan, [&](const Shipment& shipment) {
    return shipment.mass * std::abs(shipment.cost) <= 0x1p-60 * gross &&
           shipment.mass < kEpsilon * std::min({a[shipment.row], b[shipment.col], moved});
  });
}

}  // namespace

Transport solve_transport(const CostSource& source, const Weights& weights, const Earlier& earlier,
                          Detail detail, Team& team) {
  Transport transport{solve_on_support(source, weights, earlier, team)};
  if (transport.status != Status::ok) return transport;
  summarise(weights.a.weights, weights.b.weights, weights, detail, transport);
  for (Arc& arc : transport.plan) {
    arc.row = weights.a.nodes[arc.row];
    arc.col = weights.b.nodes[arc.col];
  }
  if (detail == Detail::cost_only) return transport;

  extend_potentials(source, weights.a, false, weights.totals.is_partial(), weights.b.nodes,
                    transport.g, transport.f, team);
  extend_potentials(source, weights.b, true, weights.totals.is_partial(),
                    all_indices(weights.a.size), transport.f, transport.g, team);
  return transport;
}

void summarise(std::span<const double> a, std::span<const double> b, const Weights& weights,
               Detail detail, Transport& transport) {
  if (detail == Detail::full) {
    drop_specks(transport.plan, a, b, weights.totals.moved);
    const bool partial = weights.totals.is_partial();
    const double error = misplaced_mass(transport.plan, &Arc::row, a, partial) +
                         misplaced_mass(transport.plan, &Arc::col, b, partial);
    transport.marginal_error = error / std::sqrt(weights.totals.a) / std::sqrt(weights.totals.b);

    const double excess = partial ? std::ranges::max(transport.f) - std::ranges::max(transport.g)
                                  : mean_potential(a, weights.totals.a, transport.f) -
                                        mean_potential(b, weights.totals.b, transport.g);
    for (double& potential : transport.f) potential -= excess / 2;
    for (double& potential : transport.g) potential += excess / 2;
  }

  CompensatedSum cost;
  for (Shipment& shipment : transport.plan) {
    shipment.mass /= weights.totals.divisor;
    cost.add(shipment.mass * shipment.cost);
  }
  transport.cost = cost.value();
}

}  // namespace kantor::simplex
