#include "graphs/tree.hpp"

#include <algorithm>
#include <cmath>

#include "core/sum.hpp"
#include "simplex/leaks.hpp"

namespace kantor::graphs {
namespace {

constexpr double kTolerance = 0x1p-32;

}  // namespace

std::optional<double> TreePasses::distance(VectorView<double> a, VectorView<double> b) {
  CompensatedSum total_a;
  CompensatedSum total_b;
  double least = 0;
  for (Index label = 0; label < a.size; ++label) {
    total_a.add(a[label]);
    total_b.add(b[label]);
    least = std::min({least, a[label], b[label]});
  }
  const double scale_a = 1 / total_a.value();
  const double scale_b = 1 / total_b.value();
  if (least < 0 || !std::isnormal(scale_a) || !std::isnormal(scale_b)) return std::nullopt;

  // Errors are in units of epsilon. Each sum adds at most half its own size to them.
  values_.assign(tree_.size(), 0);
  errors_.assign(tree_.size(), 0);
  const auto add = [&](Index node, double value, double error) {
    values_[node] += value;
    errors_[node] += error + std::abs(values_[node]) / 2;
  };
  double most = 0;
  for (Index label = 0; label < a.size; ++label) {
    const double sent = a[label] * scale_a;
    const double received = b[label] * scale_b;
    add(tree_.nodes[label], sent - received, 2 * (sent + received));
    if (sent > most) {
      most = sent;
      heaviest_ = label;
    }
  }

  const double all_leaks = 2 * rounding_;
  CompensatedSum cost;
  double error = 0;
  double longest_in_bulk = 0;
  double longest_in_doubt = 0;
  for (Index node = 0; node < std::ssize(tree_.parents); ++node) {
    const double length = tree_.weights[node];
    const double mass = std::abs(values_[node]);
    add(tree_.parents[node], values_[node], errors_[node]);
    cost.add(length * mass);
    error += length * errors_[node];
    longest_in_bulk = std::max(longest_in_bulk, mass > all_leaks ? length : 0);
    longest_in_doubt = std::max(longest_in_doubt, mass > 0 ? length : 0);
  }
  const bool is_sure = std::isnormal(cost.value()) &&
                       kEpsilon * error <= kTolerance * cost.value() &&
                       longest_in_doubt <= simplex::kHeadroom * longest_in_bulk;
  return is_sure ? std::optional(cost.value()) : std::nullopt;
}

// Measured from a heavy label, the potentials are small where the mass is.
void TreePasses::write_potentials(double* potentials) {
  tree_.potentials_from_flows(values_);
  const double origin = values_[tree_.nodes[heaviest_]];
  for (const Index node : tree_.nodes) *potentials++ = values_[node] - origin;
}

}  // namespace kantor::graphs
