// Costs that are searched by reading every entry.
#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "costs/rows.hpp"
#include "simplex/cost.hpp"

namespace kantor::simplex {

// As `Cost::search`.
void scan_rows(const costs::Rows& cost, const Search& request, Team& team, std::vector<Arc>& found);

// The same through `bounds`, whose rows load lower bounds on `cost`. Arcs that pass on those are
// checked one at a time.
void scan_bounded_rows(const costs::Rows& cost, const costs::Rows& bounds, const Search& request,
                       Team& team, std::vector<Arc>& found);

class RowCost : public Cost {
 public:
  RowCost(std::unique_ptr<costs::Rows> source, const CostBounds& bounds)
      : Cost(source->rows(), source->cols(), bounds), source_(std::move(source)) {}

  const costs::Rows& source() const { return *source_; }

  double at(Index row, Index col) const final { return source_->at(row, col); }
  std::vector<double> entries(std::span<const Index> rows) const override;
  void search(const Search& request, Team& team, std::vector<Arc>& found) const override {
    scan_rows(source(), request, team, found);
  }
  std::vector<double> c_transform(std::span<const double> g, Team& team) const override;

 private:
  std::unique_ptr<costs::Rows> source_;
};

}  // namespace kantor::simplex
