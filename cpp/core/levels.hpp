// Measures on a line. The level of a point is the mass that lies at or before it, and optimal
// transport matches equal levels.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <type_traits>

#include "core/sum.hpp"
#include "core/types.hpp"

namespace kantor {

struct Step {
  double position;
  double level;
};

// Turns the weights in `level` into levels as shares of their total, which it returns. The last is
// 1, and no other is above `ceiling`. Summing before dividing keeps equal shares of counts equal.
inline double accumulate_levels(std::span<Step> steps, double ceiling) {
  CompensatedSum sum;
  for (Step& step : steps) {
    sum.add(step.level);
    step.level = sum.value();
  }
  const double whole = sum.value();
  for (Step& step : steps) step.level = std::min(step.level / whole, ceiling);
  steps.back().level = 1;
  return whole;
}

// With this ceiling, a merge meets every point, however light.
inline constexpr double kUnderOne = 1 - 0x1p-53;

// The north-west corner rule, on `kLines` pairs of measures in step, so that their chains of loads
// overlap. It calls `visit(line, row, col, level)` for each of the `points - 1` pairs that the rule
// meets, where `level` is the mass shipped up to and with that pair. Where levels tie, a pair ships
// nothing.
//
// A cursor is an index or a pointer. The levels on each side never fall, and only the last of each
// is the total, which the two sides share.
template <std::size_t kLines, class Cursor, class RowLevel, class ColLevel, class Visit>
void merge_levels(std::array<Cursor, kLines> rows, std::array<Cursor, kLines> cols, Size points,
                  RowLevel row_level, ColLevel col_level, Visit visit) {
  for (; points > 1; --points) {
    for (std::size_t line = 0; line < kLines; ++line) {
      const auto& of_row = row_level(rows[line]);
      const auto& of_col = col_level(cols[line]);
      // No branch depends on this, since it could not be predicted.
      const bool is_row_done = of_row < of_col;
      if constexpr (std::is_arithmetic_v<std::remove_cvref_t<decltype(of_row)>>) {
        visit(line, rows[line], cols[line], std::min(of_row, of_col));
      } else {
        visit(line, rows[line], cols[line], *std::array{&of_col, &of_row}[is_row_done]);
      }
      rows[line] += Size{is_row_done};
      cols[line] += Size{!is_row_done};
    }
  }
}

// The same on steps, with `visit(line, row, col, mass)`.
template <std::size_t kLines, class Visit>
void merge_steps(std::array<const Step*, kLines> rows, std::array<const Step*, kLines> cols,
                 Size points, Visit visit) {
  std::array<double, kLines> shipped{};
  // Levels are not negative, so they sort as their bits do, and integers compare sooner.
  const auto level_of = [](const Step* step) { return std::bit_cast<std::int64_t>(step->level); };
  merge_levels(rows, cols, points, level_of, level_of,
               [&](std::size_t line, const Step* row, const Step* col, std::int64_t bits) {
                 const auto level = std::bit_cast<double>(bits);
                 visit(line, row, col, level - shipped[line]);
                 shipped[line] = level;
               });
}

}  // namespace kantor
