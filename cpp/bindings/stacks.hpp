// Functions on stacks of vectors or matrices, whose leading axes broadcast as in a NumPy gufunc.
#pragma once

#include <algorithm>

#include "bindings/call.hpp"

namespace kantor::bindings {

// The most items that a thread takes at a time.
inline constexpr Size kRun = 32;

// Python has checked that the axes fit.
inline Shape leading_axes(const py::array& first, const py::array& second, Size core_axes) {
  Shape shape(std::max(first.ndim(), second.ndim()) - core_axes, 1);
  for (const py::array* array : {&first, &second}) {
    const Size axes = array->ndim() - core_axes;
    for (Size axis = 0; axis < axes; ++axis) {
      if (array->shape(axis) != 1) shape[std::ssize(shape) - axes + axis] = array->shape(axis);
    }
  }
  return shape;
}

// Calls `work(begin, end, watch)` on runs that cover `count` items.
template <class Work>
void for_each_run(const Call& call, Size count, double work_each, Work work) {
  const Size length = work_each > 1e5 ? kRun / 8 : kRun;
  without_gil(call, [&](Team& team) {
    const int workers = team.workers_for(static_cast<double>(count) * work_each);
    team.run((count + length - 1) / length, workers, [&](Size run, int) {
      team.watch().poll();
      work(run * length, std::min(count, (run + 1) * length), team.watch());
    });
  });
}

void bind_gaussians(py::module_& module);

}  // namespace kantor::bindings
