// Targets that come with a mass for every label.
#pragma once

#include <cstdint>
#include <span>

#include "core/types.hpp"

namespace kantor::labels {

// Fills in where the entries of each row will start, and where the last ends. False if a mass is
// negative or not finite.
template <class Real>
bool count_entries(MatrixView<Real> rows, std::int64_t* starts);

// Lists the entries that are not zero.
template <class Real>
void list_entries(MatrixView<Real> rows, const std::int64_t* starts, std::int64_t* labels,
                  double* masses);

// Scales each compressed row to total 1, and keeps its masses positive. False if a total overflows.
bool normalise(std::span<const std::int64_t> starts, double* masses);

}  // namespace kantor::labels
