// The marginals of a problem, as doubles and as integers that balance exactly.
#pragma once

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "core/fixed_point.hpp"
#include "core/sum.hpp"
#include "core/types.hpp"

namespace kantor::simplex {

// Positive weights whose totals agree up to rounding.
//
// Partial transport is made balanced by a slack row, a slack column or both, which come last and
// hold what stays behind. Their masses are derived from `moved`, not taken from `a` and `b`.
struct Marginals {
  std::vector<double> a;
  std::vector<double> b;
  double moved = 0;

  // The relative error that the weights are taken to carry.
  double rounding = 0;

  bool slack_row = false;
  bool slack_col = false;
};

inline bool is_level(std::span<const double> weights) {
  return std::ranges::adjacent_find(weights, std::not_equal_to<>{}) == weights.end();
}

// The marginals in fixed point. Flows are sums and differences of these, so they are exact.
template <int Words>
class Masses {
 public:
  using Mass = WideInt<Words>;

  explicit Masses(const Marginals& marginals)
      : format(std::max(rough_total(marginals.a), rough_total(marginals.b)), 4) {
    const Mass row_total = encode(marginals.a, marginals.slack_row, rows);
    const Mass col_total = encode(marginals.b, marginals.slack_col, cols);
    if (!marginals.slack_row && !marginals.slack_col) {
      rescale_columns(marginals.b, col_total, row_total);
      return;
    }
    Mass moved = marginals.slack_row ? row_total : col_total;
    if (marginals.slack_row && marginals.slack_col) moved = at_least_one(marginals.moved);
    if (marginals.slack_row) rows.push_back(col_total - moved);
    if (marginals.slack_col) cols.push_back(row_total - moved);
  }

  // A bound on the mass that encoding has misplaced.
  double error() const {
    return 2 * format.error() * static_cast<double>(rows.size() + cols.size());
  }

  FixedPoint<Words> format;
  std::vector<Mass> rows;
  std::vector<Mass> cols;

 private:
  static double rough_total(std::span<const double> weights) {
    return std::reduce(weights.begin(), weights.end());
  }

  // A weight too small for the format must still be served.
  Mass at_least_one(double weight) const {
    const Mass mass = format.encode(weight);
    return mass.is_zero() ? Mass::one() : mass;
  }

  Mass encode(std::span<const double> weights, bool has_slack, std::vector<Mass>& masses) const {
    masses = reserved<Mass>(weights.size());
    Mass sum;
    for (const double weight : weights.first(weights.size() - (has_slack ? 1 : 0))) {
      sum += masses.emplace_back(at_least_one(weight));
    }
    return sum;
  }

  // Shares the difference out in proportion. Only the difference is rounded, so equal weights stay
  // equal; what is left of it, far below the precision of a double, goes to the heaviest column.
  void rescale_columns(std::span<const double> weights, const Mass& sum, const Mass& target) {
    Mass missing = target - sum;
    if (missing.is_zero()) return;
    const double growth = format.decode(missing) / format.decode(sum);
    for (Size j = 0; j < std::ssize(cols); ++j) {
      const Mass share = format.encode(growth * weights[j]);
      cols[j] += share;
      missing -= share;
    }
    cols[std::ranges::max_element(weights) - weights.begin()] += missing;
  }
};

}  // namespace kantor::simplex
