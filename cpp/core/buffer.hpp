// Large allocations. They ask for huge pages: faulting small ones in takes longer than filling
// them.
#pragma once

#include <cstddef>
#include <memory>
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

// Uninitialised storage.
template <class T>
using Buffer = std::unique_ptr<T[]>;

template <class T>
Buffer<T> make_buffer(Size count) {
  Buffer<T> buffer(new T[count]);
  advise_huge_pages(buffer.get(), count * sizeof(T));
  return buffer;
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
  items.resize(count, value);
  return items;
}

}  // namespace kantor
