#include "core/weights.hpp"

#include <algorithm>
#include <cmath>

#include "core/buffer.hpp"
#include "core/indices.hpp"
#include "core/sum.hpp"

namespace kantor {
namespace {

// Beyond this a mismatch of totals says no more about the error of single weights.
constexpr double kMostRounding = 1e-5;

// Scales by a power of two, which is exact, so that the total can neither overflow nor be tiny.
double unit_for(VectorView<double> weights) {
  double largest = 0;
  for (Index k = 0; k < weights.size; ++k) largest = std::max(largest, weights[k]);
  return largest > 0 && largest < kInfinity ? std::ldexp(1.0, std::max(std::ilogb(largest), -1022))
                                            : 1;
}

bool read_side(VectorView<double> weights, bool normalise, Side& side) {
  side.size = weights.size;
  if (weights.data == nullptr) {
    side.nodes = all_indices(weights.size);
    side.weights = filled(weights.size, 1.0 / weights.size);
    side.total = 1;
    return true;
  }

  const double scale = normalise ? 1 / unit_for(weights) : 1;
  side.nodes = reserved<Index>(weights.size);
  side.weights = reserved<double>(weights.size);
  for (Index k = 0; k < weights.size; ++k) {
    if (!(weights[k] >= 0)) return false;
    if (weights[k] * scale == 0) continue;
    side.nodes.push_back(k);
    side.weights.push_back(weights[k] * scale);
  }
  side.total = total(side.weights);
  return side.total > 0 && side.total < kInfinity;
}

// A side whose total is within rounding of the mass moves whole.
Status limit_mass(double mass, double tolerance, Weights& weights) {
  const double available = std::min(weights.a.total, weights.b.total);
  if (mass > available * (1 + tolerance)) return Status::excess_mass;
  weights.moved = mass < available * (1 - weights.rounding) ? mass : available;
  for (Side* side : {&weights.a, &weights.b}) {
    if (weights.moved >= side->total * (1 - weights.rounding)) side->total = weights.moved;
  }
  return Status::ok;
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

Status equalise_totals(const WeightOptions& options, Weights& weights) {
  const double ratio = weights.a.total / weights.b.total;
  if (options.normalise) {
    weights.divisor = weights.a.total;
  } else {
    const double mismatch =
        std::abs(weights.a.total - weights.b.total) / std::max(weights.a.total, weights.b.total);
    if (mismatch > options.total_tolerance) return Status::unequal_totals;
    weights.rounding = std::min(weights.rounding + mismatch, kMostRounding);
  }
  // A difference in the last places is left for the solvers, which can remove it exactly.
  if (std::abs(ratio - 1) > 16 * kEpsilon) {
    for (double& weight : weights.b.weights) weight = std::max(weight * ratio, 0x1p-1074);
  }
  weights.moved = weights.b.total = weights.a.total;
  return Status::ok;
}

}  // namespace

Weights read_weights(VectorView<double> a, VectorView<double> b, const WeightOptions& options) {
  Weights weights;
  weights.rounding = std::clamp(options.rounding, 16 * kEpsilon, kMostRounding);
  if (!read_side(a, options.normalise, weights.a) || !read_side(b, options.normalise, weights.b)) {
    weights.status = Status::invalid_weights;
  } else if (options.is_relaxed && !options.normalise) {
    weights.moved = -1;
  } else if (options.mass) {
    weights.status = limit_mass(*options.mass, options.total_tolerance, weights);
  } else {
    const bool is_exact = weights.a.total == weights.b.total && are_counts(a, options.rounding) &&
                          are_counts(b, options.rounding);
    weights.status = equalise_totals(options, weights);
    if (is_exact) weights.rounding = 0;
  }
  return weights;
}

}  // namespace kantor
