// Choices that look random but depend on their arguments alone.
#pragma once

#include <cstdint>

#include "core/types.hpp"

namespace kantor {

// A number from 0 to `count - 1`, through the mixing function of SplitMix64.
constexpr Index pick(Index stream, Index draw, Index count) {
  std::uint64_t bits =
      (static_cast<std::uint64_t>(stream) << 32U) + static_cast<std::uint64_t>(draw);
  bits += 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return static_cast<Index>(((bits >> 32U) * static_cast<std::uint64_t>(count)) >> 32U);
}

}  // namespace kantor
