// Costs other than matrices, as Python passes them.
#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

#include "bindings/arrays.hpp"
#include "costs/cloud.hpp"
#include "costs/sparse.hpp"

namespace kantor::bindings {

// x, y, the metric, p, and the shape of the grid if the points are its cells.
template <class T>
using CloudsArgumentOf = std::tuple<Array<T>, Array<T>, int, double, std::vector<Index>>;
using CloudsArgument = CloudsArgumentOf<double>;

// Usable without the GIL.
template <class T>
class BatchClouds {
 public:
  BatchClouds(const CloudsArgumentOf<T>& argument, const Shape& batch)
      : x_(std::get<0>(argument), batch),
        y_(std::get<1>(argument), batch),
        metric_(static_cast<costs::Metric>(std::get<2>(argument))),
        p_(std::get<3>(argument)),
        shape_(std::get<4>(argument)) {}

  Index rows() const { return x_.extent(0); }
  Index cols() const { return y_.extent(0); }
  Index dims() const { return x_.extent(1); }
  bool is_grid() const { return !shape_.empty(); }
  bool is_shared() const { return x_.is_shared() && y_.is_shared(); }

  costs::CloudsOf<T> operator[](Size problem) const {
    return {x_[problem], y_[problem], metric_, p_, shape_};
  }

 private:
  Batched<T, 2> x_;
  Batched<T, 2> y_;
  costs::Metric metric_;
  double p_;
  std::vector<Index> shape_;
};

// The contiguous arrays of a `costs::SparseMatrix`, and its number of columns.
using SparseArgument = std::tuple<Array<std::int64_t>, Array<Index>, Array<double>, Index>;

inline costs::SparseMatrix read_sparse(const SparseArgument& argument) {
  const auto& [begin, indices, values, cols] = argument;
  return {static_cast<Index>(begin.size() - 1),
          cols,
          {begin.data(), begin.data() + begin.size()},
          {indices.data(), indices.data() + indices.size()},
          {values.data(), values.data() + values.size()}};
}

}  // namespace kantor::bindings
