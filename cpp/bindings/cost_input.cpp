#include "bindings/cost_input.hpp"

#include "costs/bounds.hpp"
#include "costs/matrix_rows.hpp"
#include "costs/point_rows.hpp"
#include "simplex/dense_cost.hpp"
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
    const auto& [x, y, metric, p, length, allowed_error, allows_single] = *points;
    x_ = {x, batch};
    y_ = {y, batch};
    metric_ = static_cast<costs::Metric>(metric);
    p_ = p;
    length_ = length;
    allowed_error_ = allowed_error;
    allows_single_ = allows_single;
    rows_ = x_.extent(0);
    cols_ = y_.extent(0);
  }
}

namespace {

// Calls `use` on the matrices, if that is what the cost is.
template <class Matrices, class Use>
bool with_matrix(const Matrices& matrices, Use use) {
  if (const auto* wide = std::get_if<Batched<double, 2>>(&matrices)) use(*wide);
  if (const auto* narrow = std::get_if<Batched<float, 2>>(&matrices)) use(*narrow);
  return matrices.index() != 0;
}

}  // namespace

bool CostInput::is_shared() const {
  bool shared = x_.is_shared() && y_.is_shared();
  with_matrix(matrices_, [&](const auto& matrices) { shared = matrices.is_shared(); });
  return shared;
}

OpenCost CostInput::open(Size problem, bool checks, Team& team) const {
  OpenCost cost;
  const bool is_matrix = with_matrix(matrices_, [&]<class T>(const Batched<T, 2>& matrices) {
    if (checks) cost.bounds = costs::find_bounds(matrices[problem], team);
    if (cost.bounds.has_invalid) cost.status = Status::invalid_cost;
    cost.source = std::make_unique<costs::MatrixSource<T>>(matrices[problem]);
  });
  if (is_matrix) return cost;

  cost.geometry = std::make_unique<costs::Geometry>(
      costs::read_geometry(x_[problem], y_[problem], metric_, p_, length_));
  cost.status = cost.geometry->status;
  if (cost.status == Status::ok)
    cost.source = costs::point_source(*cost.geometry, allowed_error_, allows_single_, team);
  return cost;
}

bool CostInput::is_feasible(Size problem, const OpenCost& cost, const Weights& weights,
                            Team& team) const {
  Status status = Status::ok;
  with_matrix(matrices_, [&]<class T>(const Batched<T, 2>& matrices) {
    if (!cost.bounds.has_forbidden) return;
    const simplex::DenseSource<T> source(matrices[problem], cost.bounds);
    status = solve_transport(source, weights, {}, simplex::Detail::cost_only, team).status;
  });
  return status != Status::infeasible;
}

}  // namespace kantor::bindings
