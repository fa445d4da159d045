// The flow is optimised under a ceiling on lengths, as a plan is in simplex/ceiling.hpp, and in
// the narrowest integers that prove the result.
#include "graphs/solver.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <optional>
#include <utility>

#include "core/disjoint_sets.hpp"
#include "graphs/start.hpp"
#include "simplex/flow_paths.hpp"
#include "simplex/leaks.hpp"

namespace kantor::graphs {
namespace {

using simplex::Detail;
using simplex::kHeadroom;

// The most that rounding may change any length, or the cost, relatively.
constexpr double kTolerance = 0x1p-35;

// Sums of lengths up to this cannot overflow.
constexpr double kHighestCeiling = 0x1p960;

// What the ceiling needs to know of the finite lengths.
struct Scales {
  double shortest = kInfinity;  // of the positive ones
  double first_ceiling = 0;     // above all paths that avoid the penalties
  double last_ceiling = 0;      // above all paths
};

// Penalties begin where a length is far above the sum of a fair share of shorter ones.
Scales measure(const Network& network) {
  constexpr int kBinades = 2048;
  const auto binade = [](double length) {
    return static_cast<int>(std::bit_cast<std::uint64_t>(length) >> 52U);
  };
  std::array<Index, kBinades> counts{};
  Scales scales;
  double longest = 0;
  for (const double length : network.lengths()) {
    if (length == 0 || length == kInfinity) continue;
    scales.shortest = std::min(scales.shortest, length);
    longest = std::max(longest, length);
    ++counts[binade(length)];
  }
  if (longest == 0) return {1, 1, 1};

  double sum = 0;
  Index seen = 0;
  for (int k = binade(scales.shortest); k <= binade(longest); ++k) {
    if (counts[k] == 0) continue;
    const double bound = std::ldexp(1.0, k - 1022);
    if (scales.first_ceiling == 0 && seen > network.nodes() / 2 && bound > 2 * kHeadroom * sum)
      scales.first_ceiling = sum;
    sum = std::min(sum + bound * counts[k], kHighestCeiling);
    seen += counts[k];
  }
  scales.last_ceiling = sum;
  if (scales.first_ceiling == 0) scales.first_ceiling = sum;
  return scales;
}

// A solve with masses of the given number of 64-bit words.
template <int Words>
class Attempt {
 public:
  using Mass = WideInt<Words>;

  Attempt(const Network& network, const Weights& weights, Watch& watch)
      : network_(network),
        weights_(weights),
        watch_(watch),
        masses_({weights.a.weights, weights.b.weights}),
        surplus_(network.nodes()),
        scales_(measure(network)),
        ceiling_(scales_.first_ceiling) {
    for (Size k = 0; k < std::ssize(masses_.rows); ++k)
      surplus_[weights.a.nodes[k]] += masses_.rows[k];
    for (Size k = 0; k < std::ssize(masses_.cols); ++k)
      surplus_[weights.b.nodes[k]] -= masses_.cols[k];
  }

  // Potentials are measured from the root, so it should be where the mass is.
  RootedTree start(Team& team) const {
    const auto heaviest = std::ranges::max_element(surplus_, std::less<>{}) - surplus_.begin();
    return first_tree({network_, ceiling_}, surplus_, static_cast<Index>(heaviest), team);
  }

  // Improves the tree. Returns false if the masses are too coarse for an answer.
  bool run(RootedTree& tree, Detail detail) {
    Basis<Mass> basis(network_, surplus_, std::move(tree));
    result_.status = settle(basis);
    tree = basis.tree();
    if (result_.status != Status::ok) return !is_doubtful_;

    CompensatedSum cost;
    result_.flows.reserve(loads_.size());
    for (const Load& load : loads_) {
      if (load.length > ceiling_) continue;
      const double mass = load.mass / weights_.totals.divisor;
      cost.add(mass * load.length);
      result_.flows.push_back({network_.edge(load.arc), network_.tail(load.arc), mass});
    }
    // What was cut from a weight may have to take any path.
    const double error = mass_error_ / weights_.totals.divisor * scales_.last_ceiling;
    if (error > kTolerance * cost.value()) return false;
    if (detail == Detail::full) add_plan(basis);
    result_.cost = cost.value();
    return true;
  }

  GraphTransport result() && { return std::move(result_); }

 private:
  // An arc of the tree that carries mass.
  struct Load {
    Index arc;
    double length;
    double mass;
  };

  // Moves the ceiling until only leaks cross it, and it is not far above the lengths in use.
  Status settle(Basis<Mass>& basis) {
    double lowest_yet = kInfinity;
    while (true) {
      optimise(basis);
      if (const std::optional<double> stuck = shortest_real_over(ceiling_)) {
        if (ceiling_ >= scales_.last_ceiling)
          return ceiling_ < kHighestCeiling ? Status::infeasible : Status::out_of_range;
        ceiling_ = std::min(kHeadroom * *stuck, scales_.last_ceiling);
        continue;
      }
      double longest = 0;
      for (const Index node : basis.tree().below_root())
        longest = std::max(longest, Clipped{network_, ceiling_}.length(basis.arc(node)));
      const double suited = ceiling_below(longest);
      if (suited >= std::min(longest, lowest_yet / 2)) return Status::ok;
      ceiling_ = lowest_yet = suited;
    }
  }

  // A ceiling far above the paths of all mass but leaks; or any that is not below `limit`.
  double ceiling_below(double limit) {
    double bulk = 0;
    for (const Load& load : loads_) {
      if (load.mass > all_leaks_ && load.length <= ceiling_) bulk += load.length;
    }
    double height = kHeadroom * std::max(bulk, scales_.shortest);
    while (height < limit) {
      const std::optional<double> real = shortest_real_over(height);
      if (!real) break;
      height = kHeadroom * *real;
    }
    return height;
  }

  // The shortest of the loaded arcs over `height` whose mass is no leak, by the rule of
  // simplex/leaks.hpp: without them, a part of the flow is out of balance by more than rounding.
  std::optional<double> shortest_real_over(double height) {
    if (std::ranges::none_of(loads_, [&](const Load& load) { return load.length > height; }))
      return std::nullopt;
    DisjointSets parts(network_.nodes());
    for (const Load& load : loads_) {
      if (load.length <= height) parts.unite(network_.tail(load.arc), network_.head(load.arc));
    }
    std::vector<Mass> excess(network_.nodes());
    for (Index node = 0; node < network_.nodes(); ++node)
      excess[parts.find(node)] += surplus_[node];
    std::vector<double> allowance(network_.nodes());
    for (const Side* side : {&weights_.a, &weights_.b}) {
      for (Size k = 0; k < std::ssize(side->nodes); ++k)
        allowance[parts.find(side->nodes[k])] += weights_.totals.rounding * side->weights[k];
    }
    const auto beyond_rounding = [&](Index node) {
      const Index part = parts.find(node);
      return std::abs(masses_.format.decode(excess[part])) - allowance[part];
    };

    // Real mass may also pass between parts that balance, and is then more than all leaks together.
    std::optional<double> shortest;
    is_doubtful_ = true;
    for (const Load& load : loads_) {
      if (load.length <= height) continue;
      const double real =
          std::max({beyond_rounding(network_.tail(load.arc)),
                    beyond_rounding(network_.head(load.arc)), load.mass - all_leaks_});
      if (real > 0) shortest = std::min(shortest.value_or(kInfinity), load.length);
      if (real > mass_error_) is_doubtful_ = false;
    }
    return shortest;
  }

  // A bound on the mass that encoding has misplaced: none if every weight keeps all its digits.
  double bound_mass_error() const {
    const double lightest =
        std::min(std::ranges::min(weights_.a.weights), std::ranges::min(weights_.b.weights));
    return masses_.format.error() > kEpsilon / 2 * lightest ? masses_.error() : 0;
  }

  void optimise(Basis<Mass>& basis) {
    const Clipped graph{network_, ceiling_};
    if (!optimise_in<2>(basis, graph) && !optimise_in<4>(basis, graph))
      optimise_in<kExactWords>(basis, graph);
    loads_.clear();
    loads_.reserve(network_.nodes());
    for (const Index node : basis.tree().below_root()) {
      const Index arc = basis.arc(node);
      if (const Mass mass = basis.mass(node); !mass.is_zero())
        loads_.push_back({arc, network_.length(arc), masses_.format.decode(mass)});
    }
  }

  // Returns false, and does nothing, if such prices would not resolve the shortest arc.
  template <int PriceWords>
  bool optimise_in(Basis<Mass>& basis, const Clipped& graph) {
    const auto format = graph.format<PriceWords>();
    const double tolerance = kTolerance * std::min(scales_.shortest, ceiling_);
    if (format.error() > tolerance) return false;

    // The certificate. The start has usually left nothing for the simplex to do.
    auto potentials = basis.potentials(graph, format);
    const auto least = -format.encode(tolerance);
    bool is_optimal = true;
    for (Index arc = 0; arc < network_.arcs() && is_optimal; ++arc) {
      const auto fall = potentials[network_.tail(arc)] - potentials[network_.head(arc)];
      is_optimal = !(format.encode(graph.length(arc)) - fall < least);
    }
    if (!is_optimal) {
      result_.pivots += basis.optimise(graph, format, tolerance, watch_);
      potentials = basis.potentials(graph, format);
    }
    result_.f.resize(weights_.a.size);
    for (Index node = 0; node < weights_.a.size; ++node)
      result_.f[node] = format.decode(potentials[node]);
    return true;
  }

  // Mass that the two sides have in common stays, and the rest follows the flow.
  void add_plan(const Basis<Mass>& basis) {
    std::vector<simplex::Loaded<Mass>> forest;
    std::vector<Mass> sent = surplus_;
    for (const Index node : basis.tree().below_root()) {
      const Index arc = basis.arc(node);
      if (network_.length(arc) <= ceiling_) {
        forest.push_back({{network_.tail(arc), network_.head(arc), 0}, basis.mass(node)});
      } else {
        sent[network_.tail(arc)] -= basis.mass(node);
        sent[network_.head(arc)] += basis.mass(node);
      }
    }
    for (const auto& path : simplex::split_into_paths<Mass>(forest, sent, watch_)) {
      // A path with any other ends is part of a leak.
      if (Mass{} < surplus_[path.row] && surplus_[path.col].is_negative())
        result_.plan.push_back({path, masses_.format.decode(path.mass)});
    }
    const std::vector<double> a = weights_.a.scattered();
    const std::vector<double> b = weights_.b.scattered();
    for (const Index node : weights_.a.nodes) {
      if (b[node] > 0) result_.plan.push_back({{node, node, 0}, std::min(a[node], b[node])});
    }
    result_.g.resize(a.size());
    std::ranges::transform(result_.f, result_.g.begin(), std::negate<>{});
    simplex::summarise(a, b, weights_, Detail::full, result_);
  }

  const Network& network_;
  const Weights& weights_;
  Watch& watch_;
  simplex::Masses<Words> masses_;
  double mass_error_ = bound_mass_error();
  double all_leaks_ = 2 * weights_.totals.rounding * weights_.totals.moved;
  std::vector<Mass> surplus_;
  Scales scales_;
  double ceiling_;
  std::vector<Load> loads_;
  bool is_doubtful_ = false;  // the mass last found over the ceiling may be an error of encoding
  GraphTransport result_;
};

}  // namespace

GraphTransport solve(const Network& network, const Weights& weights, Detail detail, Team& team) {
  Attempt<2> narrow(network, weights, team.watch());
  RootedTree tree = narrow.start(team);
  if (narrow.run(tree, detail)) return std::move(narrow).result();
  Attempt<kExactWords> exact(network, weights, team.watch());
  exact.run(tree, detail);
  return std::move(exact).result();
}

}  // namespace kantor::graphs
