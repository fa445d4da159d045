// Distances between whole collections of point sets. Python has checked every entry.
#include <stdexcept>
#include <tuple>

#include "bindings/call.hpp"
#include "pairwise/matrix.hpp"
#include "pairwise/query.hpp"
#include "pairwise/search.hpp"

namespace kantor::bindings {
namespace {

using pairwise::Collection;
using pairwise::Ground;

// The points; then the starts, ids and weights of the items; then their totals.
using CollectionArgument = std::tuple<Contiguous<double>, Contiguous<std::int64_t>,
                                      Contiguous<Index>, Contiguous<double>, Contiguous<double>>;
using OtherArgument = std::optional<CollectionArgument>;
// The fields of `labels::Tree`, and those of `CostMatrix`.
using TreeArgument = std::tuple<Contiguous<Index>, Contiguous<double>, Contiguous<Index>>;
using MatrixArgument =
    std::tuple<Contiguous<double>, double, bool, bool, std::optional<TreeArgument>>;
using GroundArgument = std::tuple<int, double, bool, std::optional<MatrixArgument>>;

Collection read(const CollectionArgument& argument) {
  const auto& [points, starts, ids, weights, totals] = argument;
  const auto dims = static_cast<Index>(points.shape(1));
  return {{points.data(), static_cast<Index>(points.shape(0)), dims, dims},
          static_cast<Index>(totals.size()),
          starts.data(),
          ids.data(),
          weights.data(),
          totals.data()};
}

Ground read(const GroundArgument& argument, const Call& call) {
  const auto& [metric, p, normalise, matrix] = argument;
  Ground ground{static_cast<costs::Metric>(metric), p, normalise,
                std::min(call.weights.rounding, 1e-5)};
  if (matrix) {
    const auto& [entries, highest, is_symmetric, has_triangles, tree] = *matrix;
    const auto bins = static_cast<Index>(entries.shape(0));
    ground.matrix = {{entries.data(), bins, bins, bins}, highest, is_symmetric, has_triangles};
    if (tree) {
      const auto view = [](const auto&... arrays) {
        return labels::Tree{std::span(arrays.data(), arrays.size())...};
      };
      ground.matrix.tree = std::apply(view, *tree);
      ground.matrix.power = p;
    }
  }
  return ground;
}

// Without a second collection, the matrix is that of the first with itself.
template <class Fill>
py::object filled_matrix(const CollectionArgument& first, const OtherArgument& second,
                         const Call& call, Fill fill) {
  const Collection xs = read(first);
  const Collection ys = second ? read(*second) : xs;
  const Output<double> out({xs.size, ys.size});
  const pairwise::Matrix matrix{xs, second ? ys : xs, !second, out[0]};
  without_gil(call, [&](Team& team) { fill(matrix, team); });
  return out.array();
}

py::object exact(const CollectionArgument& xs, const OtherArgument& ys,
                 const GroundArgument& ground, const Call& call) {
  return filled_matrix(xs, ys, call, [&](const pairwise::Matrix& matrix, Team& team) {
    fill_exact(matrix, read(ground, call), team);
  });
}

py::object entropic(const CollectionArgument& xs, const OtherArgument& ys,
                    const GroundArgument& ground, const SettingsArgument& settings,
                    const Call& call) {
  return filled_matrix(xs, ys, call, [&](const pairwise::Matrix& matrix, Team& team) {
    fill_entropic(matrix, read(ground, call), settings_from(settings), team);
  });
}

py::object sliced(const CollectionArgument& xs, const OtherArgument& ys, double p,
                  const Call& call) {
  return filled_matrix(xs, ys, call, [&](const pairwise::Matrix& matrix, Team& team) {
    fill_sliced(matrix, read({0, p, true, std::nullopt}, call), team);
  });
}

py::tuple nearest(const CollectionArgument& first, const CollectionArgument& second,
                  const GroundArgument& ground, Index count, const Call& call) {
  const Collection queries = read(first);
  const Collection collection = read(second);
  const Output<double> distances({queries.size}, count);
  const Output<std::int64_t> indices({queries.size}, count);
  without_gil(call, [&](Team& team) {
    find_nearest(queries, collection, read(ground, call), count, distances[0], indices[0], team);
  });
  return py::make_tuple(distances.array(), indices.array());
}

// Solves from `firsts[i]` to each `seconds[i, j]`. A pair has a run of slots, one for each point of
// its first item and then of its second, in the potentials and in the ends and masses of the plan.
py::tuple plans(const CollectionArgument& argument, const Contiguous<Index>& firsts,
                const Contiguous<Index>& seconds, const GroundArgument& ground, const Call& call) {
  const Collection items = read(argument);
  const Index* const first = firsts.data();
  const Index* const second = seconds.data();
  const Size rows = seconds.shape(0);
  const Size cols = seconds.shape(1);
  std::vector<Size> starts(rows * cols + 1);
  for (Size pair = 0; pair < rows * cols; ++pair)
    starts[pair + 1] = starts[pair] + items[first[pair / cols]].size() + items[second[pair]].size();

  const Shape slots{starts.back()};
  const Output<double> distances({rows, cols}), potentials(slots), masses(slots);
  const Output<Index> sources(slots), targets(slots);
  const auto solve_row = [&](pairwise::Query& query, Size row, Watch& watch) {
    pairwise::Plan plan;
    query.select(first[row]);
    for (Size pair = row * cols; pair < (row + 1) * cols; ++pair) {
      watch.poll();
      const double distance = *distances[pair] = query.distance(second[pair], plan);
      if (std::isnan(distance)) continue;
      Size slot = starts[pair];
      std::ranges::copy(plan.g, std::ranges::copy(plan.f, potentials[slot]).out);
      plan.flows.resize(starts[pair + 1] - slot);
      for (const simd::Flow& flow : plan.flows) {
        *sources[slot] = items[first[row]].ids[flow.row];
        *targets[slot] = items[second[pair]].ids[flow.col];
        *masses[slot++] = flow.mass;
      }
    }
  };
  without_gil(call, [&](Team& team) {
    const double work = static_cast<double>(rows * cols) * work_of_pair(items, items);
    pairwise::run_with_state(
        rows, team.workers_for(work), team,
        [&] { return pairwise::Query(items, items, read(ground, call), team.watch()); },
        [&](pairwise::Query& query, Size row) { solve_row(query, row, team.watch()); });
  });
  return py::make_tuple(distances.array(), potentials.array(), sources.array(), targets.array(),
                        masses.array());
}

// Solves from each item `i` to each `seconds[i, j]`, under a matrix. Returns a compressed sparse
// row per pair: the mass that its plan moves, at the places of the matrix's entries.
py::tuple moves(const CollectionArgument& argument, const Contiguous<Index>& seconds,
                const GroundArgument& ground_argument, const Call& call) {
  const Collection items = read(argument);
  const Ground ground = read(ground_argument, call);
  const Index* const second = seconds.data();
  const Size cols = seconds.shape(1);
  const Size bins = ground.matrix.entries.rows;
  const Output<std::int64_t> starts({items.size * cols + 1});
  std::vector<std::vector<std::pair<Size, double>>> found(items.size);

  const auto solve_row = [&](pairwise::Query& query, Index row, Watch& watch) {
    const auto bin = [&](Index item, Index point) {
      return pairwise::bin_of(items.points.row(items[item].ids[point]));
    };
    pairwise::Plan plan{{}, {}, {}, true};
    query.select(row);
    for (Size pair = row * cols; pair < (row + 1) * cols; ++pair) {
      watch.poll();
      if (std::isnan(query.distance(second[pair], plan)))
        throw std::overflow_error("a distance is too large");
      const Size before = std::ssize(found[row]);
      for (const auto& [from, to, mass] : plan.flows) {
        if (mass > 0) found[row].emplace_back(bin(row, from) * bins + bin(second[pair], to), mass);
      }
      *starts[pair + 1] = std::ssize(found[row]) - before;
    }
  };
  without_gil(call, [&](Team& team) {
    const double work = static_cast<double>(items.size * cols) * work_of_pair(items, items);
    pairwise::run_with_state(
        items.size, team.workers_for(work), team,
        [&] { return pairwise::Query(items, items, ground, team.watch()); },
        [&](pairwise::Query& query, Size row) {
          solve_row(query, static_cast<Index>(row), team.watch());
        });
  });

  *starts[0] = 0;
  std::partial_sum(starts[0], starts[items.size * cols + 1], starts[0]);
  const Shape entries{*starts[items.size * cols]};
  const Output<double> masses(entries);
  const Output<std::int64_t> places(entries);
  Size entry = 0;
  for (const auto& row : found) {
    for (const auto& [place, mass] : row) {
      *places[entry] = place;
      *masses[entry++] = mass;
    }
  }
  return py::make_tuple(masses.array(), places.array(), starts.array());
}

}  // namespace

void bind_pairwise(py::module_& module) {
  module.def("pairwise_exact", &exact);
  module.def("pairwise_entropic", &entropic);
  module.def("pairwise_sliced", &sliced);
  module.def("pairwise_nearest", &nearest);
  module.def("pairwise_plans", &plans);
  module.def("pairwise_moves", &moves);
}

}  // namespace kantor::bindings
