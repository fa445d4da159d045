// The cost of each entropic problem of a batch, as Python passed it.
#pragma once

#include <memory>
#include <optional>
#include <tuple>
#include <variant>

#include "bindings/cost_arguments.hpp"
#include "core/weights.hpp"
#include "costs/rows.hpp"
#include "sinkhorn/log_kernel.hpp"

namespace kantor::bindings {

// The clouds; epsilon; and the error allowed in a cost. Costs between single-precision points may
// be computed in single precision.
template <class T>
using PointsArgument = std::tuple<CloudsArgumentOf<T>, double, double>;
using CostArgument = std::variant<Array<double>, Array<float>, PointsArgument<double>,
                                  PointsArgument<float>, SparseArgument>;

template <class T>
using Matrices = Batched<T, 2>;

// What a cost is opened for.
enum class Use : std::uint8_t {
  solve,     // a matrix is checked, which takes a pass over it
  products,  // by whatever is fastest
  rows,
};

// One problem's cost, ready to be read. It has a source of rows, a grid or a sparse matrix.
struct OpenCost {
  Status status = Status::ok;
  CostBounds bounds;
  std::unique_ptr<costs::Geometry> geometry;
  std::unique_ptr<costs::RowsSource> source;
  std::optional<costs::SeparableGrid> grid;
  const costs::SparseMatrix* sparse = nullptr;

  // Null if the cost is read as rows.
  std::unique_ptr<sinkhorn::LogKernel> log_kernel() const;
};

// Usable without the GIL.
class CostInput {
 public:
  CostInput(const CostArgument& argument, const Shape& batch);

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  Index dims() const { return dims_; }
  bool is_shared() const { return is_shared_; }

  OpenCost open(Size problem, Use use, Team& team) const;

  // Whether some plan avoids the forbidden pairs.
  bool is_feasible(Size problem, const OpenCost& cost, const Weights& weights, Team& team) const;

 private:
  template <class T>
  void open_points(const costs::CloudsOf<T>& clouds, Use use, Team& team, OpenCost& cost) const;

  std::variant<std::monostate, Matrices<double>, Matrices<float>> matrices_;
  std::variant<std::monostate, BatchClouds<double>, BatchClouds<float>> clouds_;
  std::optional<costs::SparseMatrix> sparse_;
  double epsilon_ = 1;
  double allowed_error_ = 0;
  bool is_shared_ = true;
  Index rows_ = 0;
  Index cols_ = 0;
  Index dims_ = 0;
};

}  // namespace kantor::bindings
