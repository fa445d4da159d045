// The result is formed a strip at a time: `kLines` positions of the last axis, and all of the
// others. The product along the last axis fills the strip, and those along the others stay inside
// it.
#include "geometry/blur.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "simd/kernels.hpp"

namespace kantor::geometry {
namespace {

using simd::kLines;

// Outputs are taken this many at a time, and share a window of inputs.
constexpr Index kBlock = 4;

simd::Window reach_of(Index first, Index count, Index reach, Index size) {
  return {std::max(first - reach, 0), std::min(first + count + reach, size)};
}

}  // namespace

void Blur::set_epsilon(double epsilon) {
  if (epsilon == std::exchange(epsilon_, epsilon)) return;
  bands_.clear();
  for (const costs::Axis& axis : grid_.axes) {
    Band band{axis.size, 0, axis.costs};
    for (double& tap : band.taps)
      tap = tap < -std::log(kEpsilon) * epsilon ? std::exp(-tap / epsilon) : 0;
    band.reach = static_cast<Index>(
        std::ranges::count_if(band.taps, [](double tap) { return tap > 0; }) / 2);
    bands_.push_back(std::move(band));
  }
  const std::vector<double>& taps = bands_.back().taps;
  shifted_.assign((taps.size() + kLines) * kLines, 0);
  for (Size k = 0; k < std::ssize(taps); ++k) {
    for (Size lane = 0; lane < kLines; ++lane) shifted_[(k + lane) * kLines + lane] = taps[k];
  }
}

void Blur::apply(double epsilon, const double* factors, double* product, Team& team) {
  set_epsilon(epsilon);
  const Index width = bands_.back().size;
  const Size room = 2 * Size{grid_.cells / width} * kLines;
  const int workers = team.workers_for(10.0 * grid_.cells);
  scratch_.resize(workers * room);
  team.run((width - 1) / kLines + 1, workers, [&](Size strip, int worker) {
    team.watch().poll();
    apply_to_strip(static_cast<Index>(strip * kLines), factors, product, &scratch_[worker * room]);
  });
}

void Blur::apply_to_strip(Index first, const double* factors, double* product,
                          double* scratch) const {
  const auto sum_lines = simd::kernels().sum_lines;
  const Band& last = bands_.back();
  const Index rows = grid_.cells / last.size;
  double* strip = scratch;
  double* spare = scratch + Size{rows} * kLines;
  sum_lines(factors, last.size, rows, &shifted_[Size{last.size - 1 - first} * kLines],
            reach_of(first, kLines, last.reach, last.size), strip);

  // Each pass moves the axis that it has summed to the front, so the last restores the order.
  for (auto band = bands_.rbegin() + 1; band != bands_.rend(); ++band) {
    const Size lines = rows / band->size;
    for (Size line = 0; line < lines; ++line) {
      for (Index x = 0; x < band->size; x += kBlock) {
        const Index count = std::min(kBlock, band->size - x);
        alignas(64) double sums[kBlock][kLines];
        sum_lines(&band->taps[band->size - 1 - x], -1, count, strip + line * band->size * kLines,
                  reach_of(x, count, band->reach, band->size), sums[0]);
        for (Index k = 0; k < count; ++k)
          std::copy_n(sums[k], kLines, spare + ((x + k) * lines + line) * kLines);
      }
    }
    std::swap(strip, spare);
  }
  for (Size row = 0; row < rows; ++row) {
    std::copy_n(strip + row * kLines, std::min(kLines, last.size - first),
                product + row * last.size + first);
  }
}

}  // namespace kantor::geometry
