// Tells mass that must move from mass that only rounding has left over.
//
// In doubles, 0.1 + 0.2 exceeds 0.3. A group of points that balances on paper therefore leaks about
// 1e-17 of its mass to the rest, and over a forbidden pair or a cost of 1e18 that would decide the
// answer. Such a leak is dropped if, and only if, it crosses a cost far above those in real use.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "simplex/arc.hpp"
#include "simplex/masses.hpp"

namespace kantor::simplex {

// A cost is "far above" another when it is this many times as large.
inline constexpr double kHeadroom = 64;

// The most mass that rounding can account for.
inline double leak_allowance(const Marginals& marginals) {
  return 2 * marginals.rounding * marginals.moved;
}

// A node so light that a leak could be much of its weight.
inline bool is_slight(double weight, const Marginals& marginals) {
  return weight < 4 * leak_allowance(marginals);
}

// The greatest cost in the plan, leaving out as much of the dearest mass as rounding can account
// for. It is at least zero.
double dearest_in_bulk(std::span<const Shipment> plan, const Marginals& marginals);

// The least cost among the `suspect` shipments that rounding cannot account for, if there are any.
// It can account for them if, without them, each connected part of the plan still balances to
// within the rounding of its own weights, plus `slop`.
std::optional<double> cheapest_real(std::span<const Shipment> plan, const Marginals& marginals,
                                    const std::function<bool(const Arc&)>& suspect,
                                    double slop = 0);

}  // namespace kantor::simplex
