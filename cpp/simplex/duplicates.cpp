#include "simplex/duplicates.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/sort.hpp"
#include "core/sum.hpp"

namespace kantor::simplex {

Duplicates::Duplicates(const costs::Cloud& cloud, Side& side, Watch& watch) {
  const auto point = [&](const Keyed<double>& item) {
    return std::span(cloud[side.nodes[item.index]], cloud.dims);
  };
  std::vector<Keyed<double>> items(side.nodes.size());
  for (Index k = 0; k < std::ssize(items); ++k) items[k] = {cloud[side.nodes[k]][0], k};
  sort_by_key(items, watch, Spread::evenly);

  // Only points that share their first coordinate need the others compared.
  for (auto run = items.begin(); run != items.end();) {
    const auto run_end =
        std::find_if(run, items.end(), [&](const auto& item) { return item.key != run->key; });
    std::sort(run, run_end, [&](const auto& left, const auto& right) {
      if (std::ranges::equal(point(left), point(right))) return left.index < right.index;
      return std::ranges::lexicographical_compare(point(left), point(right));
    });
    while (run != run_end) {
      const auto last = std::find_if(run + 1, run_end, [&](const auto& item) {
        return !std::ranges::equal(point(item), point(*run));
      });
      if (last - run > 1) {
        CompensatedSum sum;
        for (auto copy = run; copy != last; ++copy) {
          copies_.push_back(
              {side.nodes[run->index], side.nodes[copy->index], side.weights[copy->index]});
          sum.add(std::exchange(side.weights[copy->index], 0));
        }
        side.weights[run->index] = sum.value();
      }
      run = last;
    }
  }

  std::ranges::sort(
      copies_, {}, [](const Copy& copy) { return std::tuple(copy.first, copy.weight, copy.node); });
  Size kept = 0;
  for (Size k = 0; k < std::ssize(side.nodes); ++k) {
    side.nodes[kept] = side.nodes[k];
    side.weights[kept] = side.weights[k];
    kept += static_cast<Size>(side.weights[k] > 0);
  }
  side.nodes.resize(kept);
  side.weights.resize(kept);
}

// Each piece exhausts a copy or a shipment, so the plan stays a forest. The heaviest copy comes
// last and takes whatever rounding leaves.
void Duplicates::split(std::vector<Shipment>& plan, Index Arc::* end, double divisor) const {
  if (copies_.empty()) return;
  std::ranges::sort(plan, {},
                    [end](const Arc& arc) { return std::tuple(arc.*end, arc.row, arc.col); });
  std::vector<Shipment> pieces;
  pieces.reserve(plan.size() + copies_.size());
  auto copy = copies_.begin();
  double taken = 0;
  for (Shipment shipment : plan) {
    const Index first = shipment.*end;
    for (; copy != copies_.end() && copy->first < first; ++copy) taken = 0;
    if (copy == copies_.end() || copy->first != first) {
      pieces.push_back(shipment);
      continue;
    }
    while (shipment.mass > 0) {
      const bool is_last = copy + 1 == copies_.end() || (copy + 1)->first != first;
      const double weight = copy->weight / divisor;
      const double room = weight - taken;
      // A difference of rounding size makes no piece of its own.
      const double slack = 1e-13 * std::min(weight, shipment.mass);
      Shipment& piece = pieces.emplace_back(shipment);
      piece.*end = copy->node;
      if (!is_last && shipment.mass > room + slack) piece.mass = room;
      shipment.mass -= piece.mass;
      taken += piece.mass;
      if (!is_last && piece.mass >= room - slack) {
        ++copy;
        taken = 0;
      }
    }
  }
  plan = std::move(pieces);
}

}  // namespace kantor::simplex
