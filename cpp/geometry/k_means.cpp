// Greedy k-means++ (Arthur and Vassilvitskii 2007), then Lloyd's steps, in which the triangle
// inequality spares most points a search (Hamerly 2010).
#include "geometry/k_means.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include "simd/kernels.hpp"

namespace kantor::geometry {
namespace {

using simd::kTile;
static_assert(kSeedTrials == kTile);

// The steps end when one gains less than this share of the cost.
constexpr double kLeastGain = 1e-5;
// Points that differ only in their last digit could be passed between centres for ever.
constexpr int kMostSteps = 10000;
// A sum is taken afresh once it is this small beside what has passed through it.
constexpr double kLeastRemainder = 1e-6;

// Calls `use(i, squares)` with the squared distances from each chosen point to all the centres.
template <class Use>
void measure(const WeightedCloud& cloud, std::span<const Index> chosen,
             std::span<const double> centres, Watch& watch, Use use) {
  const Size dims = cloud.points.cols;
  const Size count = std::ssize(centres) / dims;
  const Size width = (count + kTile - 1) / kTile * kTile;
  std::vector<double> tiles(width * dims);
  for (Size j = 0; j < count; ++j) {
    for (Size dim = 0; dim < dims; ++dim)
      tiles[(j / kTile * dims + dim) * kTile + j % kTile] = centres[j * dims + dim];
  }
  std::vector<double> squares(width * kTile);
  std::array<const double*, kTile> points{};
  std::array<double*, kTile> rows{};
  for (Size k = 0; k < kTile; ++k) rows[k] = &squares[k * width];
  const simd::Kernels& kernels = simd::kernels();
  for (Size first = 0; first < std::ssize(chosen); first += kTile) {
    if (first % 512 == 0) watch.poll();
    const Size height = std::min(Size{kTile}, std::ssize(chosen) - first);
    for (Size k = 0; k < kTile; ++k)
      points[k] = cloud.points.row(chosen[first + std::min(k, height - 1)]);
    kernels.point_costs({.dims = cloud.points.cols}, points.data(), tiles.data(),
                        static_cast<Index>(width / kTile), rows.data());
    for (Size k = 0; k < height; ++k) use(chosen[first + k], rows[k]);
  }
}

std::vector<double> seeds(const WeightedCloud& cloud, std::span<const Index> all, Index most,
                          const double* draws, Watch& watch) {
  const Size dims = cloud.points.cols;
  std::vector<double> centres;
  std::vector<double> nearest(all.size(), kInfinity);
  std::vector<double> if_taken(all.size() * kTile);
  std::vector<double> chances(all.size());
  std::partial_sum(cloud.weights, cloud.weights + all.size(), chances.begin());
  for (Index j = 0; j < most && chances.back() > 0; ++j) {
    std::vector<double> trials;
    for (Index k = 0; k < kTile; ++k) {
      // The best first centre would be a central one at every start, so it is simply drawn.
      const double draw = 1 - draws[j == 0 ? 0 : Size{j} * kTile + k];
      const double level = std::max(draw * chances.back(), std::nextafter(0.0, 1.0));
      const double* const point =
          cloud.points.row(all[std::ranges::lower_bound(chances, level) - chances.begin()]);
      trials.insert(trials.end(), point, point + dims);
    }
    std::array<double, kTile> costs{};
    measure(cloud, all, trials, watch, [&](Size i, const double* squares) {
      std::array<double, kTile> least{};
      for (Size k = 0; k < kTile; ++k) least[k] = std::min(squares[k], nearest[i]);
      for (Size k = 0; k < kTile; ++k) costs[k] += cloud.weights[i] * least[k];
      std::ranges::copy(least, &if_taken[i * kTile]);
    });
    const Size best = std::ranges::min_element(costs) - costs.begin();
    centres.insert(centres.end(), &trials[best * dims], &trials[best * dims] + dims);
    double total = 0;
    for (const Size i : all) {
      nearest[i] = if_taken[i * kTile + best];
      chances[i] = total += cloud.weights[i] * nearest[i];
    }
  }
  return centres;
}

class Lloyd {
 public:
  Lloyd(const WeightedCloud& cloud, std::vector<double> centres, Watch& watch)
      : cloud_(cloud),
        watch_(watch),
        dims_(cloud.points.cols),
        count_(std::ssize(centres) / dims_),
        found_{std::move(centres), std::vector<Index>(cloud.points.rows, -1)},
        upper_(cloud.points.rows),
        lower_(cloud.points.rows),
        clusters_(count_, {.pull = std::vector<double>(dims_)}) {}

  Clustering run(std::span<const Index> all) && {
    assign(all);
    double cost = cost_bound();
    for (int step = 1;; ++step) {
      const double gain = move_centres();
      assign(doubtful());
      // The bound is loose once a centre has moved far, and then has to be made exact.
      if (gain > kLeastGain * std::min(cost, cost_bound()) && step < kMostSteps) continue;
      assign(all);
      cost = cost_bound();
      if (gain <= kLeastGain * cost || step == kMostSteps) break;
    }
    found_.cost = cost;
    return std::move(found_);
  }

 private:
  struct Cluster {
    std::vector<double> pull;  // the weighted sum of its points' offsets from the centre
    double mass = 0;
    double turnover = 0;
    double shift = 0;  // the length of the centre's last move
  };

  // It is exact for the points that were last assigned.
  double cost_bound() const {
    return std::transform_reduce(upper_.begin(), upper_.end(), cloud_.weights, 0.0, std::plus{},
                                 [](double length, double w) { return w * length * length; });
  }

  void add(Index i, Size label, double weight) {
    Cluster& cluster = clusters_[label];
    const double* const point = cloud_.points.row(i);
    const double* const centre = &found_.centres[label * dims_];
    for (Size dim = 0; dim < dims_; ++dim) cluster.pull[dim] += weight * (point[dim] - centre[dim]);
    cluster.mass += weight;
    cluster.turnover += std::abs(weight);
  }

  void assign(std::span<const Index> chosen) {
    measure(cloud_, chosen, found_.centres, watch_, [&](Index i, const double* squares) {
      Index best = 0;
      double least = squares[0];
      double second = kInfinity;
      for (Index j = 1; j < count_; ++j) {
        second = std::min(second, std::max(least, squares[j]));
        best = squares[j] < least ? j : best;
        least = std::min(least, squares[j]);
      }
      upper_[i] = std::sqrt(least);
      lower_[i] = std::sqrt(second);
      Index& label = found_.labels[i];
      if (label == best) return;
      if (label >= 0) add(i, label, -cloud_.weights[i]);
      add(i, label = best, cloud_.weights[i]);
    });
  }

  // Moves each centre to the mean of its points, and returns what that saves.
  double move_centres() {
    double gain = 0;
    for (Size j = 0; j < count_; ++j) {
      Cluster& cluster = clusters_[j];
      if (cluster.mass < kLeastRemainder * cluster.turnover) sum_afresh(j);
      double square = 0;
      for (Size dim = 0; cluster.mass > 0 && dim < dims_; ++dim) {
        const double step = std::exchange(cluster.pull[dim], 0) / cluster.mass;
        found_.centres[j * dims_ + dim] += step;
        square += step * step;
      }
      cluster.shift = std::sqrt(square);
      gain += cluster.mass * square;
    }
    return gain;
  }

  void sum_afresh(Size label) {
    clusters_[label] = {.pull = std::vector<double>(dims_)};
    for (Index i = 0; i < cloud_.points.rows; ++i) {
      if (found_.labels[i] == label) add(i, label, cloud_.weights[i]);
    }
  }

  // Loosens the bounds by the last moves, and returns the points whose label they leave open.
  std::vector<Index> doubtful() {
    const double longest = std::ranges::max_element(clusters_, {}, &Cluster::shift)->shift;
    std::vector<Index> open(cloud_.points.rows);
    Size count = 0;
    for (Index i = 0; i < cloud_.points.rows; ++i) {
      upper_[i] += clusters_[found_.labels[i]].shift;
      lower_[i] -= longest;
      open[count] = i;
      count += static_cast<Size>(upper_[i] > lower_[i]);
    }
    open.resize(count);
    return open;
  }

  const WeightedCloud& cloud_;
  Watch& watch_;
  Size dims_;
  Size count_;
  Clustering found_;
  std::vector<double> upper_;  // at least each point's distance from its centre
  std::vector<double> lower_;  // at most that from any other
  std::vector<Cluster> clusters_;
};

}  // namespace

Clustering k_means(const WeightedCloud& cloud, Index most, const double* draws, Watch& watch) {
  std::vector<Index> all(cloud.points.rows);
  std::iota(all.begin(), all.end(), 0);
  return Lloyd(cloud, seeds(cloud, all, most, draws, watch), watch).run(all);
}

}  // namespace kantor::geometry
