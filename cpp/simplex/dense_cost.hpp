// A cost that is stored as a matrix.
#pragma once

#include <memory>
#include <span>

#include "simplex/row_cost.hpp"

namespace kantor::simplex {

// `T` is the type of the entries, and of those of the coarser problems.
template <class T>
class DenseCost : public RowCost {
 public:
  using RowCost::RowCost;

  std::unique_ptr<Coarsening> coarsen(std::span<const double> a, std::span<const double> b,
                                      Team& team) const override;
};

template <class T>
class DenseSource : public CostSource {
 public:
  DenseSource(MatrixView<T> matrix, const CostBounds& bounds) : matrix_(matrix), bounds_(bounds) {}

  bool prefers_transposed(Index rows, Index cols) const override;
  std::unique_ptr<Cost> select(std::span<const Index> rows, std::span<const Index> cols,
                               bool transposed, Team& team) const override;

 private:
  MatrixView<T> matrix_;
  CostBounds bounds_;
};

}  // namespace kantor::simplex
