// Column generation around the network simplex, in the narrowest integers that prove the result.
#include "simplex/solver.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "core/indices.hpp"
#include "core/quantile.hpp"
#include "simplex/approach.hpp"
#include "simplex/ceiling.hpp"
#include "simplex/crash.hpp"
#include "simplex/network_simplex.hpp"
#include "simplex/pairing.hpp"

namespace kantor::simplex {
namespace {

// The most that rounding may contribute to the duality gap, relative to the cost of the plan.
constexpr double kGapTolerance = 0x1p-32;

// The most that it may move one price, relative to the differences between the costs in the plan.
// A far outlier or a common offset can dominate the total, and the plan must still be right.
constexpr double kPriceTolerance = 0x1p-14;

double largest_magnitude(std::span<const double> values) {
  const auto [least, greatest] = std::ranges::minmax(values);
  return std::max(-least, greatest);
}

// The errors that do no harm to a plan.
struct Affordable {
  double gap;  // per unit of mass
  double price;
};

Affordable affordable_error(std::span<const Shipment> plan, const Marginals& marginals,
                            const Ceiling& ceiling) {
  constexpr Size kSamples = 32;
  const Size step = 1 + std::ssize(plan) / kSamples;
  const double mass = total(marginals.a);
  double mean_cost = 0;
  std::vector<double> sample;
  for (Size k = 0; k < std::ssize(plan); ++k) {
    if (ceiling.clips(plan[k])) continue;
    mean_cost += plan[k].mass / mass * std::abs(plan[k].cost);
    if (k % step == 0) sample.push_back(plan[k].cost);
  }

  std::ranges::sort(sample);
  std::vector<double> differences;
  for (Size k = 1; k < std::ssize(sample); ++k) {
    const double difference = sample[k] - sample[k - 1];
    if (difference > 8 * kEpsilon * std::abs(sample[k])) differences.push_back(difference);
  }
  const double difference =
      differences.empty() ? kInfinity : quantile(std::move(differences), 0.49);
  const double gap = kGapTolerance * mean_cost;
  return {gap, std::min(gap, kPriceTolerance * difference)};
}

// The certificate of a plan that was found in doubles, and whose own arcs are tight.
bool is_proved(const Solution& solution, const Cost& cost, const Marginals& marginals,
               const Ceiling& ceiling, Team& team) {
  // Under flat potentials the search subtracts nothing, and is exact.
  const double moved = largest_magnitude(solution.g);
  const double slack = moved > 0 ? 16 * kEpsilon * (moved + largest_magnitude(solution.f)) : 0;
  if (!(2 * slack <= affordable_error(solution.plan, marginals, ceiling).price)) return false;
  std::vector<double> bound = solution.f;
  for (double& potential : bound) potential -= slack;
  std::vector<Arc> violated;
  cost.search({solution.g, bound, 1, 1, {}}, team, violated);
  return violated.empty();
}

// What one attempt hands to the next.
struct Progress {
  Start start;
  Ceiling ceiling;
  Solution solution;
};

// One attempt, with masses and prices of the given numbers of 64-bit words.
template <int MassWords, int PriceWords>
class Attempt {
 public:
  Attempt(const Cost& cost, const Marginals& marginals, Progress& progress, Team& team)
      : cost_(cost),
        marginals_(marginals),
        team_(team),
        start_(progress.start),
        ceiling_(progress.ceiling),
        solution_(progress.solution),
        masses_(marginals),
        tree_(first_tree(cost, marginals, masses_, start_.ranked)) {
    if (!start_.g.empty())
      solution_.pivots += approach(tree_, start_.list, std::exchange(start_.g, {}), team.watch());
    reprice();
  }

  // Returns whether the solution is final. If not, the start is left at this attempt's tree.
  bool run() {
    // A first plan that costs nothing is optimal unless costs are negative, and needs no pivot.
    read_plan();
    if (ceiling_.suited_to(dearest_in_bulk(solution_.plan, marginals_)) == 0 &&
        ceiling_.lower_to(0))
      reprice();

    while (true) {
      descend();
      if (list_violated_arcs()) continue;
      const auto clipped = [&](const Arc& arc) { return ceiling_.clips(arc); };
      if (!cheapest_real(solution_.plan, marginals_, clipped)) {
        std::erase_if(solution_.plan, clipped);
        break;
      }
      if (list_detours_for_leaks()) continue;
      const std::optional<double> stuck =
          cheapest_real(solution_.plan, marginals_, clipped, masses_.error());
      if (!stuck) {
        // Only wider masses can tell whether that is real.
        is_precise_ = false;
        break;
      }
      if (!ceiling_.raise_over(*stuck)) {
        solution_.status = ceiling_.verdict();
        return true;
      }
      reprice();
    }
    return is_precise_ || hand_over();
  }

  // Returns false, as `run` does, if the prices are too coarse even for a guess.
  bool run_roughly() {
    constexpr int kMostRounds = 30;
    descend();
    if (PriceWords == 1 && !is_precise_ && cost_.cols() >= kManyColumns / 16 &&
        tolerance_ > 256 * affordable_error(solution_.plan, marginals_, ceiling_).price)
      return hand_over();
    for (int round = 0; round < kMostRounds && list_violated_arcs(); ++round) descend();
    return true;
  }

 private:
  using Mass = WideInt<MassWords>;
  using Price = WideInt<PriceWords>;

  static SpanningTree<Mass, Price> first_tree(const Cost& cost, const Marginals& marginals,
                                              const Masses<MassWords>& masses,
                                              std::span<const Arc> ranked) {
    const auto root =
        static_cast<Index>(std::ranges::max_element(marginals.b) - marginals.b.begin());
    const auto basis = Crash<Mass>(cost, masses.rows, masses.cols, root).build(ranked);
    return {cost.rows(), cost.cols(), root, basis};
  }

  bool hand_over() {
    start_.ranked.clear();
    tree_.for_each_arc([&](const Arc& arc, const Mass&) { start_.ranked.push_back(arc); });
    return false;
  }

  Price price_of(const Arc& arc) const { return format_.encode(ceiling_.clip(arc)); }

  // A reduced cost sums the prices round a cycle, which meets each column at most once.
  void reprice() {
    format_ = FixedPoint<PriceWords>(ceiling_.magnitude(), 2 * std::uint64_t(cost_.cols()));
    tree_.reprice([&](const Arc& arc) { return price_of(arc); });

    // Costs that tie on paper differ by their rounding, and pivoting on that could take longest.
    const double noise = format_.error() + kEpsilon * ceiling_.magnitude();
    tolerance_ = 2 * std::sqrt(cost_.cols()) * noise;
  }

  // Solves on the shortlist, under as low a ceiling as is of use.
  void descend() {
    while (true) {
      prices_.resize(start_.list.arcs().size());
      std::ranges::transform(start_.list.arcs(), prices_.begin(),
                             [&](const Arc& arc) { return price_of(arc); });
      solution_.pivots += optimise<Mass, Price>(tree_, start_.list, prices_,
                                                format_.encode(tolerance_), team_.watch());
      const double dearest_tree_arc = read_plan();
      read_potentials();
      const Affordable affordable = affordable_error(solution_.plan, marginals_, ceiling_);
      is_precise_ = price_error() <= affordable.price / 4 && mass_error() <= affordable.gap / 4;
      const double height = ceiling_.suited_to(dearest_in_bulk(solution_.plan, marginals_));
      if ((dearest_tree_arc > height || !is_precise_) && ceiling_.lower_to(height)) {
        reprice();
      } else if (is_precise_ && tolerance_ > affordable.price / 2) {
        tolerance_ = affordable.price / 4;
      } else {
        return;
      }
    }
  }

  // Returns the greatest cost in the tree, which may be that of an arc without flow.
  double read_plan() {
    double dearest = -kInfinity;
    solution_.plan.clear();
    solution_.plan.reserve(cost_.rows() + cost_.cols());
    tree_.for_each_arc([&](const Arc& arc, const Mass& flow) {
      dearest = std::max(dearest, arc.cost);
      if (!flow.is_zero()) solution_.plan.push_back({arc, masses_.format.decode(flow)});
    });
    return dearest;
  }

  // Measured from a middling column, so that outliers do not cost the others their precision.
  void read_potentials() {
    const std::vector<Price>& g = tree_.g();
    std::array<Price, 5> sample{};
    for (std::size_t k = 0; k < sample.size(); ++k)
      sample[k] = g[k * g.size() / sample.size()] - g[0];
    std::ranges::sort(sample, std::less<>{});
    const Price origin = g[0] + sample[sample.size() / 2];

    solution_.f.resize(cost_.rows());
    solution_.g.resize(cost_.cols());
    for (Index row = 0; row < cost_.rows(); ++row)
      solution_.f[row] = format_.decode(tree_.f(row) + origin);
    for (Index col = 0; col < cost_.cols(); ++col)
      solution_.g[col] = format_.decode(g[col] - origin);
  }

  // The certificate: searches all pairs, in doubles, for a negative reduced cost.
  //
  // With one-word prices the potentials are lowered by their rounding error, so that whatever is
  // found is truly violated. With wider ones they are raised by it, so that nothing is missed, and
  // what is found is checked exactly.
  bool list_violated_arcs() {
    constexpr double kSign = PriceWords == 1 ? -1 : 1;
    std::vector<double> f = solution_.f;
    std::vector<double> g = solution_.g;
    const double slack = PriceWords == 1 ? format_.error() + tolerance_ : 0;
    for (double& potential : f) potential += kSign * (kSearchError * std::abs(potential) + slack);
    for (double& potential : g) potential += kSign * kSearchError * std::abs(potential);

    Search request{g, f, 6, 1, {}};
    if constexpr (PriceWords > 1) {
      request.exact_reduced_cost = [&](const Arc& arc) {
        return format_.decode(price_of(arc) - tree_.f(arc.row) - tree_.g()[arc.col]) + tolerance_;
      };
    }
    std::vector<Arc> found;
    cost_.search(request, team_, found);
    return !found.empty() && start_.list.add(found) > 0;
  }

  // A leak may sit on a clipped arc of the first tree, at a node too light to absorb it. This
  // lists the best clipped arc of each row; they all end at one column.
  bool list_detours_for_leaks() {
    double clipped_mass = 0;
    for (const Shipment& shipment : solution_.plan) {
      if (ceiling_.clips(shipment)) clipped_mass += shipment.mass;
    }
    if (clipped_mass > leak_allowance(marginals_)) return false;

    const auto appeal = [&](Index col) {
      return solution_.g[col] - ceiling_.surcharge(marginals_.b[col]);
    };
    const Index col = std::ranges::max(all_indices(cost_.cols()), {}, appeal);
    std::vector<Arc> detours;
    for (Index row = 0; row < cost_.rows(); ++row) {
      const Arc arc{row, col, cost_.at(row, col)};
      if ((price_of(arc) - tree_.f(row) - tree_.g()[col]).is_negative()) detours.push_back(arc);
    }
    return start_.list.add(detours) > 0;
  }

  // How far the rounding of masses can move the cost of a unit of mass. If it has cut a weight
  // short, the rest of that weight may have to cross the ceiling.
  double mass_error() const {
    const double lightest =
        std::min(std::ranges::min(marginals_.a), std::ranges::min(marginals_.b));
    const bool is_cut_short = masses_.format.error() > kEpsilon * lightest;
    const double dearest =
        std::max(ceiling_.magnitude(), is_cut_short ? cost_.bounds().highest : 0);
    return masses_.error() / total(marginals_.a) * 4 * dearest;
  }

  // How far the rounding of prices can move a reduced cost.
  double price_error() const {
    double error = 2 * format_.error();
    if constexpr (PriceWords == 1) {
      error += 2 * kSearchError * (largest_magnitude(solution_.f) + largest_magnitude(solution_.g));
    }
    return error;
  }

  // Covers decoding the potentials and the subtraction in the search.
  static constexpr double kSearchError = 4 * kEpsilon;

  const Cost& cost_;
  const Marginals& marginals_;
  Team& team_;
  Start& start_;
  Ceiling& ceiling_;
  Solution& solution_;
  Masses<MassWords> masses_;
  SpanningTree<Mass, Price> tree_;
  FixedPoint<PriceWords> format_;
  std::vector<Price> prices_;
  double tolerance_ = 0;  // reduced costs above minus this count as zero
  bool is_precise_ = false;
};

}  // namespace

Solution solve(const Cost& cost, const Marginals& marginals, const Hint& hint, Team& team) {
  const Ceiling ceiling(cost.bounds(), marginals);
  if (!ceiling.is_in_range()) return {Status::out_of_range, {}, {}, {}};
  if (auto paired = pair_off(cost, marginals, team);
      paired && is_proved(*paired, cost, marginals, ceiling, team))
    return std::move(*paired);
  Progress progress{find_start(cost, marginals, hint, team), ceiling, {}};

  // Slack is a difference of totals, which two words must not round away.
  const bool fits_two_words = marginals.moved > 0x1p-50 * total(marginals.a);
  const bool done = fits_two_words && (Attempt<2, 1>(cost, marginals, progress, team).run() ||
                                       Attempt<2, 2>(cost, marginals, progress, team).run() ||
                                       Attempt<2, 6>(cost, marginals, progress, team).run());
  if (!done) Attempt<kExactWords, kExactWords>(cost, marginals, progress, team).run();
  return std::move(progress.solution);
}

Solution solve_roughly(const Cost& cost, const Marginals& marginals, Team& team) {
  const Ceiling ceiling(cost.bounds(), marginals);
  if (!ceiling.is_in_range() || cost.bounds().has_invalid) {
    return {Status::out_of_range,
            {},
            std::vector<double>(cost.rows()),
            std::vector<double>(cost.cols())};
  }
  Progress progress{find_start(cost, marginals, {}, team), ceiling, {}};
  if (!Attempt<2, 1>(cost, marginals, progress, team).run_roughly())
    Attempt<2, 2>(cost, marginals, progress, team).run_roughly();
  return std::move(progress.solution);
}

}  // namespace kantor::simplex
