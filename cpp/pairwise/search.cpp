#include "pairwise/search.hpp"

#include <utility>

#include "pairwise/matrix.hpp"
#include "pairwise/query.hpp"

namespace kantor::pairwise {
namespace {

// A distance or a bound, and its item.
using Ranked = std::pair<double, Index>;

// The cost is convex, so moving an item costs at least as much as moving its mean.
class Centroids {
 public:
  Centroids(const Collection& collection, double rounding)
      : means_{collection.size, collection.points.cols,
               Aligned<double>(Size{collection.size} * collection.points.cols)},
        errors_(collection.size) {
    std::vector<double> lengths(collection.points.rows);
    for (Index id = 0; id < collection.points.rows; ++id) {
      for (Index dim = 0; dim < means_.dims; ++dim)
        lengths[id] += std::abs(collection.points(id, dim));
    }
    for (Index index = 0; index < collection.size; ++index) {
      const Item item = collection[index];
      double* const mean = means_[index];
      for (Index k = 0; k < item.size(); ++k) {
        const double share = item.weights[k] / item.total;
        const double* const point = collection.points.row(item.ids[k]);
        for (Index dim = 0; dim < means_.dims; ++dim) mean[dim] += share * point[dim];
        errors_[index] += 4 * (kEpsilon * item.size() + rounding) * share * lengths[item.ids[k]];
      }
    }
  }

  const costs::Cloud& means() const { return means_; }

  // How far rounding may have moved a mean, which matters far from the origin.
  double error(Index index) const { return errors_[index]; }

 private:
  costs::Cloud means_;
  std::vector<double> errors_;
};

// The best few so far, in a heap with the worst of them on top.
class Nearest {
 public:
  Nearest(Index count, const Ground& ground) : count_(count), ground_(ground) {}

  // An item whose cost is above this is not among them. The margin covers the solvers' tolerance
  // and the leaks that they drop.
  double limit() const { return limit_; }

  void offer(double distance, Index item) {
    if (std::isnan(distance)) distance = kInfinity;
    heap_.emplace_back(distance, item);
    std::ranges::push_heap(heap_);
    if (std::ssize(heap_) > count_) {
      std::ranges::pop_heap(heap_);
      heap_.pop_back();
    }
    if (std::ssize(heap_) == count_)
      limit_ = ground_.power(heap_.front().first * (1 + 1e-9 + 8 * ground_.rounding)) + 1e-100;
  }

  std::vector<Ranked> take() && { return std::move(heap_); }

 private:
  Size count_;
  Ground ground_;
  std::vector<Ranked> heap_;
  double limit_ = kInfinity;
};

struct Search {
  const Collection& queries;
  const Collection& collection;
  Ground ground;
  Index count;
  Centroids of_queries{queries, ground.rounding};
  Centroids of_items{collection, ground.rounding};
  costs::TiledCloud tiled{of_items.means()};

  // Of the items from `first`, in steps of `stride`.
  std::vector<Ranked> centroid_bounds(Index query, Index first, Index stride) const {
    const bool is_cosine = ground.metric == costs::Metric::cosine;
    const simd::PointMetric metric{.dims = collection.points.cols,
                                   .cityblock = ground.metric == costs::Metric::cityblock,
                                   .power = 1};
    std::vector<double> lengths(Size{tiled.tiles()} * simd::kTile);
    simd::kernels().point_row(metric, of_queries.means()[query], tiled[0], tiled.tiles(),
                              lengths.data());
    std::vector<Ranked> bounds = reserved<Ranked>(collection.size / stride + 1);
    for (Index item = first; item < collection.size; item += stride) {
      const double length = lengths[item] - of_queries.error(query) - of_items.error(item);
      const double bound = length > 0 ? ground.power(is_cosine ? length * length / 2 : length) : 0;
      bounds.emplace_back(bound < kInfinity ? bound : 0, item);
    }
    return bounds;
  }

  // Solves the items with the nearest centroids, to have a limit. Puts the rest through ever dearer
  // bounds, and solves those that remain in the order of the last, until that passes the limit.
  std::vector<Ranked> run(Query& query, Index index, Index first, Index stride,
                          Watch& watch) const {
    query.select(index);
    std::vector<Ranked> bounds = centroid_bounds(index, first, stride);
    const Size seeds = std::min<Size>(count, std::ssize(bounds));
    std::partial_sort(bounds.begin(), bounds.begin() + seeds, bounds.end());

    Pace pace(watch);
    const auto entries = [&](Index item) {
      return Size{queries[index].size()} * collection[item].size();
    };
    Nearest nearest(count, ground);
    for (const auto& [bound, item] : std::span(bounds).first(seeds)) {
      nearest.offer(query.distance(item), item);
      pace.step(entries(item));
    }

    std::vector<Ranked> candidates;
    for (const auto& [by_centroid, item] : std::span(bounds).subspan(seeds)) {
      pace.step(entries(item));
      // Part of an item has another mean than the whole.
      double bound = ground.normalise ? by_centroid : 0;
      if (bound <= nearest.limit()) bound = std::max(bound, query.relaxed_bound(item));
      if (bound <= nearest.limit()) bound = std::max(bound, query.dual_bound(item));
      if (bound <= nearest.limit()) candidates.emplace_back(bound, item);
    }
    std::ranges::sort(candidates);
    for (const auto& [bound, item] : candidates) {
      if (bound > nearest.limit()) break;
      nearest.offer(query.distance(item, nearest.limit()), item);
      pace.step(entries(item), 0);
    }
    return std::move(nearest).take();
  }
};

}  // namespace

void find_nearest(const Collection& queries, const Collection& collection, const Ground& ground,
                  Index count, double* distances, std::int64_t* indices, Team& team) {
  const Search search{queries, collection, ground, count};
  const double pairs = static_cast<double>(queries.size) * collection.size;
  const int workers = team.workers_for(pairs * work_of_pair(queries, collection) / 10);

  // With fewer queries than threads, each thread searches a share of the collection.
  const Size shares = runs_per_row(queries.size, collection.size, workers, 1);
  std::vector<std::vector<Ranked>> found(queries.size * shares);
  run_with_state(
      std::ssize(found), workers, team, [&] { return Query(queries, collection, ground, team); },
      [&](Query& query, Size task) {
        team.watch().poll();
        found[task] =
            search.run(query, static_cast<Index>(task / shares), static_cast<Index>(task % shares),
                       static_cast<Index>(shares), team.watch());
      });

  for (Size query = 0; query < queries.size; ++query) {
    std::vector<Ranked> all;
    for (const auto& share : std::span(found).subspan(query * shares, shares))
      all.insert(all.end(), share.begin(), share.end());
    std::ranges::sort(all);
    for (Size k = 0; k < count; ++k) {
      distances[query * count + k] = all[k].first;
      indices[query * count + k] = all[k].second;
    }
  }
}

}  // namespace kantor::pairwise
