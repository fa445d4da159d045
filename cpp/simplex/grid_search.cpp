// The c-transform of a separable cost is one 1-D transform per axis. Its partial results give the
// best value on each plane and each line of the grid, so a row's search opens only those that
// hold one of its best arcs.
#include "simplex/grid_search.hpp"

#include <algorithm>
#include <cmath>

#include "core/indices.hpp"
#include "core/sort.hpp"
#include "simplex/best_arcs.hpp"

namespace kantor::simplex {
namespace {

using costs::Axis;

// `tables[k]` holds the potentials with the axes after k transformed away: for a row at x, minus
// the least `cost - g` over those axes. Its indices are x's later axes, then the column's axes up
// to k.
struct Transform {
  Transform(const costs::SeparableGrid& grid, std::span<const Index> col_cells,
            const Search& request, Team& team)
      : axes(grid.axes), tables(axes.size(), std::vector<double>(grid.cells, -kInfinity)) {
    // A certificate needs lower bounds. The costs here round differently from the solver's, whose
    // coordinates are off by up to a rounding of the grid's extent.
    const double margin =
        request.bound.empty() ? 0 : 4 * kEpsilon * static_cast<double>(axes.size());
    for (Axis& axis : axes) {
      for (double& cost : axis.costs) cost *= 1 - margin * (axis.size + 2);
    }
    for (Size col = 0; col < std::ssize(col_cells); ++col)
      tables.back()[col_cells[col]] = request.g[col] + margin * std::abs(request.g[col]);
    for (Size k = std::ssize(axes) - 1; k > 0; --k) reduce(axes[k], tables[k], tables[k - 1], team);
  }

  static void reduce(const Axis& axis, std::span<const double> from, std::span<double> to,
                     Team& team) {
    const Size lines = std::ssize(from) / axis.size;
    const auto row_minima = simd::kernels().row_minima;
    team.run(axis.size, team.workers_for(static_cast<double>(from.size()) * (axis.size + 64)),
             [&](Size x, int) {
               const double* const costs = axis.from(static_cast<Index>(x));
               for (Size line = 0; line < lines; ++line) {
                 const double* const g = from.data() + line * axis.size;
                 to[x * lines + line] = -row_minima(costs, g, axis.size, 1, -kInfinity).least;
               }
             });
  }

  std::vector<Axis> axes;
  std::vector<std::vector<double>> tables;
};

// One worker's descents.
class Query {
 public:
  Query(const Transform& transform, std::span<const Index> col_at,
        const std::function<double(Index, Index)>& cost_of, const Search& request)
      : transform_(transform), col_at_(col_at), cost_of_(cost_of), request_(request) {
    auto stride = static_cast<Index>(col_at.size());
    for (const Axis& axis : transform.axes) {
      levels_.push_back(
          {.stride = stride /= axis.size, .selected = std::vector<Index>(axis.size + 1)});
    }
  }

  void run(Index row, Index cell, std::vector<Arc>& found) {
    row_ = row;
    Size extent = 1;
    for (Size k = 0; k < std::ssize(levels_); ++k) {
      const Axis& axis = transform_.axes[k];
      Level& level = levels_[k];
      extent *= axis.size;
      level.costs = axis.from(cell / level.stride);
      cell %= level.stride;
      level.table = transform_.tables[k].data() + cell * extent;
    }
    best_.start(row);
    descend(0, 0, 0);
    best_.append_to(found);
  }

 private:
  struct Level {
    Index stride = 0;
    std::vector<Index> selected;
    std::vector<Keyed<double>> open{};
    const double* costs = nullptr;
    const double* table = nullptr;
  };

  // `prefix` numbers the column's position along the earlier axes, which cost `paid`.
  void descend(Size k, Index prefix, double paid) {
    Level& level = levels_[k];
    const Index size = transform_.axes[k].size;
    const double* const g = level.table + Size{prefix} * size;
    double cutoff = best_.limit() - paid;
    if (cutoff == kInfinity && !request_.exact_reduced_cost)
      cutoff = kernels_.row_minima(level.costs, g, size, request_.per_row, kInfinity).cutoff;
    const Index count = kernels_.select_below(level.costs, g, size, cutoff, level.selected.data());

    level.open.clear();
    for (const Index y : std::span(level.selected).first(count))
      level.open.push_back({paid + (level.costs[y] - g[y]), y});
    const bool is_last = k + 1 == std::ssize(levels_);
    if (!is_last) std::ranges::sort(level.open, {}, &Keyed<double>::key);
    for (const auto [value, y] : level.open) {
      if (!(value < best_.limit())) continue;
      if (is_last) {
        const Index col = col_at_[prefix * size + y];
        const double cost = cost_of_(row_, col);
        best_.offer(cost - request_.g[col], {row_, col, cost});
      } else {
        descend(k + 1, prefix * size + y, paid + level.costs[y]);
      }
    }
  }

  const Transform& transform_;
  std::span<const Index> col_at_;
  const std::function<double(Index, Index)>& cost_of_;
  const Search& request_;
  const simd::Kernels& kernels_ = simd::kernels();
  std::vector<Level> levels_;
  BestArcs best_{request_};
  Index row_ = 0;
};

}  // namespace

void search_grid(const costs::SeparableGrid& grid, std::span<const Index> row_cells,
                 std::span<const Index> col_cells,
                 const std::function<double(Index, Index)>& cost_of, const Search& request,
                 Team& team, std::vector<Arc>& found) {
  const Transform transform(grid, col_cells, request, team);
  const std::vector<Index> col_at = positions_of(col_cells, grid.cells);
  search_in_parts(std::ssize(row_cells), 400.0 * request.per_row, team, found,
                  [&](Index first, Index last, std::vector<Arc>& part) {
                    Query query(transform, col_at, cost_of, request);
                    for (Index row = first; row < last; ++row) query.run(row, row_cells[row], part);
                  });
}

}  // namespace kantor::simplex
