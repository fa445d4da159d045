#include "bindings/cost_input.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "costs/bounds.hpp"
#include "costs/matrix_rows.hpp"
#include "costs/point_rows.hpp"
#include "simplex/dense_cost.hpp"
#include "simplex/sparse_cost.hpp"
#include "simplex/transport.hpp"

namespace kantor::bindings {
namespace {

// Calls `visit` on what the variant holds, if that is a `Kind` of doubles or of floats.
template <template <class> class Kind, class Variant, class Visit>
void in_either_width(const Variant& variant, Visit visit) {
  if (const auto* wide = std::get_if<Kind<double>>(&variant)) visit(*wide);
  if (const auto* narrow = std::get_if<Kind<float>>(&variant)) visit(*narrow);
}

// Whether the points are scaled down so far, to suit epsilon, that no distance can be squared.
template <class T>
bool distances_vanish(const costs::CloudsOf<T>& clouds, const costs::Geometry& geometry) {
  if (geometry.exponent >= 0 || clouds.metric == costs::Metric::cosine) return false;
  double extent = 0;
  for (const MatrixView<T>& cloud : {clouds.x, clouds.y}) {
    for (Index k = 0; k < cloud.rows; ++k) {
      for (Index dim = 0; dim < cloud.cols; ++dim)
        extent = std::max(extent, std::abs(double{cloud(k, dim)} - clouds.x(0, dim)));
    }
  }
  return extent > 0 && std::ldexp(extent, geometry.exponent) < 0x1p-520;
}

}  // namespace

CostInput::CostInput(const CostArgument& argument, const Shape& batch) {
  in_either_width<Array>(argument, [&]<class T>(const Array<T>& array) {
    const auto& matrices = matrices_.emplace<Matrices<T>>(array, batch);
    rows_ = matrices.extent(0);
    cols_ = matrices.extent(1);
    is_shared_ = matrices.is_shared();
  });
  in_either_width<PointsArgument>(argument, [&]<class T>(const PointsArgument<T>& points) {
    const auto& clouds = clouds_.emplace<BatchClouds<T>>(std::get<0>(points), batch);
    rows_ = clouds.rows();
    cols_ = clouds.cols();
    dims_ = clouds.dims();
    is_shared_ = clouds.is_shared();
    epsilon_ = std::get<1>(points);
    allowed_error_ = std::get<2>(points);
  });
  if (const auto* sparse = std::get_if<SparseArgument>(&argument)) {
    rows_ = sparse_.emplace(read_sparse(*sparse)).rows;
    cols_ = sparse_->cols;
  }
}

std::unique_ptr<sinkhorn::LogKernel> OpenCost::log_kernel() const {
  if (grid) return sinkhorn::make_log_kernel(*grid);
  return sparse != nullptr ? sinkhorn::make_log_kernel(*sparse) : nullptr;
}

OpenCost CostInput::open(Size problem, Use use, Team& team) const {
  OpenCost cost;
  in_either_width<Matrices>(matrices_, [&]<class T>(const Matrices<T>& matrices) {
    if (use == Use::solve) cost.bounds = costs::find_bounds(matrices[problem], team);
    if (cost.bounds.has_invalid) cost.status = Status::invalid_cost;
    cost.source = std::make_unique<costs::MatrixSource<T>>(matrices[problem]);
  });
  in_either_width<BatchClouds>(
      clouds_, [&](const auto& clouds) { open_points(clouds[problem], use, team, cost); });
  if (sparse_) cost.sparse = &*sparse_;
  return cost;
}

template <class T>
void CostInput::open_points(const costs::CloudsOf<T>& clouds, Use use, Team& team,
                            OpenCost& cost) const {
  const double length = std::pow(epsilon_, 1 / clouds.p);  // the distance that costs one epsilon
  cost.geometry = std::make_unique<costs::Geometry>(costs::read_geometry(clouds, length, &team));
  cost.status = cost.geometry->status;
  if (cost.status == Status::ok && distances_vanish(clouds, *cost.geometry))
    cost.status = Status::out_of_range;
  if (cost.status != Status::ok) return;
  if (use != Use::rows) cost.grid = costs::separate(*cost.geometry);
  if (cost.grid && sinkhorn::suits_convolutions(*cost.grid, epsilon_)) return;
  cost.grid.reset();
  cost.source = costs::point_source(*cost.geometry, allowed_error_, std::is_same_v<T, float>, team);
}

bool CostInput::is_feasible(Size problem, const OpenCost& cost, const Weights& weights,
                            Team& team) const {
  Status status = Status::ok;
  const auto solve = [&](const simplex::CostSource& source) {
    status = solve_transport(source, weights, {}, simplex::Detail::cost_only, team).status;
  };
  if (sparse_) solve(simplex::SparseSource(*sparse_));
  in_either_width<Matrices>(matrices_, [&]<class T>(const Matrices<T>& matrices) {
    if (cost.bounds.has_forbidden) solve(simplex::DenseSource<T>(matrices[problem], cost.bounds));
  });
  return status != Status::infeasible;
}

}  // namespace kantor::bindings
