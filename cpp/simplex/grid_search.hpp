// Search for cheap arcs between cells of a grid, one axis at a time.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "costs/grid.hpp"
#include "simplex/cost.hpp"

namespace kantor::simplex {

// As `Cost::search`, but only by rows. The rows and the columns are the given cells, and
// `cost_of(row, col)` is the cost as the solver knows it.
void search_grid(const costs::SeparableGrid& grid, std::span<const Index> row_cells,
                 std::span<const Index> col_cells,
                 const std::function<double(Index, Index)>& cost_of, const Search& request,
                 Team& team, std::vector<Arc>& found);

}  // namespace kantor::simplex
