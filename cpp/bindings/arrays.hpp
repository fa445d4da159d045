// NumPy arrays seen as batches of views.
#pragma once

#include <pybind11/numpy.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "core/types.hpp"

namespace kantor::bindings {

namespace py = pybind11;

// Any strides, and never converted: Python has already chosen the type.
template <class T>
using Array = py::array_t<T, 0>;

// In C order, by a copy if need be.
template <class T>
using Contiguous = py::array_t<T, py::array::c_style>;

template <class T>
std::span<const T> view(const Contiguous<T>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

using Shape = std::vector<py::ssize_t>;

inline Size count_of(const Shape& batch) {
  return std::accumulate(batch.begin(), batch.end(), Size{1}, std::multiplies<>());
}

// An array whose leading axes broadcast to a batch. It can be read without the GIL.
template <class T, int CoreAxes>
class Batched {
 public:
  Batched() = default;

  Batched(const Array<T>& array, const Shape& batch) : data_(array.data()) {
    const Size leading = array.ndim() - CoreAxes;
    const auto stride = [&](Size axis) { return array.strides(axis) / Size{sizeof(T)}; };
    for (int axis = 0; axis < CoreAxes; ++axis) {
      extents_[axis] = static_cast<Index>(array.shape(leading + axis));
      strides_[axis] = stride(leading + axis);
    }
    for (Size back = 1; back <= leading; ++back) {
      const bool repeats = array.shape(leading - back) == 1;
      axes_.push_back({batch[batch.size() - back], repeats ? 0 : stride(leading - back)});
    }
  }

  Batched(const std::optional<Array<T>>& array, const Shape& batch)
      : Batched(array ? Batched(*array, batch) : Batched()) {}

  Index extent(int axis) const { return extents_[axis]; }

  // Whether every problem sees the same data.
  bool is_shared() const {
    return std::ranges::all_of(axes_, [](const Axis& axis) { return axis.stride == 0; });
  }

  auto operator[](Size problem) const {
    const T* data = data_;
    for (const Axis& axis : axes_) {
      data += problem % axis.extent * axis.stride;
      problem /= axis.extent;
    }
    if constexpr (CoreAxes == 1) {
      return VectorView<T>{data, extents_[0], strides_[0]};
    } else {
      return MatrixView<T>{data, extents_[0], extents_[1], strides_[0], strides_[1]};
    }
  }

 private:
  struct Axis {
    Size extent;
    Size stride;
  };

  const T* data_ = nullptr;
  Index extents_[CoreAxes]{};
  Size strides_[CoreAxes]{};
  std::vector<Axis> axes_;  // the fastest first
};

// A new C-ordered array with a run of `length` elements for each problem, or with one element.
template <class T>
class Output {
 public:
  explicit Output(const Shape& batch) : array_(batch), data_(array_.mutable_data()) {}

  Output(const Shape& batch, Size length)
      : array_(with_last_axis(batch, length)), data_(array_.mutable_data()), length_(length) {}

  T* operator[](Size problem) const { return data_ + problem * length_; }
  const py::object& array() const { return array_; }

 private:
  static Shape with_last_axis(const Shape& batch, Size length) {
    Shape shape(batch.size() + 1, length);
    std::ranges::copy(batch, shape.begin());
    return shape;
  }

  Array<T> array_;
  T* data_;
  Size length_ = 1;
};

}  // namespace kantor::bindings
