#include "pairwise/query.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "costs/bounds.hpp"
#include "simplex/dense_cost.hpp"
#include "simplex/leaks.hpp"
#include "simplex/points.hpp"

namespace kantor::pairwise {
namespace {

constexpr double kNoResult = std::numeric_limits<double>::quiet_NaN();

// Whether the vectorised solver takes a problem, and is the quicker one.
bool is_small(Size rows, Size cols) {
  constexpr Size kMostEntries = Size{256} * 256;
  return std::max(rows, cols) <= simd::kMostNodes && rows * cols <= kMostEntries;
}

Index pitch_for(Index cols) { return (cols + simd::kTile - 1) / simd::kTile * simd::kTile; }

// The dearest cost, if it is so far above the optimum that a leak could be dropped; else zero.
double cost_of_leak(const simd::SmallProblem& problem) {
  double dearest = 0;
  double bound = 0;
  for (Size row = 0; row < problem.rows; ++row) {
    double least = kInfinity;
    double most = 0;
    for (const double cost : std::span(problem.cost + row * problem.pitch, problem.cols)) {
      least = std::min(least, cost);
      most = std::max(most, cost);
    }
    bound += problem.a[row] * least;
    dearest = std::max(dearest, most);
  }
  return dearest > simplex::kHeadroom / 2 * bound ? dearest : 0;
}

}  // namespace

std::unique_ptr<SortedLines> sort_if_line(const Collection& queries, const Collection& collection,
                                          const Ground& ground, Team& team) {
  if (!ground.is_sorting(queries.points.cols)) return nullptr;
  return std::make_unique<SortedLines>(queries, collection, team);
}

void Query::Side::read(const Item& item, double total) {
  points.resize(item.size());
  masses.resize(item.size());
  std::iota(points.begin(), points.end(), 0);
  for (Index k = 0; k < item.size(); ++k) masses[k] = item.weights[k] / total;
}

void Query::Side::drop_empty() {
  Size kept = 0;
  for (Index k = 0; k < size(); ++k) {
    points[kept] = k;
    masses[kept] = masses[k];
    kept += masses[k] > 0 ? 1 : 0;
  }
  points.resize(kept);
  masses.resize(kept);
}

Query::Query(const Collection& queries, const Collection& collection, const Ground& ground,
             Watch& watch, const SortedLines* sorted, int threads)
    : queries_(queries),
      collection_(collection),
      ground_(ground),
      sorted_(sorted),
      team_(threads, watch),
      table_(collection, ground) {}

void Query::select(Index query) {
  if (std::exchange(selected_, query) == query) return;
  query_ = queries_[query];
  cloud_ = queries_.cloud(query_);
  table_.set_query(cloud_);
  own_.read(query_, query_.total);
  shares_ = own_.masses;
}

// Each point of the item goes to its nearest in the query.
double Query::relaxed_bound(const Item& item) {
  if (!moves_whole(item)) return 0;
  const Rows rows = table_.rows(item);
  double bound = 0;
  for (Index k = 0; k < item.size(); ++k) bound += item.weights[k] / item.total * rows[k].least;
  return trusted(bound);
}

// Each point of the query then pays what is left of its cheapest arc. The potentials of a side that
// may keep some of its mass cannot be positive, and are left at zero.
double Query::dual_bound(const Item& item) {
  if (!ground_.normalise && item.total < query_.total) return 0;
  const bool is_whole = moves_whole(item);
  const Rows rows = table_.rows(item);
  const auto lower_to = simd::kernels().lower_to;
  cheapest_.assign(pitch_for(query_.size()), kInfinity);
  double bound = 0;
  for (Index k = 0; k < item.size(); ++k) {
    const double f = is_whole ? rows[k].least : 0;
    lower_to(rows[k].costs, f, static_cast<Index>(cheapest_.size()), cheapest_.data());
    bound += item.weights[k] / item.total * f;
  }
  for (Index k = 0; k < query_.size(); ++k)
    bound += query_.weights[k] / query_.total * cheapest_[k];
  return trusted(bound);
}

// The same two bounds on what is left after cancelling. Without that they are near zero for
// histograms that overlap, and under a matrix there are no centroids to tell those apart.
double Query::residual_bound(const Item& item, double limit) {
  const Rows rows = table_.rows(item);
  const Index pitch = pitch_for(query_.size());
  const simd::Kernels& kernels = simd::kernels();
  left_ = shares_;
  cheapest_.assign(pitch, ground_.matrix.highest);
  other_.points.resize(item.size());
  other_.masses.resize(item.size());
  Index count = 0;
  for (Index k = 0; k < item.size(); ++k) {
    double excess = item.weights[k] / item.total;
    if (const Index twin = rows[k].twin; twin >= 0) {
      left_[twin] -= excess;
      excess = -left_[twin];
    }
    other_.points[count] = k;
    other_.masses[count] = excess;
    count += excess > 0 ? 1 : 0;
  }

  for (Index k = 0; k < count; ++k)
    kernels.lower_to(rows[other_.points[k]].costs, 0, pitch, cheapest_.data());
  double bound = -ground_.cost_of_rounding(query_.size() + item.size());
  for (Index k = 0; k < query_.size(); ++k) bound += std::max(left_[k], 0.0) * cheapest_[k];
  if (bound > limit) return trusted(bound);

  // The points of the query that have nothing left are put out of reach.
  for (Index k = 0; k < query_.size(); ++k)
    cheapest_[k] = left_[k] > 0 ? cheapest_[k] : -ground_.matrix.highest;
  for (Index k = 0; k < count; ++k) {
    const double* const costs = rows[other_.points[k]].costs;
    bound += other_.masses[k] *
             kernels.row_minima(costs, cheapest_.data(), query_.size(), 1, -kInfinity).least;
  }
  return trusted(bound);
}

double Query::bound(Index index, double limit) {
  const Item item = collection_[index];
  if (!suits_table(item)) return 0;
  if (ground_.matrix.has_triangles && ground_.normalise) return residual_bound(item, limit);
  const double relaxed = relaxed_bound(item);
  return relaxed > limit ? relaxed : std::max(relaxed, dual_bound(item));
}

double Query::distance(Index index, double limit) {
  if (sorted_ != nullptr) {
    if (const auto merged = sorted_->distance(selected_, index, ground_)) return *merged;
  }
  const Item item = collection_[index];
  const bool tries_table = suits_table(item) && (may_be_small(item) || limit < kInfinity);
  const double cost = tries_table ? solve_from_table(item, limit, nullptr) : kNoResult;
  return std::isnan(cost) ? solve_by_simplex(item, nullptr) : ground_.root(cost);
}

double Query::distance(Index index, Plan& plan) {
  const Item item = collection_[index];
  const bool tries_table = suits_table(item) && may_be_small(item);
  const double cost = tries_table ? solve_from_table(item, kInfinity, &plan) : kNoResult;
  return std::isnan(cost) ? solve_by_simplex(item, &plan) : ground_.root(cost);
}

// Sorting is quicker than writing out costs.
bool Query::suits_table(const Item& item) const {
  return table_.fits(item) && !ground_.is_sorting(cloud_.dims);
}

// Cancelling common mass halves the sides of histograms that fill their support.
bool Query::may_be_small(const Item& item) const {
  const Index shrinking = ground_.is_metric() ? 2 : 1;
  return is_small(item.size() / shrinking, query_.size() / shrinking);
}

// The cost; infinite if it is above the limit, and NaN if the pair is left to the simplex.
double Query::solve_from_table(const Item& item, double limit, Plan* plan) {
  const Rows rows = table_.rows(item);
  const double greater = std::max(query_.total, item.total);
  own_.read(query_, ground_.normalise ? query_.total : greater);
  other_.read(item, ground_.normalise ? item.total : greater);
  if (ground_.is_metric() && (plan == nullptr || plan->is_moves_only)) cancel_common_mass(rows);
  if (plan != nullptr) plan->flows.clear();

  double moved = 1;
  if (!ground_.normalise && query_.total != item.total) {
    const double lesser = std::min(query_.total, item.total);
    moved = lesser / greater;
    (query_.total < item.total ? own_ : other_).masses.push_back((greater - lesser) / greater);
  }
  if (own_.size() == 0 || other_.size() == 0) return own_.size() == other_.size() ? 0 : kNoResult;
  const bool is_solved_here = may_be_small(item) && is_small(own_.size(), other_.size());
  if (!is_solved_here && limit == kInfinity) return kNoResult;

  // A search takes a step per column, so the shorter side is the columns.
  const bool query_is_rows = own_.size() > other_.size();
  simd::SmallProblem problem = lay_out(rows, query_is_rows);
  problem.limit = limit * moved;
  // The solver's own proof covers the rounding of doubles.
  if (const double dearest = ground_.rounding > 1e-12 ? cost_of_leak(problem) : 0; dearest > 0) {
    problem.rounding = ground_.rounding;
    problem.limit += 8 * ground_.rounding * dearest;
  }
  if (guess_.improve(problem)) return kInfinity;
  if (!is_solved_here) return kNoResult;
  // What cancelling leaves of a weight can be a leak, and the solver would take it for a weight.
  if (ground_.is_metric() && problem.rounding > 0 &&
      std::min(std::ranges::min(own_.masses), std::ranges::min(other_.masses)) <
          4 * problem.rounding)
    return kNoResult;
  if (plan == nullptr) return simd::kernels().solve_small(problem) / moved;

  plan->flows.assign(own_.size() + other_.size(), {});
  plan->f.resize(own_.size());
  plan->g.resize(other_.size());
  problem.plan = plan->flows.data();
  problem.f = (query_is_rows ? plan->f : plan->g).data();
  problem.g = (query_is_rows ? plan->g : plan->f).data();
  const double cost = simd::kernels().solve_small(problem);
  for (simd::Flow& flow : plan->flows) {
    if (!query_is_rows) std::swap(flow.row, flow.col);
    flow = {own_.points[flow.row], other_.points[flow.col], flow.mass};
  }
  return cost;
}

// Under a metric, some optimal plan leaves in place the mass that both sides have at a point.
void Query::cancel_common_mass(Rows rows) {
  for (Index k = 0; k < other_.size(); ++k) {
    if (rows[k].twin < 0) continue;
    const double common = std::min(other_.masses[k], own_.masses[rows[k].twin]);
    other_.masses[k] -= common;
    own_.masses[rows[k].twin] -= common;
  }
  own_.drop_empty();
  other_.drop_empty();
}

// Padding and the slack cost nothing.
simd::SmallProblem Query::lay_out(Rows rows, bool query_is_rows) {
  const Side& down = query_is_rows ? own_ : other_;
  const Side& across = query_is_rows ? other_ : own_;
  const Index pitch = pitch_for(across.size());
  cost_.assign(Size{down.size()} * pitch, 0);
  const Size own_stride = query_is_rows ? pitch : 1;
  const Size other_stride = query_is_rows ? 1 : pitch;
  for (Size k = 0; k < std::ssize(other_.points); ++k) {
    const double* const costs = rows[other_.points[k]].costs;
    double* out = cost_.data() + k * other_stride;
    for (const Index point : own_.points) {
      *out = costs[point];
      out += own_stride;
    }
  }
  return {cost_.data(), down.size(),        across.size(),
          pitch,        down.masses.data(), across.masses.data()};
}

simplex::Transport Query::transport_to(const Item& item, const Weights& weights,
                                       simplex::Detail detail) {
  const costs::Cloud cloud = collection_.cloud(item);
  if (!ground_.matrix.is_given()) {
    return simplex::solve_points({view_of(cloud_), view_of(cloud), ground_.metric, ground_.p, {}},
                                 weights, {}, detail, team_);
  }
  const std::vector<double> block = ground_.matrix.between(cloud_, cloud);
  const MatrixView<double> cost{block.data(), cloud_.size, cloud.size, cloud.size};
  const simplex::DenseSource<double> source(cost, costs::find_bounds(cost, team_));
  return simplex::solve_transport(source, weights, {}, detail, team_);
}

double Query::solve_by_simplex(const Item& item, Plan* plan) {
  const double moved = ground_.normalise ? 1 : std::min(query_.total, item.total);
  const Weights weights = read_weights(weights_of(query_), weights_of(item),
                                       {.mass = ground_.normalise ? -1 : moved,
                                        .normalise = ground_.normalise,
                                        .rounding = ground_.rounding});
  const simplex::Transport transport = transport_to(
      item, weights, plan != nullptr ? simplex::Detail::full : simplex::Detail::cost_only);
  if (transport.status != Status::ok) return kNoResult;
  if (plan != nullptr) {
    *plan = {{}, transport.f, transport.g, plan->is_moves_only};
    for (const simplex::Shipment& arc : transport.plan)
      plan->flows.push_back({arc.row, arc.col, arc.mass});
    for (double& potential : plan->f) potential *= ground_.power(transport.unit);
    for (double& potential : plan->g) potential *= ground_.power(transport.unit);
  }
  const double distance = ground_.root(transport.cost / moved) * transport.unit;
  return distance < kInfinity ? distance : kNoResult;
}

}  // namespace kantor::pairwise
