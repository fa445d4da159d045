// The priority queue of Dijkstra's algorithm.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include "core/types.hpp"

namespace kantor::graphs {

// Nodes by keys under 2^63 that are never less than the last one popped (Ahuja et al. 1990).
// An entry waits in the bucket of the leading bit in which it differs from that one.
class RadixHeap {
 public:
  struct Entry {
    std::uint64_t key;
    Index node;
  };

  void clear() {
    for (auto& bucket : buckets_) bucket.clear();
    last_ = occupied_ = 0;
  }

  void push(const Entry& entry) {
    const auto bucket = std::bit_width(entry.key ^ last_);
    buckets_[bucket].push_back(entry);
    occupied_ |= std::uint64_t{1} << bucket;
  }

  // The least entry that is not stale; there must be one. Stale ones are dropped unsorted.
  template <class IsStale>
  Entry pop(IsStale is_stale) {
    while (true) {
      const int lowest = std::countr_zero(occupied_);
      std::vector<Entry>& bucket = buckets_[lowest];
      if (lowest == 0 && !bucket.empty()) {
        const Entry entry = bucket.back();
        bucket.pop_back();
        if (!is_stale(entry)) return entry;
        continue;
      }
      occupied_ &= occupied_ - 1;
      std::erase_if(bucket, is_stale);
      if (!bucket.empty()) spread(bucket);
    }
  }

  // Replaces `least` by all entries of the least key. Returns false if there are none.
  bool pop_least(std::vector<Entry>& least) {
    least.clear();
    while (occupied_ != 0 && least.empty()) {
      const int lowest = std::countr_zero(occupied_);
      occupied_ &= occupied_ - 1;
      least.swap(buckets_[lowest]);
      if (lowest == 0) break;
      if (lowest == 1) {
        ++last_;
      } else {
        spread(least);
      }
    }
    return !least.empty();
  }

 private:
  // Empties what was the lowest bucket into those below it.
  void spread(std::vector<Entry>& bucket) {
    last_ = std::ranges::min(bucket, {}, &Entry::key).key;
    for (const Entry& entry : bucket) push(entry);
    bucket.clear();
  }

  std::array<std::vector<Entry>, 64> buckets_;
  std::uint64_t last_ = 0;
  std::uint64_t occupied_ = 0;  // a bit for each bucket that may hold entries
};

}  // namespace kantor::graphs
