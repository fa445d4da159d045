// Large allocations. They ask for huge pages: faulting small ones in takes longer than filling
// them.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <vector>

#include "core/types.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace kantor {

inline void advise_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t bytes) {
#ifdef __linux__
  constexpr std::size_t kHugePage = std::size_t{1} << 21U;
  if (std::align(kHugePage, kHugePage, start, bytes) != nullptr)
    madvise(start, bytes, MADV_HUGEPAGE);
#endif
}

// A vector load that straddles two cache lines costs as much as two.
inline constexpr std::align_val_t kCacheLine{64};

template <class T>
struct AlignedAllocator {
  using value_type = T;

  AlignedAllocator() = default;
  template <class Other>
  explicit AlignedAllocator(const AlignedAllocator<Other>& /*other*/) {}

  static T* allocate(std::size_t count) {
    void* start = ::operator new(count * sizeof(T), kCacheLine);
    advise_huge_pages(start, count * sizeof(T));
    return static_cast<T*>(start);
  }
  static void deallocate(T* start, std::size_t /*count*/) { ::operator delete(start, kCacheLine); }

  // As a deleter.
  void operator()(T* start) const { deallocate(start, 0); }
  bool operator==(const AlignedAllocator&) const = default;
};

template <class T>
using Aligned = std::vector<T, AlignedAllocator<T>>;

// Uninitialised storage for numbers.
template <class T>
using Buffer = std::unique_ptr<T[], AlignedAllocator<T>>;

template <class T>
Buffer<T> make_buffer(Size count) {
  return Buffer<T>(AlignedAllocator<T>::allocate(count));
}

// An empty vector with room for `count` elements.
template <class T>
std::vector<T> reserved(std::size_t count) {
  std::vector<T> items;
  items.reserve(count);
  advise_huge_pages(items.data(), count * sizeof(T));
  return items;
}

template <class T>
std::vector<T> filled(std::size_t count, const T& value = {}) {
  std::vector<T> items = reserved<T>(count);
  items.assign(count, value);  // GCC 12's `resize` stalls on each element of a struct
  return items;
}

}  // namespace kantor
