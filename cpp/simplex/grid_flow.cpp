#include "simplex/grid_flow.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "core/sort.hpp"
#include "simplex/flow.hpp"
#include "simplex/flow_paths.hpp"
#include "simplex/shortlist.hpp"

namespace kantor::simplex {
namespace {

struct Lattice {
  std::vector<Index> shape;
  std::vector<double> spacing;
  std::vector<FlowMass> surplus;

  Index cells() const { return static_cast<Index>(surplus.size()); }

  // Calls `visit(axis, position)` for each axis of a cell, from the last.
  template <class Visit>
  void for_each_axis(Index cell, Visit visit) const {
    for (Size axis = std::ssize(shape) - 1; axis >= 0; cell /= shape[axis--])
      visit(axis, cell % shape[axis]);
  }

  std::vector<Arc> edges() const {
    std::vector<Arc> all;
    for (Index cell = 0; cell < cells(); ++cell) {
      Index stride = 1;
      for_each_axis(cell, [&](Size axis, Index position) {
        if (position + 1 < shape[axis]) all.push_back({cell, cell + stride, spacing[axis]});
        stride *= shape[axis];
      });
    }
    return all;
  }

  double distance(Index from, Index to) const {
    double sum = 0;
    for_each_axis(from, [&](Size axis, Index position) {
      sum += spacing[axis] * std::abs(position - to % shape[axis]);
      to /= shape[axis];
    });
    return sum;
  }
};

Flow solve_lattice(const Lattice& lattice, Watch& watch);

// The same problem on blocks of two cells a side, and the block of each cell.
std::pair<Lattice, std::vector<Index>> coarsen(const Lattice& fine) {
  Lattice coarse{fine.shape, fine.spacing, {}};
  for (Index& size : coarse.shape) size = (size + 1) / 2;
  std::vector<Index> block_of(fine.cells());
  for (Index cell = 0; cell < fine.cells(); ++cell) {
    Index stride = 1;
    fine.for_each_axis(cell, [&](Size axis, Index position) {
      block_of[cell] += position / 2 * stride;
      stride *= coarse.shape[axis];
    });
  }
  coarse.surplus.resize(block_of.back() + 1);
  for (Index cell = 0; cell < fine.cells(); ++cell)
    coarse.surplus[block_of[cell]] += fine.surplus[cell];
  return {std::move(coarse), std::move(block_of)};
}

// The edges inside the blocks, then those that cross where the blocks' optimal tree does.
std::vector<Arc> rank_from_coarse(const Lattice& fine, std::span<const Arc> edges, Watch& watch) {
  const auto [coarse, block_of] = coarsen(fine);
  std::vector<Arc> forward;
  for (const Arc& edge : solve_lattice(coarse, watch).tree)
    forward.push_back({std::min(edge.row, edge.col), std::max(edge.row, edge.col), 0});
  Shortlist crossings(coarse.cells(), coarse.cells());
  crossings.add(forward);

  std::vector<Arc> ranked;
  for (const Arc& edge : edges) {
    if (block_of[edge.row] == block_of[edge.col]) ranked.push_back(edge);
  }
  for (const Arc& edge : edges) {
    if (std::ranges::count(crossings.arcs_of(block_of[edge.row]), block_of[edge.col], &Arc::col) >
        0)
      ranked.push_back(edge);
  }
  return ranked;
}

Flow solve_lattice(const Lattice& lattice, Watch& watch) {
  const std::vector<Arc> edges = lattice.edges();
  const bool is_small = std::ranges::max(lattice.shape) <= 4;
  return solve_flow(edges, is_small ? edges : rank_from_coarse(lattice, edges, watch),
                    lattice.surplus, watch);
}

}  // namespace

bool suits_flow(std::span<const double> spacing, Index cells) {
  const auto [least, most] = std::ranges::minmax(spacing);
  const bool is_precise = least == most || most / least * cells < 0x1p27;
  return is_precise && least > 1e-100 && most < 1e100;
}

Solution solve_grid_flow(std::span<const Index> shape, std::span<const double> spacing,
                         const Weights& weights, Watch& watch) {
  const Masses<2> masses({weights.a.weights, weights.b.weights});
  Lattice lattice{{shape.begin(), shape.end()},
                  {spacing.begin(), spacing.end()},
                  std::vector<FlowMass>(weights.a.size)};
  for (Size k = 0; k < std::ssize(masses.rows); ++k)
    lattice.surplus[weights.a.nodes[k]] += masses.rows[k];
  for (Size k = 0; k < std::ssize(masses.cols); ++k)
    lattice.surplus[weights.b.nodes[k]] -= masses.cols[k];

  Flow flow = solve_lattice(lattice, watch);
  Solution solution{.plan = {}, .f = {}, .g = {}, .pivots = flow.pivots};
  for (const auto& path : split_into_paths<FlowMass>(flow.tree, lattice.surplus, watch)) {
    solution.plan.push_back({{path.row, path.col, lattice.distance(path.row, path.col)},
                             masses.format.decode(path.mass)});
  }
  solution.f = std::move(flow.potentials);
  return solution;
}

}  // namespace kantor::simplex
