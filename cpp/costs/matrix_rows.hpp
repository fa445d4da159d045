// A cost that is stored as a matrix.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "costs/rows.hpp"

namespace kantor::costs {

// Some rows and columns of a matrix of any strides, read in place.
template <class T>
class MatrixRows : public Rows {
 public:
  // `storage`, if given, is the memory behind `matrix`.
  MatrixRows(MatrixView<T> matrix, std::span<const Index> rows, std::span<const Index> cols,
             Buffer<T> storage = nullptr);

  double at(Index row, Index col) const override { return matrix_(row_ids_[row], col_ids_[col]); }
  void load(std::span<const Index> rows, Aligned<double>& buffer,
            const double** out) const override;

 private:
  MatrixView<T> matrix_;
  std::vector<Index> row_ids_;
  std::vector<Index> col_ids_;
  Buffer<T> storage_;
};

template <class T>
class MatrixSource : public RowsSource {
 public:
  explicit MatrixSource(MatrixView<T> matrix, Buffer<T> storage = nullptr)
      : matrix_(matrix), storage_(std::move(storage)) {}

  std::unique_ptr<Rows> select(std::span<const Index> rows, std::span<const Index> cols,
                               bool transposed) const override {
    if (transposed) return std::make_unique<MatrixRows<T>>(matrix_.transposed(), cols, rows);
    return std::make_unique<MatrixRows<T>>(matrix_, rows, cols);
  }

 private:
  MatrixView<T> matrix_;
  Buffer<T> storage_;
};

}  // namespace kantor::costs
