// Costs between points. Part of kernels.cpp.
#pragma once

#include "simd/level/common.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

// Differences are taken before squaring, so near points far from the origin lose nothing.
template <bool Cityblock>
Doubles add_coordinate(Doubles sum, Doubles offset) {
  if constexpr (Cityblock) return sum + xsimd::abs(offset);
  return xsimd::fma(offset, offset, sum);
}

// Calls `use` with the function that turns such a sum into a cost.
template <class Use>
auto with_power(const PointMetric& metric, Use use) {
  const double inverse = 1 / metric.unit;
  const bool is_distance = metric.cityblock || metric.squared;
  if (metric.power == 1) {
    if (is_distance) return use([=](Doubles sum) { return sum * inverse; });
    return use([=](Doubles sum) { return xsimd::sqrt(sum) * inverse; });
  }
  if (metric.power == 2) {
    if (!is_distance && inverse == 1) return use([](Doubles sum) { return sum; });
    if (is_distance) return use([=](Doubles sum) { return (sum * inverse) * (sum * inverse); });
    return use([=](Doubles sum) { return sum * inverse * inverse; });
  }
  return use([=](Doubles sum) {
    const Doubles distance = is_distance ? sum : xsimd::sqrt(sum);
    return xsimd::exp(metric.power * xsimd::log(distance / metric.unit));
  });
}

// `Dims` is the dimension, or zero if that is known only at run time.
template <bool Cityblock, int Dims, class CostOf>
void fill_panel(Size any_dims, const double* const* x, const double* y, Size count,
                double* const* out, CostOf cost_of) {
  const Size dims = Dims > 0 ? Dims : any_dims;
  // Copies, which the stores cannot alias, stay in registers.
  const double* points[kTile];
  double* rows[kTile];
  double few[kTile][Dims + 1];
  for (int k = 0; k < kTile; ++k) {
    points[k] = x[k];
    rows[k] = out[k];
    for (int dim = 0; dim < Dims; ++dim) few[k][dim] = x[k][dim];
  }
  for (Size tile = 0; tile < count; tile += kTile) {
    for (Size lane = 0; lane < kTile; lane += kWidth) {
      Doubles sums[kTile];
      for (Doubles& sum : sums) sum = Doubles(0);
      for (Size dim = 0; dim < dims; ++dim) {
        const Doubles coordinate = Doubles::load_unaligned(y + tile * dims + dim * kTile + lane);
        for (int k = 0; k < kTile; ++k) {
          sums[k] = add_coordinate<Cityblock>(
              sums[k], coordinate - (Dims > 0 ? few[k][dim] : points[k][dim]));
        }
      }
      for (int k = 0; k < kTile; ++k) cost_of(sums[k]).store_unaligned(rows[k] + tile + lane);
    }
  }
}

template <bool Cityblock>
void point_costs_in(const PointMetric& metric, const double* const* x, const double* y, Index tiles,
                    double* const* out) {
  with_power(metric, [&]<class CostOf>(CostOf cost_of) {
    const auto fill = metric.dims == 2   ? fill_panel<Cityblock, 2, CostOf>
                      : metric.dims == 3 ? fill_panel<Cityblock, 3, CostOf>
                                         : fill_panel<Cityblock, 0, CostOf>;
    fill(metric.dims, x, y, Size{tiles} * kTile, out, cost_of);
  });
}

template <bool Cityblock>
double point_cost_in(const PointMetric& metric, const double* x, const double* y) {
  Doubles sum(0);
  for (Size dim = 0; dim < metric.dims; ++dim) {
    sum = add_coordinate<Cityblock>(sum, Doubles(y[dim * kTile] - x[dim]));
  }
  return with_power(metric, [sum](auto cost_of) { return cost_of(sum).get(0); });
}

template <bool Cityblock>
void point_row_in(const PointMetric& metric, const double* x, const double* y, Index tiles,
                  double* out) {
  const Size dims = metric.dims;
  with_power(metric, [&](auto cost_of) {
    for (Size j = 0; j < Size{tiles} * kTile; j += kWidth) {
      const double* const part = y + j / kTile * kTile * dims + j % kTile;
      Doubles sum(0);
      for (Size dim = 0; dim < dims; ++dim)
        sum = add_coordinate<Cityblock>(sum, Doubles::load_unaligned(part + dim * kTile) - x[dim]);
      cost_of(sum).store_unaligned(out + j);
    }
  });
}

void point_row(const PointMetric& metric, const double* x, const double* y, Index tiles,
               double* out) {
  (metric.cityblock ? point_row_in<true> : point_row_in<false>)(metric, x, y, tiles, out);
}

void point_costs(const PointMetric& metric, const double* const* x, const double* y, Index tiles,
                 double* const* out) {
  (metric.cityblock ? point_costs_in<true> : point_costs_in<false>)(metric, x, y, tiles, out);
}

double point_cost(const PointMetric& metric, const double* x, const double* y) {
  return (metric.cityblock ? point_cost_in<true> : point_cost_in<false>)(metric, x, y);
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
