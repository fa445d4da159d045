#include "core/weights.hpp"

#include <algorithm>
#include <cmath>

#include "core/buffer.hpp"
#include "core/indices.hpp"
#include "core/sum.hpp"

namespace kantor {
namespace {

// Scales by a power of two, which is exact, so that the total can neither overflow nor be tiny.
double unit_for(VectorView<double> weights) {
  double largest = 0;
  for (Index k = 0; k < weights.size; ++k) largest = std::max(largest, weights[k]);
  return largest > 0 && largest < kInfinity ? std::ldexp(1.0, std::max(std::ilogb(largest), -1022))
                                            : 1;
}

// Returns the total, or zero if a weight is invalid.
double read_side(VectorView<double> weights, bool normalise, Side& side) {
  side.size = weights.size;
  if (weights.data == nullptr) {
    side.nodes = all_indices(weights.size);
    side.weights = filled(weights.size, 1.0 / weights.size);
    return 1;
  }

  const double scale = normalise ? 1 / unit_for(weights) : 1;
  side.nodes = reserved<Index>(weights.size);
  side.weights = reserved<double>(weights.size);
  for (Index k = 0; k < weights.size; ++k) {
    if (!(weights[k] >= 0)) return 0;
    if (weights[k] * scale == 0) continue;
    side.nodes.push_back(k);
    side.weights.push_back(weights[k] * scale);
  }
  return total(side.weights);
}

// Counts are exact, unless they are too large for their type to tell from their neighbours.
bool are_counts(VectorView<double> weights, double rounding) {
  for (Index k = 0; weights.data != nullptr && k < weights.size; ++k) {
    const double weight = weights[k];
    if (weight * std::max(rounding, 2 * kEpsilon) > 2 ||
        weight != static_cast<double>(static_cast<std::int64_t>(weight)))
      return false;
  }
  return weights.data != nullptr;
}

}  // namespace

Weights read_weights(VectorView<double> a, VectorView<double> b, const WeightOptions& options) {
  Weights weights;
  const double total_a = read_side(a, options.normalise, weights.a);
  const double total_b = read_side(b, options.normalise, weights.b);
  weights.totals = reconcile(total_a, total_b, options);
  if (weights.totals.status != Status::ok || options.mass >= 0) return weights;

  // A difference in the last places is left for the solvers, which can remove it exactly.
  const double ratio = weights.totals.b / total_b;
  if (std::abs(ratio - 1) > 16 * kEpsilon) {
    for (double& weight : weights.b.weights) weight = std::max(weight * ratio, 0x1p-1074);
  }
  if (total_a == total_b && are_counts(a, options.rounding) && are_counts(b, options.rounding))
    weights.totals.rounding = 0;
  return weights;
}

}  // namespace kantor
