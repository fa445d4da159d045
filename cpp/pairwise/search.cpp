#include "pairwise/search.hpp"

#include <utility>

#include "pairwise/first_bounds.hpp"
#include "pairwise/matrix.hpp"
#include "pairwise/query.hpp"

namespace kantor::pairwise {
namespace {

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
  std::unique_ptr<FirstBounds> cheapest = first_bounds(queries, collection, ground);

  // Solves the items with the least first bounds, to have a limit. Puts the rest through ever
  // dearer bounds, and solves those that remain in the order of the last, until that passes the
  // limit.
  std::vector<Ranked> run(Query& query, Index index, Index first, Index stride,
                          Watch& watch) const {
    query.select(index);
    std::vector<Ranked> bounds = cheapest->of(index, first, stride);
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
    for (const auto& [first_bound, item] : std::span(bounds).subspan(seeds)) {
      pace.step(entries(item));
      // What holds for whole items says nothing of a part of one.
      double bound = ground.normalise ? first_bound : 0;
      if (bound <= nearest.limit()) bound = std::max(bound, query.bound(item, nearest.limit()));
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
  const auto sorted = sort_if_line(queries, collection, ground, team);
  const double pairs = static_cast<double>(queries.size) * collection.size;
  const int workers = team.workers_for(pairs * work_of_pair(queries, collection) / 10);

  // With fewer queries than threads, each thread searches a share of the collection.
  const Size shares = runs_per_row(queries.size, collection.size, workers, 1);
  std::vector<std::vector<Ranked>> found(queries.size * shares);
  run_with_state(
      std::ssize(found), workers, team,
      [&] { return Query(queries, collection, ground, team.watch(), sorted.get()); },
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
