#include "simplex/start.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "core/hash.hpp"
#include "core/sort.hpp"
#include "simplex/auction.hpp"
#include "simplex/clustering.hpp"
#include "simplex/dense_smoothing.hpp"
#include "simplex/few_columns.hpp"
#include "simplex/smoothing.hpp"
#include "simplex/solver.hpp"

namespace kantor::simplex {
namespace {

// Up to here a single-precision copy of the matrix fits in the second-level cache.
constexpr Size kSmallEntries = 90'000;

bool is_small(const Cost& cost) {
  return Size{cost.rows()} * std::max<Index>(cost.cols(), 32) <= kSmallEntries;
}

// How much a start should spend.
struct Effort {
  Index dear_cols;  // from here on, the slower ways to start are faster overall
  int per_row;      // arcs on the shortlist
  bool absorbs_offsets;
};

// A sparse cost is cheap to search, and has no coarse problem to guess from. Pivots are then most
// of its time much sooner.
Effort effort_for(const Cost& cost) {
  if (cost.searching() == Searching::stored_pairs) return {1000, 32, true};
  return {kManyColumns, 12, false};
}

bool has_dear_pivots(const Cost& cost) { return cost.cols() >= effort_for(cost).dear_cols; }

bool suits_auction(const Cost& cost, const Marginals& marginals) {
  return (cost.cols() >= 5000 || has_dear_pivots(cost)) && cost.rows() == cost.cols() &&
         is_level(marginals.a) && is_level(marginals.b);
}

// Potentials that are roughly right, and arcs that can carry a whole plan.
struct Guess {
  std::vector<double> g;
  std::vector<Arc> arcs;
};

Shortlist shortlist(const Cost& cost, const Guess& guess, Team& team) {
  // Where columns are few and heavy, each row needs only a few of them.
  const int per_row = Size{cost.cols()} * 8 < cost.rows() ? 4 : effort_for(cost).per_row;
  const int per_col = 2;
  std::vector<Arc> found;
  found.reserve(Size{cost.rows()} * (per_row + 1) + Size{cost.cols()} * per_col +
                guess.arcs.size());
  cost.search({guess.g, {}, per_row, per_col, {}}, team, found);
  found.insert(found.end(), guess.arcs.begin(), guess.arcs.end());
  Shortlist list(cost.rows(), cost.cols());
  list.add(found);
  return list;
}

// While the gaps are mostly differences between columns, each round of smoothing narrows them, and
// so lowers the temperature of the next.
void absorb_offsets(const Shortlist& list, const Marginals& marginals, std::vector<double>& g,
                    Watch& watch) {
  constexpr int kMostRounds = 40;
  for (int round = 0; round < kMostRounds; ++round) {
    const double gap = typical_gap(list, g);
    Smoothing(list, marginals, g, watch).settle();
    if (!(typical_gap(list, g) < 0.8 * gap)) break;
  }
}

Guess guess_from_coarse(const Cost& cost, const Marginals& marginals, Team& team) {
  const auto coarse = cost.coarsen(marginals.a, marginals.b, team);
  if (!coarse) return {std::vector<double>(cost.cols()), {}};
  Marginals coarse_marginals{coarse->rows.mass, coarse->cols.mass, marginals.moved,
                             marginals.rounding};
  // A guess can spare the little that the one group which is not full lacks.
  const Index groups = (cost.rows() - 1) / kGroupSize + 1;
  if (cost.cols() >= kManyColumns && suits_auction(cost, marginals) &&
      coarse->rows.count() == groups && coarse->cols.count() == groups) {
    coarse_marginals.a = coarse_marginals.b = std::vector<double>(groups, marginals.moved / groups);
  }
  const Solution solution = solve_roughly(*coarse->cost, coarse_marginals, team);

  Guess guess{coarse->prolong(solution.f, team), {}};
  for (const Shipment& shipment : solution.plan) {
    for (const Index row : coarse->rows[shipment.row]) {
      for (const Index col : coarse->cols[shipment.col]) {
        guess.arcs.push_back({row, col, cost.at(row, col)});
      }
    }
  }
  std::erase_if(guess.arcs, [](const Arc& arc) { return arc.cost == kInfinity; });
  return guess;
}

// Smooths the guess, and draws up a new shortlist while the potentials run away from the old one
// and that helps. A `tentative` guess is given up if it does not settle at once.
std::optional<Start> refine(const Cost& cost, const Marginals& marginals, Guess guess,
                            Shortlist list, bool tentative, Team& team) {
  constexpr double kSettledDrift = 2;
  const bool is_dear = has_dear_pivots(cost);
  bool may_bid = suits_auction(cost, marginals);
  const auto bid = [&]() -> std::optional<Start> {
    if (!std::exchange(may_bid, false)) return std::nullopt;
    auto ranked = rank_by_auction(cost, list, guess.g, team);
    if (!ranked) return std::nullopt;
    return Start{std::move(list), std::move(*ranked)};
  };
  if (auto start = tentative ? std::nullopt : bid()) return start;

  const int attempts = tentative ? 2 : 4;
  double last_drift = kInfinity;
  for (int attempt = 1;; ++attempt) {
    Smoothing smoothing(list, marginals, guess.g, team.watch());
    const double drift = smoothing.settle();
    const bool gives_up = attempt == attempts || drift > 1.05 * last_drift;
    if (drift < kSettledDrift || (gives_up && !tentative)) {
      if (auto start = bid()) return start;
      std::vector<Arc> ranked = smoothing.cool(is_dear ? 4 : 3);
      if (!is_dear) guess.g.clear();
      return Start{std::move(list), std::move(ranked), std::move(guess.g)};
    }
    if (gives_up) return std::nullopt;

    // Keeping the arcs in use stops the list from swinging between two sets of favourite columns.
    if (attempt > 1) smoothing.append_used_arcs(guess.arcs);
    list = shortlist(cost, guess, team);
    last_drift = drift;
  }
}

// Whether the hinted plan nearly has the marginals and nearly is optimal.
bool is_close(const Hint& hint, const Marginals& marginals, const Shortlist& list) {
  constexpr double kMostMisplaced = 0.04;
  constexpr double kMostExcess = 0.2;
  std::vector<double> a = marginals.a;
  std::vector<double> b = marginals.b;
  double excess = 0;
  for (const Shipment& shipment : hint.plan) {
    a[shipment.row] -= shipment.mass;
    b[shipment.col] -= shipment.mass;
    excess += shipment.mass * (shipment.cost - hint.g[shipment.col]);
  }
  for (Index row = 0; row < list.rows(); ++row) {
    double least = kInfinity;
    for (const Arc& arc : list.arcs_of(row)) least = std::min(least, arc.cost - hint.g[arc.col]);
    excess -= (marginals.a[row] - a[row]) * least;
  }
  double misplaced = 0;
  for (const double rest : a) misplaced += std::abs(rest);
  for (const double rest : b) misplaced += std::abs(rest);
  return misplaced < kMostMisplaced * marginals.moved &&
         excess < kMostExcess * marginals.moved * typical_gap(list, hint.g);
}

// The listed arcs by their reduced costs under `g`, after `first`.
std::vector<Arc> rank_by_reduced_cost(const Shortlist& list, std::span<const double> g,
                                      std::vector<Arc> first, Watch& watch) {
  std::vector<Keyed<float>> order;
  order.reserve(list.arcs().size());
  for (Index row = 0; row < list.rows(); ++row) {
    double least = kInfinity;
    for (const Arc& arc : list.arcs_of(row)) least = std::min(least, arc.cost - g[arc.col]);
    for (const Arc& arc : list.arcs_of(row)) {
      const double excess = std::fmin(arc.cost - g[arc.col] - least, 1e30);
      order.push_back({static_cast<float>(excess), static_cast<Index>(order.size())});
    }
  }
  sort_by_key(order, watch);
  for (const auto& item : order) first.push_back(list.arcs()[item.index]);
  return first;
}

std::optional<Start> start_from_hint(const Cost& cost, const Marginals& marginals, const Hint& hint,
                                     Team& team) {
  Guess guess{hint.g, {hint.plan.begin(), hint.plan.end()}};
  Shortlist list = shortlist(cost, guess, team);
  if (is_close(hint, marginals, list)) {
    std::vector<Arc> ranked =
        rank_by_reduced_cost(list, hint.g, std::move(guess.arcs), team.watch());
    return Start{std::move(list), std::move(ranked)};
  }
  if (is_small(cost)) return std::nullopt;
  return refine(cost, marginals, std::move(guess), std::move(list), true, team);
}

// Where the least cost is common, a plan may well exist on those pairs alone, and averaging would
// only hide them.
bool is_least_cost_common(const Cost& cost) {
  constexpr Index kSamples = 128;
  Index least = 0;
  for (Index k = 0; k < kSamples; ++k) {
    least +=
        Index{cost.at(pick(0, k, cost.rows()), pick(1, k, cost.cols())) == cost.bounds().lowest};
  }
  return least > kSamples / 32;
}

// The shortlist holds only the rows on a border, so pivots pass the others by.
std::optional<Start> start_from_sharing(const Cost& cost, const Marginals& marginals,
                                        Watch& watch) {
  auto sharing = share_rows(cost, marginals.a, marginals.b, watch);
  if (!sharing) return std::nullopt;
  Start start{Shortlist(cost.rows(), cost.cols()), std::move(sharing->arcs)};
  start.list.add(sharing->border);
  return start;
}

}  // namespace

Start find_start(const Cost& cost, const Marginals& marginals, const Hint& hint, Team& team) {
  if (has_few_columns(cost.rows(), cost.cols())) {
    if (auto start = start_from_sharing(cost, marginals, team.watch())) return std::move(*start);
  }
  if (!hint.g.empty()) {
    if (auto start = start_from_hint(cost, marginals, hint, team)) return std::move(*start);
  }
  if (is_small(cost)) return start_by_dense_smoothing(cost, marginals, team.watch());
  if (is_least_cost_common(cost)) {
    const Guess level{std::vector<double>(cost.cols()), {}};
    if (auto start = refine(cost, marginals, level, shortlist(cost, level, team), true, team))
      return std::move(*start);
  }
  Guess guess = guess_from_coarse(cost, marginals, team);
  Shortlist list = shortlist(cost, guess, team);
  // An auction finds its own scale.
  if (effort_for(cost).absorbs_offsets && !suits_auction(cost, marginals))
    absorb_offsets(list, marginals, guess.g, team.watch());
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only a tentative guess is given up
  return *refine(cost, marginals, std::move(guess), std::move(list), false, team);
}

}  // namespace kantor::simplex
