// Everything that the kernels ask of the GPU and of the CUDA runtime.
//
// The tests put a host emulation in place of this header, so no other file may use a built-in
// variable, an intrinsic or a runtime call.
#pragma once

#include <cooperative_groups.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <new>
#include <stdexcept>
#include <string>
#include <vector>

#include "launch.hpp"

#define KANTOR_DEVICE __device__ __forceinline__
#define KANTOR_KERNEL __global__ __launch_bounds__(kantor::cuda::kMostThreads, 1)
#define KANTOR_UNROLL _Pragma("unroll")
#define KANTOR_NO_UNROLL _Pragma("unroll 1")

namespace kantor::cuda {

inline constexpr int kMostThreads = 256;

KANTOR_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
KANTOR_DEVICE int block_size() { return static_cast<int>(blockDim.x); }
KANTOR_DEVICE int block_index() { return static_cast<int>(blockIdx.x); }
KANTOR_DEVICE int block_count() { return static_cast<int>(gridDim.x); }

KANTOR_DEVICE void sync_block() { __syncthreads(); }
KANTOR_DEVICE void sync_grid() { cooperative_groups::this_grid().sync(); }

KANTOR_DEVICE double* shared_memory() {
  extern __shared__ double memory[];
  return memory;
}

// The value held by the lane whose number differs from this one's by the bits of `mask`.
template <class T>
KANTOR_DEVICE T shuffle_xor(T value, int mask) {
  return __shfl_xor_sync(0xffffffffU, value, mask);
}

// Reads the present value of a word that the host may write.
KANTOR_DEVICE std::int64_t peek(const std::int64_t* word) {
  return *static_cast<const volatile std::int64_t*>(word);
}

KANTOR_DEVICE void add_atomically(std::int64_t* word, std::int64_t amount) {
  atomicAdd(reinterpret_cast<unsigned long long*>(word), static_cast<unsigned long long>(amount));
}

// Reads global memory that nothing writes while the kernel runs.
template <class T>
KANTOR_DEVICE T read_only(const T* address) {
  return __ldg(address);
}

// Four floats from a multiple of 16 bytes, likewise.
KANTOR_DEVICE void read_only_four(const float* address, float (&values)[4]) {
  const float4 loaded = __ldg(reinterpret_cast<const float4*>(address));
  values[0] = loaded.x;
  values[1] = loaded.y;
  values[2] = loaded.z;
  values[3] = loaded.w;
}

// One instruction, good to about two units in the last place.
KANTOR_DEVICE float fast_exp2(float power) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(power));
  return result;
}

// Likewise, and its error is absolute for arguments near 1.
KANTOR_DEVICE float fast_log2(float value) {
  float result;
  asm("lg2.approx.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

KANTOR_DEVICE float fast_sqrt(float value) {
  float result;
  asm("sqrt.approx.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

// Rounds to the 11 bits that a tensor core reads.
KANTOR_DEVICE float round_to_tf32(float value) {
  return __uint_as_float((__float_as_uint(value) + 0x1000U) & 0xffffe000U);
}

// `sums += a b` for a 16 x 8 matrix and an 8 x 8 one, spread over a warp. With g = lane / 4 and
// t = lane % 4, a lane holds a[g][t], a[g + 8][t], a[g][t + 4], a[g + 8][t + 4]; b[t][g],
// b[t + 4][g]; and sums[g][2t], sums[g][2t + 1], sums[g + 8][2t], sums[g + 8][2t + 1].
KANTOR_DEVICE void multiply_tf32(const float (&a)[4], const float (&b)[2], float (&sums)[4]) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])), "r"(__float_as_uint(a[2])),
        "r"(__float_as_uint(a[3])), "r"(__float_as_uint(b[0])), "r"(__float_as_uint(b[1])));
}

inline void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  // An error that leaves the device usable must not be seen again by the next call.
  static_cast<void>(cudaGetLastError());
  if (error == cudaErrorMemoryAllocation) throw std::bad_alloc();
  throw std::runtime_error(std::string("CUDA failed: ") + cudaGetErrorString(error));
}

inline int count_devices() {
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess) return count;
  static_cast<void>(cudaGetLastError());
  return 0;
}

inline std::vector<int> compiled_architectures() {
  std::vector<int> numbers = {__CUDA_ARCH_LIST__};
  for (int& number : numbers) number /= 10;
  return numbers;
}

// The caller's device and stream, current for as long as this lives.
class Queue {
 public:
  explicit Queue(const Place& place)
      : device_(place.device), stream_(reinterpret_cast<cudaStream_t>(place.stream)) {
    check(cudaGetDevice(&previous_));
    if (previous_ != device_) check(cudaSetDevice(device_));
  }
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  // A destructor cannot report a failure; one that matters will show in the caller's next call.
  ~Queue() {
    if (side_stream_ != nullptr) static_cast<void>(cudaStreamDestroy(side_stream_));
    if (previous_ != device_) static_cast<void>(cudaSetDevice(previous_));
  }

  static int most_threads() { return kMostThreads; }

  // How many blocks of a kernel can run at once.
  template <class Job>
  int resident_blocks(void (*kernel)(Job), int threads, int shared_bytes) const {
    int processors = 0;
    int each = 0;
    check(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device_));
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, threads, shared_bytes));
    return processors * each;
  }

  template <class Job>
  void launch(void (*kernel)(Job), Job job, int blocks, int threads, int shared_bytes,
              bool is_cooperative) const {
    void* arguments[] = {&job};
    const auto* function = reinterpret_cast<const void*>(kernel);
    check(is_cooperative
              ? cudaLaunchCooperativeKernel(function, blocks, threads, arguments, shared_bytes,
                                            stream_)
              : cudaLaunchKernel(function, blocks, threads, arguments, shared_bytes, stream_));
  }

  bool is_idle() const {
    const cudaError_t state = cudaStreamQuery(stream_);
    if (state != cudaErrorNotReady) check(state);
    return state == cudaSuccess;
  }

  void wait() const { check(cudaStreamSynchronize(stream_)); }

  // Copies between host and device while the kernel runs.
  void copy_meanwhile(void* to, const void* from, std::size_t bytes) {
    if (side_stream_ == nullptr)
      check(cudaStreamCreateWithFlags(&side_stream_, cudaStreamNonBlocking));
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, side_stream_));
    check(cudaStreamSynchronize(side_stream_));
  }

 private:
  int device_;
  int previous_ = 0;
  cudaStream_t stream_;
  cudaStream_t side_stream_ = nullptr;
};

}  // namespace kantor::cuda
