// Matrix products, a tile at a time. Part of kernels.cpp.
#pragma once

#include "simd/level/gibbs.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

// Multiplies `kTile` rows by a tile of `kGramBytes` across, and calls `finish(row, col, sums)` on
// each register of the product.
template <class Real, class Finish>
[[gnu::always_inline]] inline void multiply_tile(const Real* const* x, const Real* y, Size depth,
                                                 Finish finish) {
  using Batch = xsimd::batch<Real>;
  constexpr int kAcross = kGramBytes / sizeof(Real);
  constexpr int kRows = kRegisters == 32 ? 8 : 4;
  constexpr int kParts = 3;
  // Equal terms, as in flat images, round the same way, so the error of one long sum would grow
  // with its length. Runs of this many are summed apart.
  constexpr Size kRun = 128;
  for (int top = 0; top < kTile; top += kRows) {
    for (int left = 0; left < kAcross; left += kParts * Batch::size) {
      Batch sums[kRows][kParts];
      Batch earlier[kRows][kParts];
      for (Size first = 0;; first += kRun) {
        for (auto& row : sums) {
          for (Batch& sum : row) sum = Batch(0);
        }
        const Size last = first + kRun < depth ? first + kRun : depth;
        for (Size step = first; step < last; ++step) {
          Batch parts[kParts];
          for (int k = 0; k < kParts; ++k)
            parts[k] = Batch::load_unaligned(y + step * kAcross + left + k * Batch::size);
          for (int r = 0; r < kRows; ++r) {
            const Batch factor(x[top + r][step]);
            for (int k = 0; k < kParts; ++k) sums[r][k] = xsimd::fma(factor, parts[k], sums[r][k]);
          }
        }
        if (first > 0) {
#pragma GCC unroll 24
          for (int k = 0; k < kRows * kParts; ++k)
            sums[k / kParts][k % kParts] += earlier[k / kParts][k % kParts];
        }
        if (last == depth) break;
#pragma GCC unroll 24
        for (int k = 0; k < kRows * kParts; ++k)
          earlier[k / kParts][k % kParts] = sums[k / kParts][k % kParts];
      }
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 3
        for (int k = 0; k < kParts; ++k) finish(top + r, left + k * Size{Batch::size}, sums[r][k]);
      }
    }
  }
}

template <class Real, class Out>
void gram_tile(const GramPoints<Real>& x, const Real* y, const Real* y_norms, Out* out,
               Size pitch) {
  using Batch = xsimd::batch<Real>;
  const bool takes_root = x.takes_root;
  multiply_tile(x.points, y, x.dims, [&](int row, Size col, Batch product) {
    const Batch norms = Batch::load_unaligned(y_norms + col) + x.norms[row];
    const Batch square = xsimd::max(xsimd::fnma(Batch(2), product, norms), Batch(0));
    const Batch cost = takes_root ? xsimd::sqrt(square) : square;
    if constexpr (sizeof(Out) == sizeof(Real)) {
      cost.store_unaligned(out + row * pitch + col);
    } else {
      const auto [low, high] = xsimd::widen(cost);
      low.store_unaligned(out + row * pitch + col);
      high.store_unaligned(out + row * pitch + col + kWidth);
    }
  });
}

template <class Real>
void add_product(const Real* const* x, const Real* y, Size depth, double* sums, Size pitch) {
  multiply_tile(x, y, depth, [=](int row, Size col, xsimd::batch<Real> product) {
    add_to(sums + row * pitch + col, product);
  });
}

template <Contraction Kind, int Rows, int Dims>
void contract_block(const double* panel, Size pitch, const double* x, const double* columns,
                    Size dims, double* out) {
  Doubles sums[Rows][Dims];
  for (auto& row : sums) {
    for (Doubles& sum : row) sum = Doubles(0);
  }
  for (Size j = 0; j < pitch; j += kWidth) {
    for (int r = 0; r < Rows; ++r) {
      const Doubles weight = Doubles::load_unaligned(panel + r * pitch + j);
      for (int dim = 0; dim < Dims; ++dim) {
        Doubles term = Doubles::load_unaligned(columns + dim * pitch + j);
        if constexpr (Kind != Contraction::product) term = x[r * dims + dim] - term;
        if constexpr (Kind == Contraction::signs) term = xsimd::sign(term);
        sums[r][dim] = xsimd::fma(weight, term, sums[r][dim]);
      }
    }
  }
  for (int r = 0; r < Rows; ++r) {
    for (int dim = 0; dim < Dims; ++dim) out[r * dims + dim] = xsimd::reduce_add(sums[r][dim]);
  }
}

template <Contraction Kind>
void contract_as(const double* panel, Index rows, Size pitch, const double* x,
                 const double* columns, Size dims, double* out) {
  constexpr int kRows = 4;
  constexpr int kDims = kRegisters == 32 ? 3 : 2;
  for (Size dim = 0; dim < dims;) {
    const bool is_deep = dim + kDims <= dims;
    for (Size r = 0; r < rows;) {
      const bool is_tall = r + kRows <= rows;
      const auto block =
          is_tall ? (is_deep ? contract_block<Kind, kRows, kDims> : contract_block<Kind, kRows, 1>)
                  : (is_deep ? contract_block<Kind, 1, kDims> : contract_block<Kind, 1, 1>);
      const Size offset = r * dims + dim;
      block(panel + r * pitch, pitch, x != nullptr ? x + offset : x, columns + dim * pitch, dims,
            out + offset);
      r += is_tall ? kRows : 1;
    }
    dim += is_deep ? kDims : 1;
  }
}

void contract(Contraction kind, const double* panel, Index rows, Size pitch, const double* x,
              const double* columns, Size dims, double* out) {
  const auto function = kind == Contraction::product       ? contract_as<Contraction::product>
                        : kind == Contraction::differences ? contract_as<Contraction::differences>
                                                           : contract_as<Contraction::signs>;
  function(panel, rows, pitch, x, columns, dims, out);
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
