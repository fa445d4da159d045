#include "simplex/shortlist.hpp"

#include <algorithm>
#include <utility>

namespace kantor::simplex {

Size Shortlist::add(std::span<const Arc> arcs) {
  const Size old_size = std::ssize(arcs_);

  // Make room at the end of each row, from the last row back, and deal the arcs out.
  std::vector<Size> end(rows());
  for (const Arc& arc : arcs) ++end[arc.row];
  arcs_.reserve(old_size + arcs.size());
  arcs_.resize(old_size + arcs.size());
  Size limit = std::ssize(arcs_);
  for (Index row = rows() - 1; row >= 0; --row) {
    const Size old_end = std::exchange(begin_[row + 1], limit);
    end[row] = limit - end[row];
    for (Size k = old_end - 1; k >= begin_[row]; --k) arcs_[end[row] - (old_end - k)] = arcs_[k];
    limit = end[row] - (old_end - begin_[row]);
  }
  for (const Arc& arc : arcs) arcs_[end[arc.row]++] = arc;

  std::vector<Index> last_row_of(col_count_, -1);
  cols_.resize(arcs_.size());
  Size size = 0;
  for (Index row = 0; row < rows(); ++row) {
    for (Size k = std::exchange(begin_[row], size); k < end[row]; ++k) {
      const Arc arc = arcs_[k];
      arcs_[size] = arc;
      cols_[size] = arc.col;
      size += static_cast<Size>(std::exchange(last_row_of[arc.col], row) != row);
    }
  }
  begin_.back() = size;
  arcs_.resize(size);
  cols_.resize(size);
  return size - old_size;
}

}  // namespace kantor::simplex
