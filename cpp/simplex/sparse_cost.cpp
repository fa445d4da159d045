#include "simplex/sparse_cost.hpp"

#include <utility>

#include "simplex/best_arcs.hpp"
#include "simplex/pruned_cost.hpp"

namespace kantor::simplex {
namespace {

using costs::SparseMatrix;

class SparseCost : public Pruned<Cost> {
 public:
  SparseCost(SparseMatrix by_rows, SparseMatrix by_cols)
      : Pruned(by_rows.rows, by_rows.cols, by_rows.bounds()),
        by_rows_(std::move(by_rows)),
        by_cols_(std::move(by_cols)) {}

  double at(Index row, Index col) const override { return by_rows_.at(row, col); }

  Searching searching() const override { return Searching::stored_pairs; }

  std::unique_ptr<Coarsening> coarsen(std::span<const double> /*a*/, std::span<const double> /*b*/,
                                      Team& /*team*/) const override {
    return nullptr;
  }

 private:
  void search_rows(const Search& request, bool transposed, Team& team,
                   std::vector<Arc>& found) const override {
    const SparseMatrix& matrix = transposed ? by_cols_ : by_rows_;
    const double work = 16.0 * static_cast<double>(matrix.entries()) / matrix.rows;
    search_in_parts(matrix.rows, work, team, found,
                    [&](Index first, Index last, std::vector<Arc>& part) {
                      BestArcs best(request);
                      for (Index row = first; row < last; ++row) {
                        best.start(row);
                        for (Size k = matrix.begin[row]; k < matrix.begin[row + 1]; ++k) {
                          const Arc arc{row, matrix.indices[k], matrix.values[k]};
                          best.offer(arc.cost - request.g[arc.col], arc);
                        }
                        best.append_to(part);
                      }
                    });
  }

  SparseMatrix by_rows_;
  SparseMatrix by_cols_;
};

}  // namespace

std::unique_ptr<Cost> SparseSource::select(std::span<const Index> rows, std::span<const Index> cols,
                                           bool transposed, Team& /*team*/) const {
  SparseMatrix by_rows = matrix_.select(rows, cols);
  SparseMatrix by_cols = by_rows.transposed();
  if (transposed) std::swap(by_rows, by_cols);
  return std::make_unique<SparseCost>(std::move(by_rows), std::move(by_cols));
}

}  // namespace kantor::simplex
