#include "mixtures/extent.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

namespace kantor::mixtures {
namespace {

// A point is an outlier beyond this many times the squared radius that holds nine points in ten.
constexpr double kFar = 100;

// The mean of the points whose squared radius is at most `limit`. It is measured from the first of
// them, since the rounding of a long sum far from the origin would pass for spread.
void mean_within(MatrixView<double> points, const std::vector<double>& radii, double limit,
                 double* mean) {
  const auto is_inside = [&](double radius) { return !(radius > limit); };
  const double share = 1 / static_cast<double>(std::ranges::count_if(radii, is_inside));
  const auto first = static_cast<Index>(std::ranges::find_if(radii, is_inside) - radii.begin());
  const double* const origin = points.row(first);
  std::fill_n(mean, points.cols, 0.0);
  for (Index i = first; i < points.rows; ++i) {
    if (!is_inside(radii[i])) continue;
    const double* const point = points.row(i);
    // Halves cannot overflow in the difference.
    for (Index k = 0; k < points.cols; ++k) mean[k] += share * (point[k] / 2 - origin[k] / 2);
  }
  for (Index k = 0; k < points.cols; ++k) mean[k] = origin[k] + mean[k] + mean[k];
}

// Writes the squared distances from a centre, and returns their ninth decile.
double measure_radii(MatrixView<double> points, const double* centre, std::vector<double>& radii) {
  for (Index i = 0; i < points.rows; ++i) {
    radii[i] = std::transform_reduce(centre, centre + points.cols, points.row(i), 0.0, std::plus(),
                                     [](double x, double y) { return (x - y) * (x - y); });
  }
  std::vector<double> ranked = radii;
  const double place = 0.9 * (points.rows - 1);
  const double rank = std::floor(place);
  const auto low = ranked.begin() + static_cast<Size>(rank);
  std::ranges::nth_element(ranked, low);
  if (place == rank || std::isinf(*low)) return *low;
  return *low + (place - rank) * (*std::min_element(low + 1, ranked.end()) - *low);
}

// The squared distance that rounding may put between points. A constant coordinate adds none.
double squared_rounding(MatrixView<double> points, const std::vector<double>& centre) {
  double sum = 0;
  for (Index k = 0; k < points.cols; ++k) {
    Index i = 0;
    while (i < points.rows && points(i, k) == centre[k]) ++i;
    if (i < points.rows) sum += (1e-13 * centre[k]) * (1e-13 * centre[k]);
  }
  return sum;
}

}  // namespace

double measure_extent(MatrixView<double> points, double* centre) {
  std::vector<double> radii(points.rows);
  std::vector<double> core(points.cols);
  mean_within(points, radii, 0, centre);
  const double first_limit = measure_radii(points, centre, radii);
  mean_within(points, radii, first_limit, core.data());
  const double limit = measure_radii(points, core.data(), radii);

  const double rounding = squared_rounding(points, core);
  double clipped = 0;
  double whole = 0;
  for (const double radius : radii) {
    clipped += std::min(radius, limit) / points.rows;
    whole += radius / points.rows;
  }
  if (std::isinf(clipped)) return clipped;
  // Where nine points in ten coincide, the others count in full; where all do, nothing does.
  if (clipped <= rounding) return whole > rounding ? whole : 0;
  if (std::ranges::max(radii) > kFar * limit) mean_within(points, radii, kFar * limit, centre);
  return clipped;
}

}  // namespace kantor::mixtures
