// Stable sorting by a floating-point key in linear time.
#pragma once

#include <algorithm>
#include <array>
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
    const Keyed<Key> item = items[k];
    Size place = k;
    for (; place > 0 && item.key < items[place - 1].key; --place) items[place] = items[place - 1];
    items[place] = item;
  }
}

template <class Key>
void sort_run(std::span<Keyed<Key>> items, Keyed<Key>* spare, Watch& watch);

// Sorts by the three leading digits in which the keys differ, then each run that those leave tied.
template <int DigitBits, class Key>
void radix_sort(std::span<Keyed<Key>> items, Keyed<Key>* spare, Watch& watch) {
  constexpr int kDigits = 3;
  constexpr Size kPollEvery = Size{1} << 22;
  std::uint64_t least = ~std::uint64_t{0};
  std::uint64_t most = 0;
  for (const auto& item : items) {
    least = std::min(least, ordered_bits(item.key));
    most = std::max(most, ordered_bits(item.key));
  }
  if (least == most) return;
  const int shift =
      std::max(static_cast<int>(std::bit_width(most - least)) - kDigits * DigitBits, 0);
  const auto prefix = [=](const Keyed<Key>& item) {
    return (ordered_bits(item.key) - least) >> shift;
  };
  const auto digit = [=](const Keyed<Key>& item, int place) {
    return (prefix(item) >> (place * DigitBits)) & ((1U << DigitBits) - 1);
  };

  std::array<std::array<Index, 1U << DigitBits>, kDigits> counts{};
  for (const auto& item : items) {
    for (int place = 0; place < kDigits; ++place) ++counts[place][digit(item, place)];
  }
  const Size size = std::ssize(items);
  Keyed<Key>* from = items.data();
  Keyed<Key>* to = spare;
  for (int place = 0; place < kDigits; ++place) {
    Index start = 0;
    for (Index& slot : counts[place]) start += std::exchange(slot, start);
    for (Size k = 0; k < size; ++k) {
      if (k % kPollEvery == kPollEvery - 1) watch.poll();
      to[counts[place][digit(from[k], place)]++] = from[k];
    }
    std::swap(from, to);
  }
  std::copy_n(from, size, items.data());

  for (Size first = 0, last = 1; shift > 0 && first < size; first = last++) {
    while (last < size && prefix(items[last]) == prefix(items[first])) ++last;
    if (last - first > 1) sort_run(items.subspan(first, last - first), spare, watch);
  }
}

template <class Key>
void sort_run(std::span<Keyed<Key>> items, Keyed<Key>* spare, Watch& watch) {
  if (std::ssize(items) <= kShortRun) {
    insertion_sort(items);
  } else if (items.size() <= 1024) {
    radix_sort<7>(items, spare, watch);
  } else {
    radix_sort<11>(items, spare, watch);
  }
}

}  // namespace detail

// Equal keys keep their order.
template <class Key>
void sort_by_key(std::vector<Keyed<Key>>& items, Watch& watch) {
  const Size size = std::ssize(items);
  const auto spare = size > detail::kShortRun ? make_buffer<Keyed<Key>>(size) : nullptr;
  detail::sort_run(std::span(items), spare.get(), watch);
}

}  // namespace kantor
