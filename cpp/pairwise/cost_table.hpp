// The costs from the points of a collection to those of one query.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "pairwise/collection.hpp"

namespace kantor::pairwise {

// A point's row is computed when an item first needs it, and serves all later items that share the
// point. The table is emptied when it is full, so its size does not follow the vocabulary's.
class CostTable {
 public:
  struct Row {
    const double* costs = nullptr;  // to each point of the query
    double least = 0;
    Index twin = -1;  // a point of the query at the same place, if there is one
  };

  // The most costs that one item may need.
  static constexpr Size kCapacity = Size{1} << 22;

  CostTable(const Collection& collection, const Ground& ground);

  // The query must outlive the use of its rows.
  void set_query(const costs::Cloud& query);

  bool fits(const Item& item) const { return item.size() * pitch_ <= kCapacity; }

  // The rows of an item that fits, valid until the next call.
  std::span<const Row> rows(const Item& item);

 private:
  void clear();
  void compute_from(Size first);
  void look_up(const double* point, double* out) const;
  Index twin_of(const double* point, const double* costs) const;

  MatrixView<double> points_;
  simd::PointMetric metric_;
  CostMatrix matrix_;
  bool is_shared_;

  MatrixView<double> query_;
  std::optional<costs::TiledCloud> tiled_;
  Size pitch_ = 0;

  Buffer<double> costs_;
  Size capacity_ = 0;
  std::vector<Index> slot_of_;  // per point; negative if it has no row
  std::vector<Index> id_in_;    // per slot
  std::vector<Row> row_in_;
  std::vector<Row> gathered_;
};

}  // namespace kantor::pairwise
