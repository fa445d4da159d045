#include "mixtures/divergences.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace kantor::mixtures {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

Size row_start(Size row) { return row * (row + 1) / 2; }

void poll(Blocks blocks, Watch& watch) {
  if (blocks.size >= kLeastWatchedDims) watch.poll();
}

// Solves `L x = column` in place, for the part of a triangle from row and column `first` to `end`.
void substitute(const double* triangle, Size first, Size end, double* column) {
  for (Size i = first; i < end; ++i) {
    const double* const row = triangle + row_start(i);
    column[i] = (column[i] - dot(row + first, column + first, i - first)) / row[i];
  }
}

// Overwrites a covariance with its factor. False unless it is positive definite.
bool cholesky(Blocks blocks, double* triangle, Watch& watch) {
  for (Index block = 0; block < blocks.count; ++block, triangle += blocks.triangle()) {
    for (Size i = 0; i < blocks.size; ++i) {
      poll(blocks, watch);
      double* const row = triangle + row_start(i);
      substitute(triangle, 0, i, row);
      row[i] = std::sqrt(row[i] - dot(row, row, i));
      if (!(row[i] > 0 && row[i] < kInfinity)) return false;
    }
  }
  return true;
}

// Writes the inverse of L, and that of `L L'` with the entries below the diagonal doubled.
void invert(Blocks blocks, const double* factor, double* whitener, double* out,
            std::vector<double>& columns, Watch& watch) {
  const Size size = blocks.size;
  columns.resize(size * size);
  for (Index block = 0; block < blocks.count; ++block, factor += blocks.triangle()) {
    for (Size i = 0; i < size; ++i) {
      poll(blocks, watch);
      double* const column = &columns[i * size];
      std::fill_n(column, size, 0.0);
      column[i] = 1;
      substitute(factor, i, size, column);
      for (Size j = 0; j <= i; ++j) {
        *whitener++ = columns[j * size + i];
        *out++ = (i == j ? 1 : 2) * dot(column + i, &columns[j * size + i], size - i);
      }
    }
  }
}

// Overflow in a substitution can leave NaN.
double or_infinite(double sum) {
  if (std::isnan(sum)) return kInfinity;
  return sum;
}

}  // namespace

Normals::Normals(MatrixView<double> means, MatrixView<double> covariances, Blocks blocks,
                 double tolerance, Formula formula, bool inverted, Watch& watch) {
  const Size dims = blocks.dims();
  const Size size = blocks.size;
  const Size entries = blocks.entries();
  storage_.resize(means.rows * dims + covariances.rows * (4 * entries + dims));
  components_.reserve(means.rows);
  double* next = storage_.data();
  const auto take = [&](Size length) { return std::exchange(next, next + length); };
  Factoriser factoriser(blocks.size, tolerance, watch);
  std::vector<double> square(size * size);

  const auto read = [&](const double* given) {
    double* const covariance = take(entries);
    double* const factor = take(entries);
    double* const whitener = take(entries);
    double* const precision = take(entries);
    double* const scales = take(dims);
    Component result{nullptr, covariance, factor, whitener, inverted ? precision : covariance,
                     scales,  0,          0,      true};
    if (size > 1) {
      // Pivoting tells the rank, as it does for the distances.
      const MatrixView<double> matrix{given, blocks.size, blocks.size, size, 1};
      result.has_density = factoriser.factor(matrix, square.data()) && factoriser.is_regular();
      for (Size i = 0; i < size; ++i) {
        for (Size j = 0; j <= i; ++j)
          covariance[row_start(i) + j] = std::midpoint(given[i * size + j], given[j * size + i]);
      }
    } else {
      std::copy_n(given, entries, covariance);
    }
    std::copy_n(covariance, entries, factor);
    result.has_density = result.has_density && cholesky(blocks, factor, watch);
    if (!result.has_density || formula != Formula::kl) return result;

    if (inverted) invert(blocks, factor, whitener, precision, square, watch);
    for (Size k = 0; k < dims; ++k) {
      const Size diagonal = k / size * blocks.triangle() + row_start(k % size + 1) - 1;
      const double logarithm = 2 * std::log(factor[diagonal]);
      result.log_determinant += logarithm;
      result.log_size += std::abs(logarithm);
      scales[k] = std::sqrt(result.terms[diagonal]);
    }
    return result;
  };

  Component shape{};
  for (Index k = 0; k < means.rows; ++k) {
    if (k < covariances.rows) shape = read(covariances.row(k));
    Component& component = components_.emplace_back(shape);
    double* const mean = take(dims);
    component.mean = mean;
    for (Index i = 0; i < means.cols; ++i) {
      mean[i] = means(k, i);
      component.has_density = component.has_density && std::isfinite(mean[i]);
    }
  }
}

Divergence::Divergence(Formula formula, Blocks blocks, Watch& watch)
    : formula_(formula),
      blocks_(blocks),
      watch_(watch),
      column_(blocks.dims()),
      middle_(formula == Formula::hellinger ? blocks.entries() : 0) {}

double Divergence::operator()(const Normals::Component& first, const Normals::Component& second) {
  if (!first.has_density || !second.has_density) return kNaN;
  if (formula_ == Formula::kl) return kl(first, second);
  if (formula_ == Formula::hellinger) return hellinger(first, second);
  if (mismatch(first.factor, second.factor) >= 1e-26) return -1;
  return std::sqrt(shift(first.mean, second.mean, second.factor));
}

// The textbook's formula takes no matrix product for each pair, but cancels. It is used unless it
// loses four digits.
double Divergence::kl(const Normals::Component& first, const Normals::Component& second) {
  const auto dims = static_cast<double>(blocks_.dims());
  double apart = 0;
  const double* whitener = second.whitener;
  for (Size start = 0; start < blocks_.dims(); start += blocks_.size) {
    for (Size i = start; i < start + blocks_.size; ++i) {
      double sum = 0;
      for (Size j = start; j <= i; ++j) sum += *whitener++ * (first.mean[j] - second.mean[j]);
      apart += sum * sum;
    }
  }
  const double twice = dot(first.terms, second.terms, blocks_.entries()) - dims + apart +
                       (second.log_determinant - first.log_determinant);
  const double scale = dot(first.scales, second.scales, blocks_.dims());
  const double size = scale * scale / blocks_.count + dims + first.log_size + second.log_size;
  if (twice > 1e-4 * size && twice < kInfinity) return twice / 2;
  return shift(first.mean, second.mean, second.factor) / 2 +
         mismatch(first.factor, second.factor) / 2;
}

// Bhattacharyya's distance is the mean KL divergence of the two Gaussians from the one with the
// mean of their parameters. Computed so, it has no difference of log determinants.
double Divergence::hellinger(const Normals::Component& first, const Normals::Component& second) {
  double* const middle = middle_.data();
  for (Size k = 0; k < blocks_.entries(); ++k)
    middle[k] = std::midpoint(first.covariance[k], second.covariance[k]);
  if (!cholesky(blocks_, middle, watch_)) return kNaN;
  const double unlike = mismatch(first.factor, middle) + mismatch(second.factor, middle);
  return -std::expm1(-shift(first.mean, second.mean, middle) / 8 - unlike / 4);
}

double Divergence::shift(const double* x, const double* y, const double* reference) {
  double* const column = column_.data();
  for (Size k = 0; k < blocks_.dims(); ++k) column[k] = x[k] - y[k];
  for (Size block = 0; block < blocks_.count; ++block)
    substitute(reference + block * blocks_.triangle(), 0, blocks_.size,
               column + block * blocks_.size);
  return or_infinite(dot(column, column, blocks_.dims()));
}

double Divergence::mismatch(const double* factor, const double* reference) {
  double* const column = column_.data();
  const Size size = blocks_.size;
  double sum = 0;
  for (Index block = 0; block < blocks_.count; ++block) {
    for (Size j = 0; j < size; ++j) {
      poll(blocks_, watch_);
      // A column of W - I.
      for (Size i = j; i < size; ++i)
        column[i] = factor[row_start(i) + j] - reference[row_start(i) + j];
      substitute(reference, j, size, column);
      const Size diagonal = row_start(j) + j;
      const double excess = column[j];
      const double logarithm = excess > -0.5
                                   ? std::log1p(excess)
                                   : std::log(factor[diagonal]) - std::log(reference[diagonal]);
      sum += 2 * (excess - logarithm) + dot(column + j, column + j, size - j);
    }
    factor += blocks_.triangle();
    reference += blocks_.triangle();
  }
  return or_infinite(sum);
}

}  // namespace kantor::mixtures
