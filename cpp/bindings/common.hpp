// What the CPU and the CUDA extension share: Ctrl-C, the progress bar and the options.
#pragma once

#include <pybind11/pybind11.h>

#include <tuple>

#include "core/totals.hpp"
#include "core/watch.hpp"
#include "sinkhorn/problem.hpp"

namespace kantor::bindings {

// A watch that takes the GIL now and then, for signals and to call `report` unless that is None.
inline Watch watch_signals(const pybind11::object& report) {
  return Watch([&report](std::int64_t problems, std::int64_t steps) {
    const pybind11::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
    if (!report.is_none()) report(problems, steps);
  });
}

// The fields of `WeightOptions` and of `sinkhorn::Settings`, in order.
using WeightArgument = std::tuple<double, bool, bool, double, double>;
using SettingsArgument = std::tuple<double, double, double, double, std::int64_t, bool, bool>;

inline WeightOptions weight_options(const WeightArgument& fields) {
  return std::apply([](auto... values) { return WeightOptions{values...}; }, fields);
}

inline sinkhorn::Settings settings_from(const SettingsArgument& fields) {
  return std::apply([](auto... values) { return sinkhorn::Settings{values...}; }, fields);
}

}  // namespace kantor::bindings
