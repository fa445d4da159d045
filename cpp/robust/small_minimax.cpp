// The revised simplex method with a dense inverse, on the linear program
//
//     minimise bound,  where the plan has the marginals and  <plan, cost> + slack = bound.
#include "robust/small_minimax.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/hash.hpp"

namespace kantor::robust {
namespace {

// Smaller reduced costs and pivots count as zero.
constexpr double kZero = 1e-10;

// Each first value is raised by up to this, so that no step is degenerate.
constexpr double kNudge = 1e-10;

// The equations are those of the rows, the columns and the costs. The variables are the masses, the
// slacks and the bound.
class Simplex {
 public:
  explicit Simplex(const Minimax& problem)
      : problem_(problem),
        pairs_(Size{problem.rows} * problem.cols),
        nodes_(problem.rows + problem.cols),
        order_(nodes_ + problem.count),
        basic_(order_, kNone),
        inverse_(Size{order_} * order_),
        values_(order_),
        direction_(order_),
        reduced_(problem.cols) {
    for (Index k = 0; k < order_; ++k) inverse_row(k)[k] = 1;
    std::ranges::copy(problem.marginals, values_.begin());
    for (Index k = nodes_; k < order_; ++k) basic_[k] = pairs_ + k - nodes_;

    // One marginal follows from the others, and is left without a variable.
    for (const Size pair : problem.first_pairs) add_to_tree(pair);
    for (Index col = 0; col < problem.cols; ++col) add_to_tree(col);
    for (Index row = 0; row < problem.rows; ++row) add_to_tree(Size{row} * problem.cols);
    bound_ = static_cast<Index>(std::min_element(values_.begin() + nodes_, values_.end()) -
                                values_.begin());
    aim(pairs_ + problem.count);
    pivot(pairs_ + problem.count, bound_);
    for (Index k = 0; k < order_; ++k) values_[k] += kNudge * (1 + pick(0, k, 1 << 20) * 0x1p-20);
  }

  void run() {
    for (Index step = 0; step < 20 * order_; ++step) {
      const std::optional<Size> entering = find_entering();
      if (!entering) return;
      aim(*entering);
      const std::optional<Index> leaving = find_leaving();
      if (!leaving) return;
      pivot(*entering, *leaving);
    }
  }

  // The values are found afresh, without the nudges, and refined once.
  Saddle saddle() {
    std::ranges::fill(values_, 0);
    for (int pass = 0; pass < 2; ++pass) {
      std::vector<double> missing(order_);
      std::ranges::copy(problem_.marginals, missing.begin());
      for (Index k = 0; k < order_; ++k) {
        if (basic_[k] == kNone) continue;
        for_each_entry(basic_[k],
                       [&](Index at, double entry) { missing[at] -= entry * values_[k]; });
      }
      for (Index k = 0; k < order_; ++k) {
        for (Index at = 0; at < order_; ++at) values_[k] += inverse_row(k)[at] * missing[at];
      }
    }
    Saddle saddle{std::vector<double>(pairs_), std::vector<double>(problem_.count)};
    for (Index k = 0; k < order_; ++k) {
      if (basic_[k] != kNone && basic_[k] < pairs_) saddle.masses[basic_[k]] = values_[k];
    }
    for (Index k = 0; k < problem_.count; ++k) saddle.weights[k] = -inverse_row(bound_)[nodes_ + k];
    return saddle;
  }

 private:
  static constexpr Size kNone = -1;

  double* inverse_row(Index k) { return inverse_.data() + Size{k} * order_; }

  // Calls `visit(equation, coefficient)` on a variable's column.
  template <class Visit>
  void for_each_entry(Size variable, Visit visit) const {
    if (variable < pairs_) {
      visit(static_cast<Index>(variable / problem_.cols), 1.0);
      visit(problem_.rows + static_cast<Index>(variable % problem_.cols), 1.0);
      for (Index k = 0; k < problem_.count; ++k)
        visit(nodes_ + k, problem_.costs[k * pairs_ + variable]);
    } else if (variable < pairs_ + problem_.count) {
      visit(nodes_ + static_cast<Index>(variable - pairs_), 1.0);
    } else {
      for (Index k = 0; k < problem_.count; ++k) visit(nodes_ + k, -1.0);
    }
  }

  // Finds how fast each value falls as a variable rises.
  void aim(Size variable) {
    std::ranges::fill(direction_, 0);
    for_each_entry(variable, [&](Index at, double entry) {
      for (Index k = 0; k < order_; ++k) direction_[k] += inverse_row(k)[at] * entry;
    });
  }

  void pivot(Size variable, Index place) {
    double* const pivot_row = inverse_row(place);
    for (Index at = 0; at < order_; ++at) pivot_row[at] /= direction_[place];
    values_[place] /= direction_[place];
    for (Index k = 0; k < order_; ++k) {
      const double rate = direction_[k];
      if (k == place || std::abs(rate) < kEpsilon) continue;
      double* const row = inverse_row(k);
      for (Index at = 0; at < order_; ++at) row[at] -= rate * pivot_row[at];
      values_[k] -= rate * values_[place];
    }
    basic_[place] = variable;
  }

  // Does nothing if the pair would close a cycle.
  void add_to_tree(Size pair) {
    if (tree_size_ == nodes_ - 1) return;
    aim(pair);
    for (Index k = 0; k < nodes_; ++k) {
      if (basic_[k] != kNone || direction_[k] == 0) continue;
      pivot(pair, k);
      ++tree_size_;
      return;
    }
  }

  // The best of the slacks and of the pairs in the next few rows; or in more, if none will do.
  std::optional<Size> find_entering() {
    const double* const duals = inverse_row(bound_);
    std::optional<Size> entering;
    double least = -kZero;
    const auto offer = [&](Size variable, double reduced_cost) {
      if (reduced_cost >= least) return;
      least = reduced_cost;
      entering = variable;
    };
    for (Index k = 0; k < problem_.count; ++k) offer(pairs_ + k, -duals[nodes_ + k]);
    const Index cols = problem_.cols;
    for (Index seen = 0; seen < problem_.rows && (!entering || 2 * seen < problem_.rows); ++seen) {
      row_ = (row_ + 1) % problem_.rows;
      for (Index col = 0; col < cols; ++col)
        reduced_[col] = -duals[row_] - duals[problem_.rows + col];
      for (Index k = 0; k < problem_.count; ++k) {
        const double weight = -duals[nodes_ + k];
        if (weight == 0) continue;
        const double* const costs = problem_.costs.data() + k * pairs_ + Size{row_} * cols;
        for (Index col = 0; col < cols; ++col) reduced_[col] += weight * costs[col];
      }
      for (Index col = 0; col < cols; ++col) offer(Size{row_} * cols + col, reduced_[col]);
    }
    return entering;
  }

  std::optional<Index> find_leaving() const {
    std::optional<Index> leaving;
    double shortest = kInfinity;
    for (Index k = 0; k < order_; ++k) {
      if (k == bound_ || basic_[k] == kNone || !(direction_[k] > kZero)) continue;
      if (const double step = values_[k] / direction_[k]; step < shortest) {
        shortest = step;
        leaving = k;
      }
    }
    return leaving;
  }

  const Minimax& problem_;
  Size pairs_;
  Index nodes_;
  Index order_;
  Index tree_size_ = 0;
  Index bound_ = 0;  // the place of the bound, which never leaves
  Index row_ = 0;    // the last that was priced

  // Per place in the basis.
  std::vector<Size> basic_;
  std::vector<double> inverse_;
  std::vector<double> values_;
  std::vector<double> direction_;

  std::vector<double> reduced_;
};

}  // namespace

Saddle solve_small(const Minimax& problem) {
  Simplex simplex(problem);
  simplex.run();
  return simplex.saddle();
}

}  // namespace kantor::robust
