// Stable sorting by a floating-point key in linear time.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/buffer.hpp"
#include "core/types.hpp"
#include "core/watch.hpp"

namespace kantor {

template <class Key>
struct Keyed {
  Key key;
  Index index;
};

namespace detail {

inline constexpr Size kShortRun = 24;

// An unsigned integer that sorts as `key` does, with -0 equal to 0.
template <class Key>
std::uint64_t ordered_bits(Key key) {
  using Bits = std::conditional_t<sizeof(Key) == 8, std::uint64_t, std::uint32_t>;
  constexpr int kSignShift = 8 * sizeof(Bits) - 1;
  const auto bits = std::bit_cast<Bits>(key + Key{0});
  return bits ^ (static_cast<Bits>(0 - (bits >> kSignShift)) | (Bits{1} << kSignShift));
}

template <class Key>
void insertion_sort(std::span<Keyed<Key>> items) {
  for (Size k = 1; k < std::ssize(items); ++k) {
    if (!(items[k].key < items[k - 1].key)) continue;
    const Keyed<Key> item = items[k];
    Size place = k;
    for (; place > 0 && item.key < items[place - 1].key; --place) items[place] = items[place - 1];
    items[place] = item;
  }
}

// Deals items into buckets so fine that most hold one, and finishes by insertion. Crowded buckets
// are dealt again by the bits of their keys, which takes a bounded number of rounds however the
// keys are spread.
template <class Key>
class BucketSort {
 public:
  using Items = std::span<Keyed<Key>>;

  BucketSort(Size size, Watch& watch) : spare_(make_buffer<Keyed<Key>>(size)), watch_(watch) {}

  void by_value(Items items) {
    const auto [least, most] = range_of(items, [](Key key) { return double{key}; });
    const Size buckets = buckets_for(items);
    const double scale = static_cast<double>(buckets - 1) / (most - least);
    if (scale > 0 && scale < kInfinity) {
      deal(items, buckets,
           [=, low = least](Key key) { return static_cast<Size>((key - low) * scale); });
    } else {
      by_bits(items);
    }
  }

  void by_bits(Items items) {
    const auto [least, most] = range_of(items, ordered_bits<Key>);
    if (least == most) return;
    const auto shift = std::bit_width((most - least) / buckets_for(items));
    deal(items, static_cast<Size>((most - least) >> shift) + 1, [=, low = least](Key key) {
      return static_cast<Size>((ordered_bits(key) - low) >> shift);
    });
  }

 private:
  static constexpr Size kPollEvery = Size{1} << 16;

  // A long run is first cut into ones that fit in the cache.
  static Size buckets_for(Items items) {
    return std::ssize(items) <= Size{1} << 15 ? 3 * std::ssize(items) : 2048;
  }

  // From both ends, so that two chains of comparisons overlap.
  template <class Measure>
  static auto range_of(Items items, Measure measure) {
    auto least = measure(items[0].key);
    auto most = least;
    for (Size front = 0, back = std::ssize(items) - 1; front <= back; ++front, --back) {
      const auto first = measure(items[front].key);
      const auto second = measure(items[back].key);
      least = std::min(least, std::min(first, second));
      most = std::max(most, std::max(first, second));
    }
    return std::pair(least, most);
  }

  template <class BucketOf>
  void deal(Items items, Size buckets, BucketOf bucket_of) {
    std::vector<Index> ends(buckets);
    for (const auto& item : items) ++ends[bucket_of(item.key)];
    Index start = 0;
    Index fullest = 0;
    for (Index& slot : ends) {
      fullest = std::max(fullest, slot);
      start += std::exchange(slot, start);
    }
    std::ranges::copy(items, spare_.get());
    Size dealt = std::exchange(dealt_, dealt_ + std::ssize(items));
    for (Size k = 0; k < std::ssize(items); ++k) {
      if (++dealt % kPollEvery == 0) watch_.poll();
      items[ends[bucket_of(spare_[k].key)]++] = spare_[k];
    }

    for (Size bucket = 0, first = 0; fullest > kShortRun && bucket < buckets; ++bucket) {
      if (ends[bucket] - first > kShortRun) by_bits(items.subspan(first, ends[bucket] - first));
      first = ends[bucket];
    }
    insertion_sort(items);
  }

  Buffer<Keyed<Key>> spare_;
  Watch& watch_;
  Size dealt_ = 0;
};

}  // namespace detail

// How keys are likely to be spread. A wrong guess costs only time.
enum class Spread : std::uint8_t {
  over_scales,
  evenly,  // and none is NaN
};

// Equal keys keep their order.
template <class Key>
void sort_by_key(std::vector<Keyed<Key>>& items, Watch& watch,
                 Spread spread = Spread::over_scales) {
  if (std::ssize(items) <= detail::kShortRun) {
    detail::insertion_sort(std::span(items));
  } else if (spread == Spread::evenly) {
    detail::BucketSort<Key>(std::ssize(items), watch).by_value(items);
  } else {
    detail::BucketSort<Key>(std::ssize(items), watch).by_bits(items);
  }
}

}  // namespace kantor
