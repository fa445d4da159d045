// Compiled once per instruction set, with KANTOR_LEVEL naming it.
//
// The linker keeps one copy of any inline function, whichever instruction set it was built for.
// So everything here has internal linkage, and nothing uses the standard library.
#include "simd/kernels.hpp"

#include <xsimd/xsimd.hpp>

namespace kantor::simd::KANTOR_LEVEL {
namespace {

using Doubles = xsimd::batch<double>;
constexpr int kWidth = Doubles::size;

double lesser(double first, double second) { return second < first ? second : first; }

template <class T>
void bound(const T* cost, Size count, CostBounds& bounds) {
  using Batch = xsimd::batch<T>;
  constexpr Size kStep = Batch::size;
  const Batch infinity(static_cast<T>(kInfinity));
  Batch lowest = infinity;
  Batch highest = -infinity;
  typename Batch::batch_bool_type forbidden(false);
  typename Batch::batch_bool_type valid(true);
  const auto cover = [&](Batch value) {
    const auto finite = value < infinity;
    lowest = xsimd::min(lowest, value);
    highest = xsimd::max(highest, xsimd::select(finite, value, -infinity));
    forbidden = forbidden | ~finite;
    valid = valid & (value > -infinity);
  };

  Size k = 0;
  for (; k + kStep <= count; k += kStep) cover(Batch::load_unaligned(cost + k));
  for (; k < count; ++k) cover(Batch(cost[k]));

  bounds.lowest = lesser(bounds.lowest, xsimd::reduce_min(lowest));
  bounds.highest = -lesser(-bounds.highest, -xsimd::reduce_max(highest));
  bounds.has_forbidden |= xsimd::any(forbidden);
  bounds.has_invalid |= !xsimd::all(valid);
}

void widen(const float* from, Index count, double* to) {
  for (Index k = 0; k < count; ++k) to[k] = from[k];
}

Index find(const Index* items, Index value) {
  using Indices = xsimd::batch<Index>;
  constexpr Index kStep = Indices::size;
  const Indices wanted(value);
  for (Index k = 0;; k += 2 * kStep) {
    const auto first = Indices::load_unaligned(items + k) == wanted;
    const auto second = Indices::load_unaligned(items + k + kStep) == wanted;
    if (xsimd::any(first | second)) {
      return k + __builtin_ctzll(first.mask() | (second.mask() << kStep));
    }
  }
}

Doubles difference(const double* cost, const double* g, Index j) {
  return Doubles::load_unaligned(cost + j) - Doubles::load_unaligned(g + j);
}

RowMinima row_minima(const double* cost, const double* g, Index count, int rank, double bound) {
  constexpr int kRegisters = kLanes / kWidth;
  Doubles minima[kRegisters];
  for (Doubles& part : minima) part = Doubles(kInfinity);

  Index j = 0;
  for (; j + kLanes <= count; j += kLanes) {
    for (int r = 0; r < kRegisters; ++r) {
      minima[r] = xsimd::min(minima[r], difference(cost, g, j + r * kWidth));
    }
  }
  alignas(64) double lanes[kLanes];
  for (int r = 0; r < kRegisters; ++r) {
    if (j + kWidth <= count) {
      minima[r] = xsimd::min(minima[r], difference(cost, g, j));
      j += kWidth;
    }
    minima[r].store_aligned(lanes + r * kWidth);
  }
  double least = kInfinity;
  for (; j < count; ++j) {
    const double value = cost[j] - g[j];
    lanes[j % kLanes] = lesser(lanes[j % kLanes], value);
    least = lesser(least, value);
  }
  Doubles overall = minima[0];
  for (const Doubles& part : minima) overall = xsimd::min(overall, part);
  least = lesser(least, xsimd::reduce_min(overall));
  if (!(least < bound)) return {least, least};

  // The cutoff is the greatest lane minimum that fewer than `rank` others undercut.
  Doubles undercut[kRegisters];
  for (int r = 0; r < kRegisters; ++r) {
    minima[r] = Doubles::load_aligned(lanes + r * kWidth);
    undercut[r] = Doubles(0);
  }
  for (const double lane : lanes) {
    for (int r = 0; r < kRegisters; ++r) {
      undercut[r] = xsimd::select(Doubles(lane) < minima[r], undercut[r] + 1, undercut[r]);
    }
  }
  Doubles cutoff(least);
  for (int r = 0; r < kRegisters; ++r) {
    cutoff = xsimd::max(cutoff, xsimd::select(undercut[r] < Doubles(rank), minima[r], cutoff));
  }
  return {least, xsimd::reduce_max(cutoff)};
}

Index row_select(const double* cost, const double* g, Index count, double cutoff, Index* found,
                 double f, Index row, double* columns, const double* upcoming) {
  constexpr Index kChunk = 64;
  using Bits = xsimd::batch<std::uint64_t>;
  const Doubles tag = xsimd::bitwise_cast<double>(Bits(static_cast<std::uint64_t>(row)));
  const Doubles kept = xsimd::bitwise_cast<double>(Bits(~kTagMask));
  const auto tagged = [&](Doubles value) {
    return (xsimd::min(value - f, Doubles(kTaggedLimit)) & kept) | tag;
  };
  const Index whole = count - count % kWidth;
  Index size = 0;
  for (Index first = 0; first < whole; first += kChunk) {
    const Index last = first + kChunk < whole ? first + kChunk : whole;
    std::uint64_t selected = 0;
    for (Index j = first; j < last; j += kWidth) {
      __builtin_prefetch(upcoming + j, 0, 2);
      const Doubles value = difference(cost, g, j);
      selected |= (value <= Doubles(cutoff)).mask() << (j - first);
      xsimd::min(Doubles::load_unaligned(columns + j), tagged(value)).store_unaligned(columns + j);
    }
    for (; selected != 0; selected &= selected - 1)
      found[size++] = first + __builtin_ctzll(selected);
  }
  for (Index j = whole; j < count; ++j) {
    const double value = cost[j] - g[j];
    found[size] = j;
    size += static_cast<Index>(value <= cutoff);
    columns[j] = lesser(columns[j], tagged(Doubles(value)).get(0));
  }
  return size;
}

void lower_to(const double* cost, double f, Index count, double* least) {
  for (Index j = 0; j < count; ++j) least[j] = lesser(least[j], cost[j] - f);
}

[[gnu::always_inline]] inline Doubles mean_of(const Doubles* values, const double* weights,
                                              double ceiling) {
  Doubles sum(0);
  Doubles mass(0);
  for (int k = 0; k < kBlendRows; ++k) {
    const auto counted = values[k] <= Doubles(ceiling);
    sum = xsimd::select(counted, xsimd::fma(values[k], Doubles(weights[k]), sum), sum);
    mass = xsimd::select(counted, mass + weights[k], mass);
  }
  return sum / mass;
}

void blend(const double* const* rows, const double* weights, double ceiling, Index count,
           double* mean) {
  Index j = 0;
  for (; j + kWidth <= count; j += kWidth) {
    Doubles values[kBlendRows];
    for (int k = 0; k < kBlendRows; ++k) values[k] = Doubles::load_unaligned(rows[k] + j);
    mean_of(values, weights, ceiling).store_unaligned(mean + j);
  }
  for (; j < count; ++j) {
    Doubles values[kBlendRows];
    for (int k = 0; k < kBlendRows; ++k) values[k] = Doubles(rows[k][j]);
    mean[j] = mean_of(values, weights, ceiling).get(0);
  }
}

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
    if (is_distance) return use([=](Doubles sum) { return (sum * inverse) * (sum * inverse); });
    return use([=](Doubles sum) { return sum * inverse * inverse; });
  }
  return use([=](Doubles sum) {
    const Doubles distance = is_distance ? sum : xsimd::sqrt(sum);
    return xsimd::exp(metric.power * xsimd::log(distance / metric.unit));
  });
}

template <bool Cityblock>
void point_costs_in(const PointMetric& metric, const double* const* x, const double* y, Index tiles,
                    double* const* out) {
  const Size dims = metric.dims;
  with_power(metric, [&](auto cost_of) {
    for (Size j = 0; j < Size{tiles} * kTile; j += kWidth) {
      const double* const part = y + j / kTile * kTile * dims + j % kTile;
      Doubles sums[kTile];
      for (Doubles& sum : sums) sum = Doubles(0);
      for (Size dim = 0; dim < dims; ++dim) {
        const Doubles coordinate = Doubles::load_unaligned(part + dim * kTile);
        for (int k = 0; k < kTile; ++k) {
          sums[k] = add_coordinate<Cityblock>(sums[k], coordinate - x[k][dim]);
        }
      }
      for (int k = 0; k < kTile; ++k) cost_of(sums[k]).store_unaligned(out[k] + j);
    }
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

void point_costs(const PointMetric& metric, const double* const* x, const double* y, Index tiles,
                 double* const* out) {
  (metric.cityblock ? point_costs_in<true> : point_costs_in<false>)(metric, x, y, tiles, out);
}

double point_cost(const PointMetric& metric, const double* x, const double* y) {
  return (metric.cityblock ? point_cost_in<true> : point_cost_in<false>)(metric, x, y);
}

using Floats = xsimd::batch<float>;

// The last, partial register goes through a padded copy, so all elements round alike.
Floats load(const float* from, Size left) {
  if (left >= Size{Floats::size}) return Floats::load_unaligned(from);
  alignas(64) float padded[Floats::size];
  for (Size k = 0; k < Size{Floats::size}; ++k) padded[k] = k < left ? from[k] : 1;
  return Floats::load_aligned(padded);
}

void store(Floats value, float* to, Size left) {
  if (left >= Size{Floats::size}) return value.store_unaligned(to);
  alignas(64) float padded[Floats::size];
  value.store_aligned(padded);
  for (Size k = 0; k < left; ++k) to[k] = padded[k];
}

void exponentiate(float* values, Size count) {
  for (Size k = 0; k < count; k += Floats::size) {
    store(xsimd::exp(load(values + k, count - k)), values + k, count - k);
  }
}

template <int Rows>
void scale_some_rows(const float* kernel, Index pitch, const float* a, const float* v, float* u,
                     float* col_sums) {
  Floats sums[Rows];
  for (Floats& sum : sums) sum = Floats(1e-20F);
  for (Index j = 0; j < pitch; j += Floats::size) {
    const Floats scaling = Floats::load_unaligned(v + j);
    for (int r = 0; r < Rows; ++r)
      sums[r] = xsimd::fma(Floats::load_unaligned(kernel + r * pitch + j), scaling, sums[r]);
  }
  for (int r = 0; r < Rows; ++r) sums[r] = Floats(u[r] = a[r] / xsimd::reduce_add(sums[r]));
  for (Index j = 0; j < pitch; j += Floats::size) {
    Floats sum = Floats::load_unaligned(kernel + j) * sums[0];
    for (int r = 1; r < Rows; ++r)
      sum = xsimd::fma(Floats::load_unaligned(kernel + r * pitch + j), sums[r], sum);
    (sum + Floats::load_unaligned(col_sums + j)).store_unaligned(col_sums + j);
  }
}

void scale_rows(const float* kernel, Index rows, Index pitch, const float* a, const float* v,
                float* u, float* col_sums) {
  constexpr int kRows = 8;
  Size i = 0;
  for (; i + kRows <= rows; i += kRows)
    scale_some_rows<kRows>(kernel + i * pitch, pitch, a + i, v, u + i, col_sums);
  for (; i < rows; ++i) scale_some_rows<1>(kernel + i * pitch, pitch, a + i, v, u + i, col_sums);
}

Size sharpen(float* kernel, Index rows, Index pitch, const float* v, const float* w,
             float threshold) {
  // Keeps the squares, and their products with scalings, clear of the slow subnormal range.
  const Floats least(1e-10F);
  Floats count(0);
  for (float* row = kernel; row < kernel + Size{rows} * pitch; row += pitch) {
    const auto scaled = [&](Index j) {
      return Floats::load_unaligned(row + j) *
             (Floats::load_unaligned(v + j) * Floats::load_unaligned(w + j));
    };
    Floats greatest(1e-30F);
    for (Index j = 0; j < pitch; j += Floats::size) greatest = xsimd::max(greatest, scaled(j));
    const float inverse = 1 / xsimd::reduce_max(greatest);
    for (Index j = 0; j < pitch; j += Floats::size) {
      const Floats value = scaled(j) * inverse;
      const Floats square = xsimd::select(value < least, Floats(0), value * value);
      square.store_unaligned(row + j);
      count = xsimd::select(square > Floats(threshold), count + 1, count);
    }
  }
  return static_cast<Size>(xsimd::reduce_add(count));
}

void rescale(const float* target, const float* sums, float momentum, float limit, Size count,
             float* velocity, float* log_v, float* v) {
  for (Size k = 0; k < count; k += Floats::size) {
    const Size left = count - k;
    const Floats now = load(log_v + k, left);
    const Floats wanted = xsimd::log(load(target + k, left) / load(sums + k, left));
    const Floats step = momentum * load(velocity + k, left) + (wanted - now);
    const Floats next = xsimd::clip(now + step, Floats(-limit), Floats(limit));
    store(next - now, velocity + k, left);
    store(next, log_v + k, left);
    store(xsimd::exp(next), v + k, left);
  }
}

}  // namespace

extern const Kernels table;
const Kernels table = {
    .name = KANTOR_LEVEL_NAME,
    .bound_f32 = bound<float>,
    .bound_f64 = bound<double>,
    .widen = widen,
    .find = find,
    .row_minima = row_minima,
    .row_select = row_select,
    .lower_to = lower_to,
    .blend = blend,
    .exponentiate = exponentiate,
    .scale_rows = scale_rows,
    .sharpen = sharpen,
    .rescale = rescale,
    .point_costs = point_costs,
    .point_cost = point_cost,
};

}  // namespace kantor::simd::KANTOR_LEVEL
