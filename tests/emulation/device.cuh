// Stands in for cuda/runtime/device.cuh, so that the kernels run unchanged on the host.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "fibers.hpp"
#include "launch.hpp"

#define KANTOR_DEVICE inline
#define KANTOR_KERNEL
#define KANTOR_UNROLL
#define KANTOR_NO_UNROLL

namespace kantor::cuda {

inline constexpr int kMostThreads = 256;

using emulation::block_count;
using emulation::block_index;
using emulation::block_size;
using emulation::shared_memory;
using emulation::sync_block;
using emulation::sync_grid;
using emulation::thread_index;

template <class T>
T shuffle_xor(T value, int mask) {
  const double mine = value;
  double others[32];
  emulation::exchange(&mine, 1, others);
  return static_cast<T>(others[(thread_index() % 32) ^ mask]);
}

inline std::int64_t peek(const std::int64_t* word) {
  return __atomic_load_n(word, __ATOMIC_RELAXED);
}

inline void add_atomically(std::int64_t* word, std::int64_t amount) {
  __atomic_fetch_add(word, amount, __ATOMIC_RELAXED);
}

template <class T>
T read_only(const T* address) {
  return *address;
}

inline void read_only_four(const float* address, float (&values)[4]) {
  if (reinterpret_cast<std::uintptr_t>(address) % 16 != 0)
    emulation::fail("a misaligned vector load");
  std::memcpy(values, address, sizeof values);
}

// The approximate instructions are given about the error that they have on a GPU.
inline float blurred(float value) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & ~1U);
}

inline float fast_exp2(float power) { return power < -126 ? 0 : blurred(std::exp2(power)); }
inline float fast_log2(float value) { return blurred(std::log2(value)); }
inline float fast_sqrt(float value) { return blurred(std::sqrt(value)); }

inline float truncate_to_tf32(float value) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & 0xffffe000U);
}

inline float round_to_tf32(float value) {
  return truncate_to_tf32(std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) + 0x1000U));
}

// Like a tensor core, this ignores the low bits of its operands and truncates its sum.
inline void multiply_tf32(const float (&a)[4], const float (&b)[2], float (&sums)[4]) {
  double mine[6];
  for (int k = 0; k < 6; ++k) mine[k] = truncate_to_tf32(k < 4 ? a[k] : b[k - 4]);
  double lanes[32][6];
  emulation::exchange(mine, 6, &lanes[0][0]);
  const int lane = thread_index() % 32;
  for (int entry = 0; entry < 4; ++entry) {
    const int row = lane / 4 + 8 * (entry / 2);
    const int col = lane % 4 * 2 + entry % 2;
    double sum = sums[entry];
    for (int k = 0; k < 8; ++k)
      sum += lanes[row % 8 * 4 + k % 4][row / 8 + 2 * (k / 4)] * lanes[col * 4 + k % 4][4 + k / 4];
    sums[entry] = static_cast<float>(sum);
    if (std::abs(sums[entry]) > std::abs(sum)) sums[entry] = std::nextafter(sums[entry], 0.0F);
  }
}

inline int count_devices() { return 1; }
inline std::vector<int> compiled_architectures() { return {}; }

// A launch runs a little at a time, whenever the host asks whether it has finished.
class Queue {
 public:
  explicit Queue(const Place& /*place*/) {}
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue() noexcept(false) { wait(); }

  static int most_threads() { return emulation::setting("KANTOR_EMULATED_THREADS", 64); }

  template <class Job>
  int resident_blocks(void (* /*kernel*/)(Job), int /*threads*/, int /*shared_bytes*/) const {
    return emulation::setting("KANTOR_EMULATED_BLOCKS", 3);
  }

  template <class Job>
  void launch(void (*kernel)(Job), Job job, int blocks, int threads, int shared_bytes,
              bool is_cooperative) const {
    if (blocks < 1 || (is_cooperative && blocks > resident_blocks(kernel, threads, shared_bytes)))
      emulation::fail("a grid that cannot run");
    if (threads < 32 || threads % 32 != 0 || threads > kMostThreads)
      emulation::fail("a bad block size");
    if (shared_bytes > 48 * 1024) emulation::fail("more shared memory than needs no opt-in");
    emulation::start([kernel, job] { kernel(job); }, blocks, threads, shared_bytes, is_cooperative);
  }

  static bool is_idle() { return emulation::advance(); }

  static void wait() {
    while (!emulation::advance()) {
    }
  }

  static void copy_meanwhile(void* to, const void* from, std::size_t bytes) {
    emulation::copy_unchecked(to, from, bytes);
  }
};

}  // namespace kantor::cuda
