// Uninitialised storage for matrices.
#pragma once

#include <cstdint>
#include <memory>

#include "core/types.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace kantor {

template <class T>
using Buffer = std::unique_ptr<T[]>;

// Asks for huge pages: faulting small ones in takes longer than filling them.
template <class T>
Buffer<T> make_buffer(Size count) {
  Buffer<T> buffer(new T[count]);
#ifdef __linux__
  constexpr std::size_t kHugePage = std::size_t{1} << 21U;
  void* start = buffer.get();
  std::size_t bytes = count * sizeof(T);
  if (std::align(kHugePage, kHugePage, start, bytes) != nullptr)
    madvise(start, bytes, MADV_HUGEPAGE);
#endif
  return buffer;
}

}  // namespace kantor
