// Subnormal numbers take a slow path on many x86 processors.
#pragma once

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace kantor {

// Treats subnormal numbers as zero on this thread, for as long as it lives.
class FlushSubnormals {
 public:
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

#ifdef __SSE2__
  FlushSubnormals() { _mm_setcsr(saved_ | kFlushInputsAndResults); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kFlushInputsAndResults = 0x8040;

  unsigned saved_ = _mm_getcsr();
#else
  FlushSubnormals() {}  // NOLINT(modernize-use-equals-default): or its uses would count as unused
#endif
};

}  // namespace kantor
