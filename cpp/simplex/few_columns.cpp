// Successive shortest paths between the columns, on ever larger samples of the rows.
//
// Each row starts in its best column under the potentials of the last sample. That misplaces about
// the square root of the rows, and only those are touched again.
#include "simplex/few_columns.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "core/buffer.hpp"
#include "core/hash.hpp"
#include "core/indices.hpp"
#include "core/quantile.hpp"
#include "core/sum.hpp"
#include "simplex/placement.hpp"

namespace kantor::simplex {
namespace {

// Each sample is this many times as large as the last.
constexpr Index kGrowth = 4;

// A share of the total that the rounding of sums may leave misplaced.
constexpr double kNegligible = 1e-10;

// In typical steps between a row's costs: the jitter, which is far above rounding and yet seldom
// changes the optimum; and the longest path, past which potentials would lose those steps.
constexpr double kJitter = 0x1p-33;
constexpr double kLongestPath = 0x1p36;

// What a penalty that mass must cross counts as, in such steps above a usual cost.
constexpr double kPenalty = 0x1p18;

// Penalties and ties, even those that rounding has broken, hardly move these.
struct Typical {
  double least;  // of a row's costs
  double step;   // from one of those to the next greater
};

Typical measure(const Cost& cost) {
  std::array<Index, 24> rows{};
  for (Index k = 0; k < std::ssize(rows); ++k) rows[k] = pick(0, k, cost.rows());
  std::vector<double> entries = cost.entries(rows);
  std::vector<double> least;
  std::vector<double> steps;
  for (Size k = 0; k < std::ssize(rows); ++k) {
    const auto row = std::span(entries).subspan(k * cost.cols(), cost.cols());
    std::ranges::sort(row);
    least.push_back(row[0]);
    for (Index col = 1; col < cost.cols(); ++col) {
      const double step = row[col] - row[col - 1];
      if (step > 8 * kEpsilon * std::abs(row[col]) && step < 1e280) steps.push_back(step);
    }
  }
  return {quantile(std::move(least), 0.5), steps.empty() ? 1 : quantile(std::move(steps), 0.2)};
}

struct Sample {
  std::vector<Index> rows;
  std::vector<double> masses;
};

// One draw from each of some equal stretches of the mass, so heavy rows keep their weight.
Sample draw(std::span<const Index> rows, std::span<const double> masses) {
  constexpr Index kPlaces = 1 << 16;
  const auto count = static_cast<Index>(rows.size()) / kGrowth;
  const double stretch = total(masses) / count;
  Sample sample;
  Size place = 0;
  double reached = masses[0];
  for (Index k = 0; k < count; ++k) {
    const double mark = stretch * (k + static_cast<double>(pick(count, k, kPlaces)) / kPlaces);
    while (reached < mark && place + 1 < std::ssize(rows)) reached += masses[++place];
    if (sample.rows.empty() || sample.rows.back() != rows[place]) {
      sample.rows.push_back(rows[place]);
      sample.masses.push_back(0);
    }
    sample.masses.back() += stretch;
  }
  return sample;
}

// Moves mass from columns with too much to those with too little. Every piece stays in a column
// that is best for its row under `g`.
class Balancing {
 public:
  Balancing(Placement& placement, std::span<const double> b, std::span<double> g, double longest)
      : placement_(placement),
        g_(g),
        longest_(longest),
        negligible_(kNegligible * total(b)),
        excess_(b.size()),
        distance_(b.size()),
        previous_(b.size()),
        open_(b.size()) {
    for (const Placement::Piece& piece : placement.pieces()) excess_[piece.col] += piece.mass;
    std::ranges::transform(excess_, b, excess_.begin(), std::minus<>{});
  }

  // Returns whether all columns balance.
  bool run(Watch& watch) {
    // Nothing bounds the steps where masses are not whole numbers, but they never come near this.
    Size steps_left = 4 * std::ssize(placement_.pieces()) + 64 * std::ssize(g_) * std::ssize(g_);
    for (Index source = 0; source < std::ssize(g_); ++source) {
      while (excess_[source] > negligible_ && find_path(source)) {
        if (--steps_left < 0) return false;
        if (steps_left % 256 == 0) watch.poll();
        push();
      }
    }
    return std::ranges::max(excess_) <= negligible_;
  }

 private:
  struct Step {
    Index from;
    Index to;
    double price;
    Index piece;
  };

  // Dijkstra's algorithm, to the nearest column that lacks mass, if one is in reach. The
  // potentials then make the path free.
  bool find_path(Index source) {
    std::ranges::fill(distance_, kInfinity);
    std::iota(open_.begin(), open_.end(), 0);
    distance_[source] = 0;
    Size open = std::ssize(open_);
    Index col = source;
    for (Size place = source; excess_[col] >= 0; col = open_[place]) {
      std::swap(open_[place], open_[--open]);
      const double* const prices = placement_.prices_from(col);
      const double here = distance_[col] + g_[col];
      double nearest = kInfinity;
      for (Size k = 0; k < open; ++k) {
        const Index next = open_[k];
        const double reach = here + prices[next] - g_[next];
        previous_[next] = reach < distance_[next] ? col : previous_[next];
        distance_[next] = std::min(distance_[next], reach);
        place = distance_[next] < nearest ? k : place;
        nearest = std::min(nearest, distance_[next]);
      }
      if (nearest > longest_) return false;
    }
    for (const Index settled : std::span(open_).subspan(open))
      g_[settled] -= distance_[col] - distance_[settled];

    path_.clear();
    for (Index to = col; to != source; to = previous_[to])
      path_.push_back({previous_[to], to, placement_.prices_from(previous_[to])[to], -1});
    std::ranges::reverse(path_);
    return true;
  }

  // Moves as much as the cheapest piece of each step allows. If a price was only a bound, and
  // proves higher, nothing moves.
  void push() {
    const Index source = path_.front().from;
    const Index sink = path_.back().to;
    double mass = std::min(excess_[source], -excess_[sink]);
    Index arriving = -1;
    for (Step& step : path_) {
      if (placement_.queued(step.from, step.to).empty()) placement_.refill(step.from, step.to);
      if (placement_.prices_from(step.from)[step.to] > step.price) return;
      step.piece = placement_.queued(step.from, step.to)[0].piece;
      // A row that only passes through a column needs no mass there.
      const Placement::Piece& piece = placement_.pieces()[step.piece];
      if (std::exchange(arriving, piece.row) != piece.row) mass = std::min(mass, piece.mass);
    }
    for (const Step& step : path_) placement_.move(step.piece, step.to, mass);
    excess_[source] -= mass;
    excess_[sink] += mass;
  }

  Placement& placement_;
  std::span<double> g_;
  double longest_;
  double negligible_;
  std::vector<double> excess_;

  // Scratch space of a search. The settled columns are at the end of `open_`.
  std::vector<double> distance_;
  std::vector<Index> previous_;
  std::vector<Index> open_;
  std::vector<Step> path_;
};

// The rows at the head of each queue: their own arcs, and then their moves from the tightest on.
std::vector<Arc> border_of(const Cost& cost, const Placement& placement,
                           std::span<const double> g) {
  constexpr std::size_t kPerPair = 3;
  const auto pieces = placement.pieces();
  std::vector<Arc> border;
  std::vector<std::pair<double, Arc>> moves;
  for (Index from = 0; from < cost.cols(); ++from) {
    for (Index to = 0; to < cost.cols(); ++to) {
      const auto queued = placement.queued(from, to);
      for (const auto [price, piece] : queued.first(std::min(queued.size(), kPerPair))) {
        const Index row = pieces[piece].row;
        border.push_back({row, from, cost.at(row, from)});
        moves.emplace_back(price + g[from] - g[to], Arc{row, to, cost.at(row, to)});
      }
    }
  }
  std::ranges::sort(moves, {}, &std::pair<double, Arc>::first);
  for (const auto& move : moves) border.push_back(move.second);
  return border;
}

// The samples of one problem, which hand their potentials on.
struct Levels {
  const Cost& cost;
  std::span<const double> b;
  Watch& watch;
  double step;
  double ceiling;
  Jitter jitter{cost.cols(), kJitter * step};
  std::vector<double> g = std::vector<double>(b.size());

  // Nothing if the columns do not balance; the potentials are then a guess all the same.
  std::optional<Placement> solve(std::span<const Index> rows, std::span<const double> masses) {
    if (std::ssize(rows) >= Size{2} * kGrowth * cost.cols()) {
      const Sample sample = draw(rows, masses);
      solve(sample.rows, sample.masses);
    }
    Placement placement(cost, ceiling, jitter, rows, masses, g, watch);
    if (!Balancing(placement, b, g, kLongestPath * step).run(watch)) return std::nullopt;
    return placement;
  }
};

std::optional<Sharing> share(Levels levels, std::span<const double> a) {
  const Cost& cost = levels.cost;
  const std::optional<Placement> solved = levels.solve(all_indices(cost.rows()), a);
  if (!solved) return std::nullopt;
  const Placement& placement = *solved;
  Sharing sharing{std::move(levels.g), {}, {}};
  sharing.border = border_of(cost, placement, sharing.g);
  sharing.arcs = reserved<Arc>(placement.pieces().size() + sharing.border.size());
  for (const Placement::Piece& piece : placement.pieces()) {
    if (piece.cost == kInfinity) return std::nullopt;
    if (piece.mass == 0) continue;
    sharing.arcs.push_back(piece);
    if (piece.cost == levels.ceiling) sharing.arcs.back().cost = cost.at(piece.row, piece.col);
  }
  sharing.arcs.insert(sharing.arcs.end(), sharing.border.begin(), sharing.border.end());
  return sharing;
}

}  // namespace

std::optional<Sharing> share_rows(const Cost& cost, std::span<const double> a,
                                  std::span<const double> b, Watch& watch) {
  const auto [least, step] = measure(cost);
  if (auto sharing = share({cost, b, watch, step, kInfinity}, a)) return sharing;
  return share({cost, b, watch, step, least + kPenalty * step}, a);
}

}  // namespace kantor::simplex
