// Stable sorting by a floating-point key in linear time.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>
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

inline constexpr Size kShortRun = 16;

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

// Sorts by a coarse code of each key, in two counting passes that have no branches to mispredict,
// and finishes by insertion. Long runs of one code are sorted again by the bits of their keys,
// which takes a bounded number of rounds however the keys are spread.
template <class Key>
class RadixSort {
 public:
  using Items = std::span<Keyed<Key>>;

  RadixSort(Size size, Watch& watch) : spare_(make_buffer<Coded>(size)), watch_(watch) {}

  void by_value(Items items) {
    const auto [least, most] = range_of(items, [](Key key) { return double{key}; });
    const int bits = digit_bits(items);
    const double scale = ((1 << (2 * bits)) - 1) / (most - least);
    if (scale > 0 && scale < kInfinity) {
      by_code(items, bits,
              [=, low = least](Key key) { return static_cast<Index>((key - low) * scale); });
    } else {
      by_bits(items);
    }
  }

  void by_bits(Items items) {
    const auto [least, most] = range_of(items, ordered_bits<Key>);
    if (least == most) return;
    const int bits = digit_bits(items);
    const auto shift = std::bit_width((most - least) >> (2 * bits));
    by_code(items, bits, [=, low = least](Key key) {
      return static_cast<Index>((ordered_bits(key) - low) >> shift);
    });
  }

 private:
  static constexpr int kMostBits = 11;
  static constexpr Size kPollEvery = Size{1} << 16;

  struct Coded {
    Key key;
    Index index;
    Index high_digit;
  };

  // Codes far outnumber the items, so that few share one even where the keys crowd.
  static int digit_bits(Items items) {
    return std::min(static_cast<int>(std::bit_width(items.size())) / 2 + 3, kMostBits);
  }

  // From both ends, so that two chains of comparisons overlap. Inlined, they would go through
  // memory.
  template <class Measure>
  [[gnu::noinline]] static auto range_of(Items items, Measure measure) {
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

  template <class CodeOf>
  void by_code(Items items, int bits, CodeOf code_of) {
    deal(items, bits, code_of);
    // A long run holds two items that lie a stride apart.
    constexpr Size kStride = kShortRun / 2;
    const Size size = std::ssize(items);
    for (Size k = 0; k + kStride < size; k += kStride) {
      const Index code = code_of(items[k].key);
      if (code != code_of(items[k + kStride].key)) continue;
      Size first = k;
      while (first > 0 && code_of(items[first - 1].key) == code) --first;
      Size last = k + kStride + 1;
      while (last < size && code_of(items[last].key) == code) ++last;
      if (last - first > kShortRun) by_bits(items.subspan(first, last - first));
      k = last - kStride;
    }
    insertion_sort(items);
  }

  template <class CodeOf>
  void deal(Items items, int bits, CodeOf code_of) {
    const Index digits = 1 << bits;
    places_.assign(2 * digits, 0);
    Index* const low = places_.data();
    Index* const high = low + digits;
    for (const auto& item : items) {
      const Index code = code_of(item.key);
      ++low[code & (digits - 1)];
      ++high[code >> bits];
    }
    std::exclusive_scan(low, low + digits, low, 0);
    std::exclusive_scan(high, high + digits, high, 0);

    Coded* const spare = spare_.get();
    for_each(items, [&](const Keyed<Key>& item) {
      const Index code = code_of(item.key);
      spare[low[code & (digits - 1)]++] = {item.key, item.index, code >> bits};
    });
    for_each(std::span(spare, items.size()),
             [&](const Coded& item) { items[high[item.high_digit]++] = {item.key, item.index}; });
  }

  template <class Item, class Body>
  void for_each(std::span<Item> items, Body body) {
    while (!items.empty()) {
      const Size count = std::min(std::ssize(items), until_poll_);
      for (const Item item : items.first(count)) body(item);
      items = items.subspan(count);
      until_poll_ -= count;
      if (until_poll_ > 0) return;
      watch_.poll();
      until_poll_ = kPollEvery;
    }
  }

  Buffer<Coded> spare_;
  std::vector<Index> places_;
  Watch& watch_;
  Size until_poll_ = kPollEvery;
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
    detail::RadixSort<Key>(std::ssize(items), watch).by_value(items);
  } else {
    detail::RadixSort<Key>(std::ssize(items), watch).by_bits(items);
  }
}

}  // namespace kantor
