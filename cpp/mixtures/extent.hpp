// Where a cloud of points lies, unmoved by a few far outliers.
#pragma once

#include "core/types.hpp"

namespace kantor::mixtures {

// Writes the mean of the row-major points that are no outliers, and returns about the mean squared
// distance to it, which is not finite if squares overflow.
double measure_extent(MatrixView<double> points, double* centre);

}  // namespace kantor::mixtures
