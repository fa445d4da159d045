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

// The clouds; epsilon; the error allowed in a cost; and whether single precision may be used.
using PointsArgument = std::tuple<CloudsArgument, double, double, bool>;
using CostArgument = std::variant<Array<double>, Array<float>, PointsArgument, SparseArgument>;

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
  Index dims() const { return clouds_ ? clouds_->dims() : 0; }
  bool is_shared() const;

  OpenCost open(Size problem, Use use, Team& team) const;

  // Whether some plan avoids the forbidden pairs.
  bool is_feasible(Size problem, const OpenCost& cost, const Weights& weights, Team& team) const;

 private:
  void open_points(const costs::Clouds& clouds, Use use, Team& team, OpenCost& cost) const;

  std::variant<std::monostate, Batched<double, 2>, Batched<float, 2>> matrices_;
  std::optional<BatchClouds> clouds_;
  std::optional<costs::SparseMatrix> sparse_;
  double epsilon_ = 1;
  double allowed_error_ = 0;
  bool allows_single_ = false;
  Index rows_ = 0;
  Index cols_ = 0;
};

}  // namespace kantor::bindings
