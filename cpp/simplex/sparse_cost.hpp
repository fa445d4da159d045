// A cost whose absent entries are forbidden pairs.
#pragma once

#include <memory>

#include "costs/sparse.hpp"
#include "simplex/cost.hpp"

namespace kantor::simplex {

class SparseSource : public CostSource {
 public:
  explicit SparseSource(const costs::SparseMatrix& matrix) : matrix_(matrix) {}

  std::unique_ptr<Cost> select(std::span<const Index> rows, std::span<const Index> cols,
                               bool transposed, Team& team) const override;

 private:
  const costs::SparseMatrix& matrix_;
};

}  // namespace kantor::simplex
