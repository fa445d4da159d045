// The moments and the affine images of points with few coordinates. Part of kernels.cpp.
#pragma once

#include "simd/level/matrices.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

// Calls `use(block, start)` on the points less a centre, a few at a time. The padding of a row
// holds the start of the next, and reaches only the padding of a product.
template <class Use>
void for_each_centred(const double* points, Index count, Index dims, const double* centre,
                      Use use) {
  constexpr Index kRows = kMostMomentDims;
  alignas(64) double memory[kRows * padded_stride(kMostMomentDims)];
  for (Size k = 0; k < kRows * padded_stride(dims); ++k) memory[k] = 0;
  for (Index start = 0; start < count; start += kRows) {
    const Padded block{memory, count - start < kRows ? count - start : kRows, dims};
    for (Index col = 0; col < dims; col += kWidth) {
      const Doubles shift = load(centre + col, dims - col);
      Size place = Size{start} * dims + col;
      for (Index row = 0; row < block.rows; ++row, place += dims)
        block.set(row, col, load(points + place, Size{count} * dims - place) - shift);
    }
    use(block, start);
  }
}

void add_offsets(const double* points, Index count, Index dims, const double* centre,
                 double* sums) {
  for (Index col = 0; col < dims; col += kWidth) {
    const Doubles shift = load(centre + col, dims - col);
    Doubles sum = 0.0;
    const Size size = Size{count} * dims;
    for (Size place = col; place < size; place += dims)
      sum += load(points + place, size - place) - shift;
    store(load(sums + col, dims - col) + sum, sums + col, dims - col);
  }
}

void add_scatter(const double* points, Index count, Index dims, const double* centre,
                 double* sums) {
  alignas(64) double memory[padded_size(kMostMomentDims)];
  for (Size k = 0; k < padded_size(dims); ++k) memory[k] = 0;
  const Padded scatter{memory, dims, dims};
  scatter.read(sums, 1);
  for_each_centred(points, count, dims, centre, [&](const Padded& block, Index) {
    block.left_multiply(block.transposed(), [=](Index row, Index col, Doubles sum) {
      scatter.set(row, col, scatter.get(row, col) + sum);
    });
  });
  scatter.write(sums);
}

bool move_points(const double* points, Index count, Index dims, const double* start,
                 const double* matrix, const double* end, double* out) {
  alignas(64) double memory[2][padded_size(kMostMomentDims)];
  alignas(64) double shift[padded_stride(kMostMomentDims)] = {};
  for (Size k = 0; k < padded_size(dims); ++k) memory[0][k] = 0;
  const Padded map{memory[0], dims, dims};
  map.read(matrix, 1);
  Padded{shift, 1, dims}.read(end, 1);
  Doubles::batch_bool_type is_finite(true);
  for_each_centred(points, count, dims, start, [&](const Padded& block, Index first) {
    const Padded images{memory[1], block.rows, dims};
    map.left_multiply(block.view(), [&, images](Index row, Index col, Doubles sum) {
      images.set(row, col, sum + Doubles::load_aligned(shift + col));
    });
    double* const to = out + Size{first} * dims;
    images.write(to);
    const Size size = Size{block.rows} * dims;
    for (Size k = 0; k < size; k += kWidth)
      is_finite = is_finite && xsimd::abs(load(to + k, size - k)) < kInfinity;
  });
  return xsimd::all(is_finite);
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
