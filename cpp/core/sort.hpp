// Stable sorting by a floating-point key in linear time.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/types.hpp"
#include "core/watch.hpp"

namespace kantor {

template <class Key>
struct Keyed {
  Key key;
  Index index;
};

namespace detail {

// An unsigned integer that sorts as `key` does, with -0 equal to 0.
template <class Key>
auto ordered_bits(Key key) {
  using Bits = std::conditional_t<sizeof(Key) == 8, std::uint64_t, std::uint32_t>;
  constexpr int kSignShift = 8 * sizeof(Bits) - 1;
  const auto bits = std::bit_cast<Bits>(key + Key{0});
  return bits ^ (static_cast<Bits>(0 - (bits >> kSignShift)) | (Bits{1} << kSignShift));
}

template <int DigitBits, class Key>
void radix_sort(std::vector<Keyed<Key>>& items, Watch& watch) {
  constexpr int kDigits = (8 * sizeof(Key) + DigitBits - 1) / DigitBits;
  constexpr Size kPollEvery = Size{1} << 22;
  const auto digit = [](const Keyed<Key>& item, int place) {
    return (ordered_bits(item.key) >> (place * DigitBits)) & ((1U << DigitBits) - 1);
  };

  std::array<std::array<Index, 1U << DigitBits>, kDigits> counts{};
  for (const auto& item : items) {
    for (int place = 0; place < kDigits; ++place) ++counts[place][digit(item, place)];
  }
  std::vector<Keyed<Key>> sorted(items.size());
  for (int place = 0; place < kDigits; ++place) {
    auto& next = counts[place];
    if (next[digit(items[0], place)] == std::ssize(items)) continue;
    Index start = 0;
    for (Index& slot : next) start += std::exchange(slot, start);
    for (Size k = 0; k < std::ssize(items); ++k) {
      if (k % kPollEvery == kPollEvery - 1) watch.poll();
      sorted[next[digit(items[k], place)]++] = items[k];
    }
    items.swap(sorted);
  }
}

}  // namespace detail

// Sorts by key. The items arrive in order of index, and equal keys keep that order.
template <class Key>
void sort_by_key(std::vector<Keyed<Key>>& items, Watch& watch) {
  if (items.size() > 4096) {
    detail::radix_sort<11>(items, watch);
  } else if (items.size() > 12 * sizeof(Key)) {
    detail::radix_sort<8>(items, watch);
  } else {
    std::ranges::sort(items, [](const Keyed<Key>& left, const Keyed<Key>& right) {
      return left.key != right.key ? left.key < right.key : left.index < right.index;
    });
  }
}

}  // namespace kantor
