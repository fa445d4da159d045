#include "pairwise/matrix.hpp"
#include "pairwise/query.hpp"

namespace kantor::pairwise {

void fill_exact(const Matrix& matrix, const Ground& ground, Team& team) {
  const Collection& xs = matrix.xs;
  const Collection& ys = matrix.ys;
  const auto sorted = sort_if_line(xs, ys, ground, team);
  const double work = sorted ? 100 + 10 * (xs.mean_size() + ys.mean_size()) : work_of_pair(xs, ys);

  // Threads that would find no pair of their own help with the others'.
  const Size pairs =
      matrix.is_symmetric ? Size{xs.size} * (xs.size - 1) / 2 : Size{xs.size} * ys.size;
  const auto threads = static_cast<int>(team.workers_for(work) / std::max<Size>(pairs, 1));
  fill(
      matrix, work, team,
      [&] { return Query(xs, ys, ground, team.watch(), sorted.get(), std::max(threads, 1)); },
      [](Query& query, Index row, Index col) {
        query.select(row);
        return query.distance(col);
      });
}

}  // namespace kantor::pairwise
