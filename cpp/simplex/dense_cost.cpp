#include "simplex/dense_cost.hpp"

#include "costs/matrix_rows.hpp"
#include "simplex/averaging.hpp"

namespace kantor::simplex {

template <class T>
std::unique_ptr<Coarsening> DenseCost<T>::coarsen(std::span<const double> a,
                                                  std::span<const double> b, Team& team) const {
  return average_blocks<T>(*this, a, b, team);
}

// Most matrices lie in rows, and reading across the grain is slower, so it takes a clearly better
// shape. The strides must not decide: among tied plans, the one found depends on this choice.
template <class T>
bool DenseSource<T>::prefers_transposed(Index rows, Index cols) const {
  constexpr Size kLopsided = 3;
  return cols > kLopsided * rows;
}

template <class T>
std::unique_ptr<Cost> DenseSource<T>::select(std::span<const Index> rows,
                                             std::span<const Index> cols, bool transposed,
                                             Team& /*team*/) const {
  return std::make_unique<DenseCost<T>>(
      costs::MatrixSource<T>(matrix_).select(rows, cols, transposed), bounds_);
}

template class DenseSource<float>;
template class DenseSource<double>;
template class DenseCost<float>;
template class DenseCost<double>;

}  // namespace kantor::simplex
