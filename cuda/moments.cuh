// The fused log-sum-exp over the rows of a cost, which is all that the iteration needs of it.
#pragma once

#include <limits>

#include "tiles.cuh"

namespace kantor::cuda {

inline constexpr double kLog2e = 1.4426950408889634;

// The columns are split until every warp has a few tasks, so that none waits long for the last.
constexpr Index splits_to_fill(Size strips, Index cols, Size warps) {
  const Size wanted = (4 * warps + strips - 1) / strips;
  return static_cast<Index>(wanted < tiles_in(cols) ? wanted : tiles_in(cols));
}

// The first column of a split; split `splits` begins at the padded end.
KANTOR_DEVICE Index split_begin(Size split, Index splits, Index cols) {
  return kTile * static_cast<Index>(split * tiles_in(cols) / splits);
}

// Three numbers per row and split: the greatest exponent, and the sums of `p` and of `p * value`,
// where `p = 2 ^ (exponent - greatest)`.
constexpr Size partial_doubles(Index longer_side, Size warps) {
  return 3 * kTile * (4 * warps + tiles_in(longer_side));
}

struct MomentPass {
  // Per column, in the precision of the work and padded to whole tiles.
  const void* exponents;
  const void* offsets;

  // exponent[i, j] = exponents[j] - decay * cost, and value[i, j] = slope * cost - offsets[j].
  double decay;
  double slope;

  Index splits;
  double* partials;
};

// A running sum of powers of two, scaled by the greatest so far.
template <class Real>
struct RunningSum {
  Real top = std::numeric_limits<Real>::lowest();
  Real sum = 0;
  Real weighted = 0;

  KANTOR_DEVICE void raise_to(Real candidate) {
    const Real greatest = std::fmax(top, candidate);
    const Real factor = exp2_of(top - greatest);
    top = greatest;
    sum *= factor;
    weighted *= factor;
  }

  KANTOR_DEVICE void merge_quad() {
    Real greatest = top;
    for (int mask = 1; mask < 4; mask *= 2)
      greatest = std::fmax(greatest, shuffle_xor(greatest, mask));
    raise_to(greatest);
    for (int mask = 1; mask < 4; mask *= 2) {
      sum += shuffle_xor(sum, mask);
      weighted += shuffle_xor(weighted, mask);
    }
  }
};

template <class Tiles, bool IsWeighted>
KANTOR_OUTLINED void write_partial_moments(const Group& group, const Cost& cost,
                                           const MomentPass& pass) {
  using Real = typename Tiles::Real;
  const auto* const exponents = static_cast<const Real*>(pass.exponents) + col_in_tile(0);
  const auto* const offsets = static_cast<const Real*>(pass.offsets) + col_in_tile(0);
  const auto decay = static_cast<Real>(pass.decay);
  const auto slope = static_cast<Real>(pass.slope);
  const Index strips = tiles_in(cost.rows);

  // Neighbouring warps take the same columns, and share them through the cache.
  for (Index task = group.rank() / kWarp; task < strips * pass.splits;
       task += group.size() / kWarp) {
    const Index first_row = task % strips * kTile;
    const Index split = task / strips;
    const Index end = split_begin(split + 1, pass.splits, cost.cols);
    const Tiles tiles(cost, first_row);
    RunningSum<Real> running[kRows];
    KANTOR_NO_UNROLL
    for (Index first = split_begin(split, pass.splits, cost.cols); first < end; first += kTile) {
      Tile<Real> tile;
      tiles.fill(first, tile);
      KANTOR_UNROLL
      for (int r = 0; r < kRows; ++r) {
        Real powers[kCols];
        Real greatest = running[r].top;
        KANTOR_UNROLL
        for (int c = 0; c < kCols; ++c) {
          powers[c] = std::fma(-decay, tile[r][c], (exponents + first)[col_offset(c)]);
          greatest = std::fmax(greatest, powers[c]);
        }
        running[r].raise_to(greatest);

        // Summing the tile first keeps the rounding of the long sum small.
        Real sum = 0;
        Real weighted = 0;
        KANTOR_UNROLL
        for (int c = 0; c < kCols; ++c) {
          const Real mass = exp2_of(powers[c] - greatest);
          sum = c == 0 ? mass : sum + mass;
          if constexpr (IsWeighted) {
            const Real value = std::fma(slope, tile[r][c], -(offsets + first)[col_offset(c)]);
            weighted = mass > 0 ? std::fma(mass, value, weighted) : weighted;
          }
        }
        running[r].sum += sum;
        if constexpr (IsWeighted) running[r].weighted += weighted;
      }
    }

    KANTOR_UNROLL
    for (int r = 0; r < kRows; ++r) {
      running[r].merge_quad();
      if (lane() % 4 != 0) continue;
      double* const out =
          pass.partials + 3 * (Size{split} * strips * kTile + first_row + row_in_tile(r));
      out[0] = running[r].top;
      out[1] = running[r].sum;
      out[2] = running[r].weighted;
    }
  }
}

}  // namespace kantor::cuda
