// What a search keeps of one row.
#pragma once

#include <algorithm>
#include <vector>

#include "simplex/cost.hpp"

namespace kantor::simplex {

// The best few arcs offered so far, for searches that meet a row's arcs one at a time.
class BestArcs {
 public:
  explicit BestArcs(const Search& request) : request_(request) {}

  void start(Index row) {
    limit_ = request_.bound.empty() ? kInfinity : request_.bound[row];
    best_.clear();
  }

  // Only an arc whose `cost - g` is under this is of interest.
  double limit() const { return limit_; }

  // `value` is `cost - g`. The list stays sorted. Once it is full its last value is the limit,
  // unless values are only a filter.
  void offer(double value, const Arc& arc) {
    if (!(value < limit_)) return;
    const bool is_filter = static_cast<bool>(request_.exact_reduced_cost);
    if (is_filter) value = request_.exact_reduced_cost(arc);
    if (is_filter && !(value < 0)) return;
    Size place = std::ssize(best_);
    best_.emplace_back();
    for (; place > 0 && value < best_[place - 1].value; --place) best_[place] = best_[place - 1];
    best_[place] = {value, arc};
    if (std::ssize(best_) > request_.per_row) best_.pop_back();
    if (std::ssize(best_) == request_.per_row && !is_filter) limit_ = best_.back().value;
  }

  void append_to(std::vector<Arc>& found) const {
    for (const Ranked& item : best_) found.push_back(item.arc);
  }

 private:
  struct Ranked {
    double value;
    Arc arc;
  };

  const Search& request_;
  double limit_ = 0;
  std::vector<Ranked> best_;
};

// Calls `search(first, last, part)` on runs of `count` rows, and appends the parts in order.
template <class SearchRows>
void search_in_parts(Size count, double work_per_row, Team& team, std::vector<Arc>& found,
                     SearchRows search) {
  constexpr Size kPerTask = 256;
  std::vector<std::vector<Arc>> parts((count - 1) / kPerTask + 1);
  team.run(std::ssize(parts), team.workers_for(work_per_row * static_cast<double>(count)),
           [&](Size task, int) {
             search(static_cast<Index>(task * kPerTask),
                    static_cast<Index>(std::min((task + 1) * kPerTask, count)), parts[task]);
           });
  for (const std::vector<Arc>& part : parts) found.insert(found.end(), part.begin(), part.end());
}

}  // namespace kantor::simplex
