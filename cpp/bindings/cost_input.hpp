// The cost of each problem of a batch, as Python passed it.
#pragma once

#include <memory>
#include <optional>
#include <tuple>
#include <variant>

#include "bindings/arrays.hpp"
#include "core/weights.hpp"
#include "costs/cloud.hpp"
#include "costs/rows.hpp"

namespace kantor::bindings {

// x, y, the metric and p; the distance that costs one epsilon; the error allowed in a cost; and
// whether single precision may be used.
using PointsArgument = std::tuple<Array<double>, Array<double>, int, double, double, double, bool>;
using CostArgument = std::variant<Array<double>, Array<float>, PointsArgument>;

// One problem's cost, ready to be read.
struct OpenCost {
  Status status = Status::ok;
  CostBounds bounds;
  std::unique_ptr<costs::Geometry> geometry;
  std::unique_ptr<costs::RowsSource> source;
};

// Usable without the GIL.
class CostInput {
 public:
  CostInput(const CostArgument& argument, const Shape& batch);

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  Index dims() const { return x_.extent(1); }
  bool is_shared() const;

  // Checking a matrix takes a pass over it, which only a solve needs.
  OpenCost open(Size problem, bool checks, Team& team) const;

  // Whether some plan avoids the forbidden pairs.
  bool is_feasible(Size problem, const OpenCost& cost, const Weights& weights, Team& team) const;

 private:
  std::variant<std::monostate, Batched<double, 2>, Batched<float, 2>> matrices_;
  Batched<double, 2> x_;
  Batched<double, 2> y_;
  costs::Metric metric_ = costs::Metric::euclidean;
  double p_ = 2;
  double length_ = 1;
  double allowed_error_ = 0;
  bool allows_single_ = false;
  Index rows_ = 0;
  Index cols_ = 0;
};

}  // namespace kantor::bindings
