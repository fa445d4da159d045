#include "bindings/cost_input.hpp"

#include <cmath>

#include "costs/bounds.hpp"
#include "costs/matrix_rows.hpp"
#include "costs/point_rows.hpp"
#include "simplex/dense_cost.hpp"
#include "simplex/sparse_cost.hpp"
#include "simplex/transport.hpp"

namespace kantor::bindings {

CostInput::CostInput(const CostArgument& argument, const Shape& batch) {
  const auto adopt = [&]<class T>(const Array<T>& array) {
    const auto& matrices = matrices_.emplace<Batched<T, 2>>(array, batch);
    rows_ = matrices.extent(0);
    cols_ = matrices.extent(1);
  };
  if (const auto* array = std::get_if<Array<double>>(&argument)) adopt(*array);
  if (const auto* array = std::get_if<Array<float>>(&argument)) adopt(*array);
  if (const auto* points = std::get_if<PointsArgument>(&argument)) {
    const auto& [clouds, epsilon, allowed_error, allows_single] = *points;
    rows_ = clouds_.emplace(clouds, batch).rows();
    cols_ = clouds_->cols();
    epsilon_ = epsilon;
    allowed_error_ = allowed_error;
    allows_single_ = allows_single;
  }
  if (const auto* sparse = std::get_if<SparseArgument>(&argument)) {
    rows_ = sparse_.emplace(read_sparse(*sparse)).rows;
    cols_ = sparse_->cols;
  }
}

std::unique_ptr<sinkhorn::LogKernel> OpenCost::log_kernel() const {
  if (grid) return sinkhorn::make_log_kernel(*grid);
  return sparse != nullptr ? sinkhorn::make_log_kernel(*sparse) : nullptr;
}

namespace {

// Calls `visit` on the matrices, if that is what the cost is.
template <class Matrices, class Visit>
void with_matrix(const Matrices& matrices, Visit visit) {
  if (const auto* wide = std::get_if<Batched<double, 2>>(&matrices)) visit(*wide);
  if (const auto* narrow = std::get_if<Batched<float, 2>>(&matrices)) visit(*narrow);
}

}  // namespace

bool CostInput::is_shared() const {
  bool shared = !clouds_ || clouds_->is_shared();
  with_matrix(matrices_, [&](const auto& matrices) { shared = matrices.is_shared(); });
  return shared;
}

OpenCost CostInput::open(Size problem, Use use, Team& team) const {
  OpenCost cost;
  with_matrix(matrices_, [&]<class T>(const Batched<T, 2>& matrices) {
    if (use == Use::solve) cost.bounds = costs::find_bounds(matrices[problem], team);
    if (cost.bounds.has_invalid) cost.status = Status::invalid_cost;
    cost.source = std::make_unique<costs::MatrixSource<T>>(matrices[problem]);
  });
  if (clouds_) open_points((*clouds_)[problem], use, team, cost);
  if (sparse_) cost.sparse = &*sparse_;
  return cost;
}

void CostInput::open_points(const costs::Clouds& clouds, Use use, Team& team,
                            OpenCost& cost) const {
  const double length = std::pow(epsilon_, 1 / clouds.p);  // the distance that costs one epsilon
  cost.geometry = std::make_unique<costs::Geometry>(costs::read_geometry(clouds, length));
  cost.status = cost.geometry->status;
  if (cost.status != Status::ok) return;
  if (use != Use::rows) cost.grid = costs::separate(*cost.geometry);
  if (cost.grid && sinkhorn::suits_convolutions(*cost.grid, epsilon_)) return;
  cost.grid.reset();
  cost.source = costs::point_source(*cost.geometry, allowed_error_, allows_single_, team);
}

bool CostInput::is_feasible(Size problem, const OpenCost& cost, const Weights& weights,
                            Team& team) const {
  Status status = Status::ok;
  const auto solve = [&](const simplex::CostSource& source) {
    status = solve_transport(source, weights, {}, simplex::Detail::cost_only, team).status;
  };
  if (sparse_) solve(simplex::SparseSource(*sparse_));
  with_matrix(matrices_, [&]<class T>(const Batched<T, 2>& matrices) {
    if (cost.bounds.has_forbidden) solve(simplex::DenseSource<T>(matrices[problem], cost.bounds));
  });
  return status != Status::infeasible;
}

}  // namespace kantor::bindings
