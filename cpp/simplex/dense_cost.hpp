// A cost that is stored as a matrix.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "simplex/row_cost.hpp"

namespace kantor::simplex {

// Some rows and columns of a matrix of any strides, read in place.
template <class T>
class DenseCost : public RowCost {
 public:
  // `storage`, if given, is the memory behind `matrix`.
  DenseCost(MatrixView<T> matrix, std::vector<Index> rows, std::vector<Index> cols,
            const CostBounds& bounds, Buffer<T> storage = nullptr);

  double at(Index row, Index col) const override { return matrix_(row_ids_[row], col_ids_[col]); }
  void load(std::span<const Index> rows, std::vector<double>& buffer,
            const double** out) const override;
  std::unique_ptr<Coarsening> coarsen(std::span<const double> a, std::span<const double> b,
                                      Team& team) const override;

 private:
  MatrixView<T> matrix_;
  std::vector<Index> row_ids_;
  std::vector<Index> col_ids_;
  Buffer<T> storage_;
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
