#include "pairwise/matrix.hpp"
#include "pairwise/query.hpp"

namespace kantor::pairwise {

void fill_exact(const Matrix& matrix, const Ground& ground, Team& team) {
  fill(
      matrix, work_of_pair(matrix.xs, matrix.ys), team,
      [&] { return Query(matrix.xs, matrix.ys, ground, team); },
      [](Query& query, Index row, Index col) {
        query.select(row);
        return query.distance(col);
      });
}

}  // namespace kantor::pairwise
