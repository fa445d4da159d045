// Quantiles, as scales that outliers do not move.
#pragma once

#include <algorithm>
#include <vector>

#include "core/types.hpp"

namespace kantor {

// `level` is at least 0 and less than 1. There is at least one value, and none is NaN.
inline double quantile(std::vector<double> values, double level) {
  const auto place = values.begin() + static_cast<Size>(level * static_cast<double>(values.size()));
  std::ranges::nth_element(values, place);
  return *place;
}

}  // namespace kantor
