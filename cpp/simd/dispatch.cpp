// Chooses the kernel table at run time.
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>
#include <xsimd/xsimd.hpp>

#include "simd/kernels.hpp"

namespace kantor::simd {

#ifdef KANTOR_X86
namespace sse2 {
extern const Kernels table;
}
namespace avx2 {
extern const Kernels table;
}
namespace avx512 {
extern const Kernels table;
}
#else
namespace neon {
extern const Kernels table;
}
#endif

namespace {

// From the plainest to the best.
std::vector<const Kernels*> supported_tables() {
#ifdef KANTOR_X86
  const auto cpu = xsimd::available_architectures();
  std::vector<const Kernels*> tables = {&sse2::table};
  if (cpu.has(xsimd::fma3<xsimd::avx2>{})) tables.push_back(&avx2::table);
  // Every processor with AVX-512 BW also has CD, DQ and VL.
  if (cpu.has(xsimd::avx512bw{})) tables.push_back(&avx512::table);
  return tables;
#else
  return {&neon::table};
#endif
}

const Kernels& choose() {
  const std::vector<const Kernels*> tables = supported_tables();
  const char* variable = std::getenv("KANTOR_SIMD");
  const std::string wanted = variable != nullptr ? variable : "";
  if (wanted.empty()) return *tables.back();

  std::string names;
  for (const Kernels* table : tables) {
    if (wanted == table->name) return *table;
    names += (names.empty() ? "" : ", ") + std::string(table->name);
  }
  throw std::invalid_argument("KANTOR_SIMD is '" + wanted + "'; this processor runs " + names);
}

}  // namespace

const Kernels& kernels() {
  static const Kernels& chosen = choose();
  return chosen;
}

}  // namespace kantor::simd
