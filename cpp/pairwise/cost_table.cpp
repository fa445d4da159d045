#include "pairwise/cost_table.hpp"

#include <algorithm>

namespace kantor::pairwise {
namespace {

using simd::kTile;

// In lanes, which the compiler turns into registers.
double least_of(const double* costs, Size pitch) {
  double lanes[kTile];
  std::copy_n(costs, kTile, lanes);
  for (Size col = kTile; col < pitch; col += kTile) {
    for (int k = 0; k < kTile; ++k) lanes[k] = std::min(lanes[k], costs[col + k]);
  }
  return std::ranges::min(lanes);
}

}  // namespace

CostTable::CostTable(const Collection& collection, const Ground& ground)
    : points_(collection.points),
      metric_(ground.in_dims(points_.cols)),
      matrix_(ground.matrix),
      is_shared_(collection.entries() > points_.rows),
      slot_of_(points_.rows, -1) {}

void CostTable::set_query(const costs::Cloud& query) {
  clear();
  query_ = view_of(query);
  pitch_ = Size{tiled_.emplace(query).tiles()} * kTile;
  const Size wanted = std::min(kCapacity, points_.rows * pitch_);
  if (wanted <= capacity_) return;
  capacity_ = std::min(kCapacity, 2 * wanted);
  costs_ = make_buffer<double>(capacity_);
}

std::span<const CostTable::Row> CostTable::rows(const Item& item) {
  // Rows that nothing else will read are overwritten while they are still in the cache.
  const Size most = std::min<Size>(std::ssize(id_in_) + item.size(), points_.rows);
  if (!is_shared_ || most * pitch_ > capacity_) clear();

  const Size known = std::ssize(id_in_);
  for (const Index id : item.ids) {
    if (slot_of_[id] >= 0) continue;
    slot_of_[id] = static_cast<Index>(id_in_.size());
    id_in_.push_back(id);
  }
  compute_from(known);

  gathered_.resize(item.size());
  for (Index k = 0; k < item.size(); ++k) gathered_[k] = row_in_[slot_of_[item.ids[k]]];
  return gathered_;
}

void CostTable::clear() {
  for (const Index id : id_in_) slot_of_[id] = -1;
  id_in_.clear();
  row_in_.clear();
}

void CostTable::compute_from(Size first) {
  const simd::Kernels& kernels = simd::kernels();
  const costs::TiledCloud& query = *tiled_;  // NOLINT(*-unchecked-optional-access)
  const Size end = std::ssize(id_in_);
  for (Size slot = first; slot < end; slot += kTile) {
    const Size count = std::min<Size>(kTile, end - slot);
    const double* points[kTile];
    double* out[kTile];
    for (Size k = 0; k < kTile; ++k) {
      const Size taken = slot + std::min(k, count - 1);
      points[k] = points_.row(id_in_[taken]);
      out[k] = costs_.get() + taken * pitch_;
    }
    if (matrix_.is_given()) {
      for (Size k = 0; k < count; ++k) look_up(points[k], out[k]);
    } else if (count > 2) {
      kernels.point_costs(metric_, points, query[0], query.tiles(), out);
    } else {
      for (Size k = 0; k < count; ++k)
        kernels.point_row(metric_, points[k], query[0], query.tiles(), out[k]);
    }
    for (Size k = 0; k < count; ++k) {
      const double least = least_of(out[k], pitch_);
      row_in_.push_back({out[k], least, least == 0 ? twin_of(points[k], out[k]) : -1});
    }
  }
}

// The padding repeats a cost, so that it is never the least.
void CostTable::look_up(const double* point, double* out) const {
  for (Index k = 0; k < query_.rows; ++k) out[k] = matrix_(bin_of(query_.row(k)), bin_of(point));
  std::fill(out + query_.rows, out + pitch_, out[0]);
}

// A cost of zero is not enough, since the square of a short distance underflows.
Index CostTable::twin_of(const double* point, const double* costs) const {
  for (Index k = 0; k < query_.rows; ++k) {
    if (costs[k] == 0 && std::equal(point, point + query_.cols, query_.row(k))) return k;
  }
  return -1;
}

}  // namespace kantor::pairwise
