#include "labels/rows.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace kantor::labels {
namespace {

constexpr double kLeastShare = 1e-300;

// Zeros are passed over this many at a time.
constexpr Index kStride = 16;

template <class Real>
Index count_positive(const Real* masses, Index length) {
  Index count = 0;
  for (Index i = 0; i < length; ++i) count += masses[i] > 0 ? 1 : 0;
  return count;
}

}  // namespace

template <class Real>
bool count_entries(MatrixView<Real> rows, std::int64_t* starts) {
  starts[0] = 0;
  for (Index k = 0; k < rows.rows; ++k) {
    const Real* const row = rows.row(k);
    Index faults = 0;
    for (Index i = 0; i < rows.cols; ++i)
      faults += (row[i] >= 0 ? 0 : 1) + (row[i] > std::numeric_limits<Real>::max() ? 1 : 0);
    if (faults > 0) return false;
    starts[k + 1] = starts[k] + count_positive(row, rows.cols);
  }
  return true;
}

template <class Real>
void list_entries(MatrixView<Real> rows, const std::int64_t* starts, std::int64_t* labels,
                  double* masses) {
  for (Index k = 0; k < rows.rows; ++k) {
    const Real* const row = rows.row(k);
    std::int64_t next = starts[k];
    const std::int64_t end = starts[k + 1];
    if (end - next == rows.cols) {
      std::iota(labels + next, labels + end, std::int64_t{0});
      std::copy_n(row, rows.cols, masses + next);
      continue;
    }
    for (Index first = 0; first < rows.cols && next < end; first += kStride) {
      if (first + kStride <= rows.cols && count_positive(row + first, kStride) == 0) continue;
      // Every entry is written, and a zero is overwritten: a branch would often be mispredicted.
      for (Index i = first; i < std::min(first + kStride, rows.cols) && next < end; ++i) {
        labels[next] = i;
        masses[next] = row[i];
        next += row[i] > 0 ? 1 : 0;
      }
    }
  }
}

bool normalise(std::span<const std::int64_t> starts, double* masses) {
  for (Size k = 0; k + 1 < std::ssize(starts); ++k) {
    const std::int64_t end = starts[k + 1];
    const double total = std::reduce(masses + starts[k], masses + end);
    if (total == kInfinity) return false;
    for (std::int64_t j = starts[k]; j < end; ++j)
      masses[j] = std::max(masses[j] / total, kLeastShare);
  }
  return true;
}

template bool count_entries(MatrixView<float>, std::int64_t*);
template bool count_entries(MatrixView<double>, std::int64_t*);
template void list_entries(MatrixView<float>, const std::int64_t*, std::int64_t*, double*);
template void list_entries(MatrixView<double>, const std::int64_t*, std::int64_t*, double*);

}  // namespace kantor::labels
