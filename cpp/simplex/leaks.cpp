#include "simplex/leaks.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/disjoint_sets.hpp"

namespace kantor::simplex {
namespace {

bool is_too_large_to_leak(const Shipment& shipment, const Marginals& marginals, double slop) {
  const double lighter_end = std::min(marginals.a[shipment.row], marginals.b[shipment.col]);
  return shipment.mass > std::min(leak_allowance(marginals), lighter_end / 4) + slop;
}

}  // namespace

double dearest_in_bulk(std::span<const Shipment> plan, const Marginals& marginals) {
  double allowance = leak_allowance(marginals);
  double dearest = 0;
  for (const Shipment& shipment : plan) {
    if (shipment.mass > allowance) dearest = std::max(dearest, shipment.cost);
  }

  std::vector<Shipment> dearer;
  for (const Shipment& shipment : plan) {
    if (shipment.cost > dearest) dearer.push_back(shipment);
  }
  const auto cheaper = [](const Shipment& left, const Shipment& right) {
    return left.cost < right.cost;
  };
  std::ranges::make_heap(dearer, cheaper);
  for (; !dearer.empty(); dearer.pop_back()) {
    std::ranges::pop_heap(dearer, cheaper);
    allowance -= dearer.back().mass;
    if (allowance < 0) return dearer.back().cost;
  }
  return dearest;
}

std::optional<double> cheapest_real(std::span<const Shipment> plan, const Marginals& marginals,
                                    const std::function<bool(const Arc&)>& suspect, double slop) {
  std::vector<Shipment> suspects;
  std::ranges::copy_if(plan, std::back_inserter(suspects), suspect);
  if (suspects.empty()) return std::nullopt;

  const auto cols = static_cast<Index>(marginals.b.size());
  const auto nodes = static_cast<Index>(marginals.a.size()) + cols;
  DisjointSets parts(nodes);
  for (const Shipment& shipment : plan) {
    if (!suspect(shipment)) parts.unite(cols + shipment.row, shipment.col);
  }
  std::vector<double> weight(nodes);
  for (Index node = 0; node < nodes; ++node) {
    weight[parts.find(node)] += node < cols ? marginals.b[node] : marginals.a[node - cols];
  }
  std::vector<double> excess(nodes);
  for (const Shipment& shipment : suspects) {
    excess[parts.find(cols + shipment.row)] += shipment.mass;
    excess[parts.find(shipment.col)] -= shipment.mass;
  }

  const auto is_unbalanced = [&](Index node) {
    const Index part = parts.find(node);
    return std::abs(excess[part]) > marginals.rounding * weight[part] + slop;
  };
  std::optional<double> cheapest;
  for (const Shipment& shipment : suspects) {
    if (is_too_large_to_leak(shipment, marginals, slop) || is_unbalanced(cols + shipment.row) ||
        is_unbalanced(shipment.col)) {
      cheapest = std::min(cheapest.value_or(kInfinity), shipment.cost);
    }
  }
  return cheapest;
}

}  // namespace kantor::simplex
