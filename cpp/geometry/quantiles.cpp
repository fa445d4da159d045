#include "geometry/quantiles.hpp"

#include <algorithm>

#include "core/sum.hpp"

namespace kantor::geometry {
namespace {

// The sums do not drift, so steps that end together on paper seldom leave a sliver between them.
Quantiles quantiles_of(SortedAtoms measure) {
  const double heaviest = *std::ranges::max_element(measure.weights);
  CompensatedSum whole;
  for (const double weight : measure.weights) whole.add(weight / heaviest);
  Quantiles result;
  result.ends.reserve(measure.weights.size());
  result.values.reserve(measure.weights.size());
  CompensatedSum sum;
  double last = 0;
  for (std::size_t k = 0; k < measure.weights.size(); ++k) {
    sum.add(measure.weights[k] / heaviest);
    const double end = std::min(sum.value() / whole.value(), 1.0);
    if (end <= last) continue;
    result.ends.push_back(last = end);
    result.values.push_back(measure.positions[k]);
  }
  return result;
}

// Both end at exactly 1, and so run out together.
Quantiles add(const Quantiles& first, const Quantiles& second) {
  const std::size_t most = first.ends.size() + second.ends.size();
  Quantiles sum{std::vector<double>(most), std::vector<double>(most)};
  std::size_t count = 0;
  for (std::size_t i = 0, j = 0; i < first.ends.size() && j < second.ends.size(); ++count) {
    const double own = first.ends[i];
    const double other = second.ends[j];
    sum.ends[count] = std::min(own, other);
    sum.values[count] = first.values[i] + second.values[j];
    i += static_cast<std::size_t>(own <= other);
    j += static_cast<std::size_t>(other <= own);
  }
  sum.ends.resize(count);
  sum.values.resize(count);
  return sum;
}

}  // namespace

// Adding by halves keeps the time near linear in the number of steps, however many measures.
Quantiles add_quantiles(std::span<const SortedAtoms> measures, Watch& watch) {
  watch.poll();
  if (measures.size() == 1) return quantiles_of(measures.front());
  const std::size_t half = measures.size() / 2;
  return add(add_quantiles(measures.first(half), watch),
             add_quantiles(measures.subspan(half), watch));
}

}  // namespace kantor::geometry
