#include "simplex/transport.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/indices.hpp"
#include "core/sum.hpp"
#include "simplex/slack_cost.hpp"
#include "simplex/solver.hpp"

namespace kantor::simplex {
namespace {

Marginals marginals_of(const Side& rows, const Side& cols, const Weights& weights) {
  Marginals marginals{rows.weights, cols.weights, weights.moved, weights.rounding};
  marginals.slack_row = cols.total > weights.moved;
  marginals.slack_col = rows.total > weights.moved;
  if (marginals.slack_row) marginals.a.push_back(cols.total - weights.moved);
  if (marginals.slack_col) marginals.b.push_back(rows.total - weights.moved);
  return marginals;
}

std::vector<double> gather(VectorView<double> values, const Side& side) {
  std::vector<double> result;
  result.reserve(side.nodes.size() + 1);
  for (const Index node : side.nodes) result.push_back(values[node]);
  replace_unusable(result);
  return result;
}

// The solver's number for each of the caller's nodes, or -1.
std::vector<Index> positions_in(const Side& side) {
  std::vector<Index> positions(side.size, -1);
  for (Index k = 0; k < std::ssize(side.nodes); ++k) positions[side.nodes[k]] = k;
  return positions;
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

  const std::vector<Index> row_at = positions_in(rows);
  const std::vector<Index> col_at = positions_in(cols);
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

// Solves between the nodes that have weight. Potentials are numbered as those, the plan as the
// caller's nodes.
Solution solve_on_support(const CostSource& source, const Weights& weights, Earlier earlier,
                          Team& team) {
  const bool transposed = source.prefers_transposed(static_cast<Index>(weights.a.nodes.size()),
                                                    static_cast<Index>(weights.b.nodes.size()));
  const Side& rows = transposed ? weights.b : weights.a;
  const Side& cols = transposed ? weights.a : weights.b;
  if (transposed) earlier = {earlier.g, earlier.f, earlier.cols, earlier.rows, earlier.masses};

  const Marginals marginals = marginals_of(rows, cols, weights);
  const auto cost = with_slack(source.select(weights.a.nodes, weights.b.nodes, transposed, team),
                               marginals.slack_row, marginals.slack_col);
  Solution solution;
  if (weights.moved > 0) {
    solution = solve(*cost, marginals, hint_from(earlier, rows, cols, *cost, marginals), team);
  } else {
    solution.f.assign(cost->rows(), cost->bounds().lowest);
  }

  solution.f.resize(rows.nodes.size());
  solution.g.resize(cols.nodes.size());
  std::erase_if(solution.plan, [&](const Arc& arc) {
    return arc.row == std::ssize(rows.nodes) || arc.col == std::ssize(cols.nodes);
  });
  for (Arc& arc : solution.plan) {
    arc.row = rows.nodes[arc.row];
    arc.col = cols.nodes[arc.col];
    if (transposed) std::swap(arc.row, arc.col);
  }
  if (transposed) std::swap(solution.f, solution.g);
  return solution;
}

// Gives each node without weight the greatest potential that is feasible against `others`.
void extend_potentials(const CostSource& source, const Side& side, bool side_is_cols,
                       bool has_slack, std::span<const Index> others,
                       std::span<const double> other_potentials, std::vector<double>& potentials,
                       Team& team) {
  const std::vector<Index> empty = other_indices(side.nodes, side.size);
  if (empty.empty()) return;
  const auto cost = side_is_cols ? source.select(others, empty, true, team)
                                 : source.select(empty, others, false, team);
  const std::vector<double> greatest = cost->c_transform(other_potentials, team);

  // Mass that may stay behind is worth no more than mass that does.
  const double highest = std::ranges::max(potentials);
  std::vector<double> all(side.size);
  for (Size k = 0; k < std::ssize(side.nodes); ++k) all[side.nodes[k]] = potentials[k];
  for (Size k = 0; k < std::ssize(empty); ++k) {
    const bool is_free = greatest[k] == kInfinity || (has_slack && greatest[k] > highest);
    all[empty[k]] = is_free ? highest : greatest[k];
  }
  potentials = std::move(all);
}

double mean_potential(const Side& side, std::span<const double> potentials) {
  CompensatedSum sum;
  for (Size k = 0; k < std::ssize(side.nodes); ++k) {
    sum.add(side.weights[k] / side.total * potentials[side.nodes[k]]);
  }
  return sum.value();
}

}  // namespace

Transport solve_transport(const CostSource& source, const Weights& weights, const Earlier& earlier,
                          Team& team) {
  Transport transport{solve_on_support(source, weights, earlier, team)};
  if (transport.status != Status::ok) return transport;
  extend_potentials(source, weights.a, false, weights.is_partial(), weights.b.nodes, transport.g,
                    transport.f, team);
  extend_potentials(source, weights.b, true, weights.is_partial(), all_indices(weights.a.size),
                    transport.f, transport.g, team);
  summarise(weights, transport);
  return transport;
}

void summarise(const Weights& weights, Transport& transport) {
  std::vector<double> a = weights.a.scattered();
  std::vector<double> b = weights.b.scattered();

  // Rounding leaves specks of mass that show in neither the marginals nor the cost.
  double gross = 0;
  for (const Shipment& shipment : transport.plan) gross += shipment.mass * std::abs(shipment.cost);
  std::erase_if(transport.plan, [&](const Shipment& shipment) {
    return shipment.mass < kEpsilon * std::min({a[shipment.row], b[shipment.col], weights.moved}) &&
           shipment.mass * std::abs(shipment.cost) <= 0x1p-60 * gross;
  });

  CompensatedSum cost;
  CompensatedSum moved;
  for (Shipment& shipment : transport.plan) {
    a[shipment.row] -= shipment.mass;
    b[shipment.col] -= shipment.mass;
    moved.add(shipment.mass);
    shipment.mass /= weights.divisor;
    cost.add(shipment.mass * shipment.cost);
  }
  transport.cost = cost.value();

  const bool partial = weights.is_partial();
  double error = partial ? std::abs(moved.value() - weights.moved) : 0;
  for (const auto* rests : {&a, &b}) {
    for (const double rest : *rests) error += partial ? std::max(-rest, 0.0) : std::abs(rest);
  }
  transport.marginal_error = error / std::sqrt(weights.a.total) / std::sqrt(weights.b.total);

  const double excess =
      partial ? std::ranges::max(transport.f) - std::ranges::max(transport.g)
              : mean_potential(weights.a, transport.f) - mean_potential(weights.b, transport.g);
  for (double& potential : transport.f) potential -= excess / 2;
  for (double& potential : transport.g) potential += excess / 2;
}

}  // namespace kantor::simplex
