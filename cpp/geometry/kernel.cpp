#include "geometry/kernel.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "core/buffer.hpp"
#include "core/flush.hpp"
#include "geometry/blur.hpp"
#include "simd/kernels.hpp"
#include "sinkhorn/log_kernel.hpp"

namespace kantor::geometry {
namespace {

using simd::kTile;
using simd::padded;

// Terms under 1e-307 are lost to underflow, which cannot show in a sum above this.
constexpr double kLeastSum = 1e-280;

// The rows that a thread takes at a time.
constexpr Index kRun = 8 * kTile;

// Sums along the rows of a matrix: by products with its exponential where those keep their digits,
// and otherwise about the row's own greatest term.
class RowSums {
 public:
  explicit RowSums(MatrixView<double> cost)
      : cost_(cost),
        pitch_(padded(cost.cols)),
        zeros_(pitch_),
        least_(cost.rows),
        gibbs_(make_buffer<double>(cost.rows * pitch_)) {
    for (Index i = 0; i < cost.rows; ++i) least_[i] = least_of(i, zeros_.data());
  }

  void set_epsilon(double epsilon) {
    epsilon_ = epsilon;
    for (Index i = 0; i < cost_.rows; ++i)
      exponentiate(i, zeros_.data(), least_[i], &gibbs_[i * pitch_]);
  }

  void reduce(Index count, const double* h, double* lse, Team& team) {
    scale(count, h);
    for_each_run(count, team,
                 [&](Index first, Index height) { reduce_rows(first, height, count, lse); });
  }

  void multiply(const double* factors, double* product, Team& team) const {
    for_each_run(1, team, [&](Index first, Index height) {
      for (Index i = first; i < first + height; i += kTile) {
        kernels_.f64.dots(&gibbs_[i * pitch_], std::min(kTile, first + height - i), pitch_, factors,
                          product + i);
      }
      for (Index i = first; i < first + height; ++i) {
        if (least_[i] != 0) product[i] *= std::exp(-least_[i] / epsilon_);
      }
    });
  }

 private:
  template <class Body>
  void for_each_run(Index count, Team& team, Body body) const {
    const int workers = team.workers_for(0.5 * count * cost_.rows * cost_.cols);
    team.run((cost_.rows - 1) / kRun + 1, workers, [&](Size run, int) {
      team.watch().poll();
      const FlushSubnormals flush;
      const auto first = static_cast<Index>(run * kRun);
      body(first, std::min(kRun, cost_.rows - first));
    });
  }

  double least_of(Index row, const double* g) const {
    return kernels_.row_minima(cost_.row(row), g, cost_.cols, 1, -kInfinity).least;
  }

  void exponentiate(Index row, const double* g, double least, double* out) const {
    kernels_.f64.gibbs(cost_.row(row), g, cost_.cols, least, 1 / epsilon_, out, cost_.row(row));
  }

  void scale(Index count, const double* h) {
    tops_.resize(count);
    potentials_.resize(count * pitch_);
    scalings_.resize(count * pitch_);
    for (Size s = 0; s < count; ++s, h += cost_.cols) {
      tops_[s] = -kernels_.row_minima(zeros_.data(), h, cost_.cols, 1, -kInfinity).least;
      kernels_.f64.gibbs(zeros_.data(), h, cost_.cols, -tops_[s], 1, &scalings_[s * pitch_], h);
      for (Index j = 0; j < cost_.cols; ++j) potentials_[s * pitch_ + j] = epsilon_ * h[j];
    }
  }

  void reduce_rows(Index first, Index height, Index count, double* lse) const {
    for (Index i = first; i < first + height; i += kTile) {
      for (Size s = 0; s < count; ++s) {
        kernels_.f64.dots(&gibbs_[i * pitch_], std::min(kTile, first + height - i), pitch_,
                          &scalings_[s * pitch_], lse + s * cost_.rows + i);
      }
    }
    Aligned<double> terms;
    for (Size s = 0; s < count; ++s) {
      double* const sums = lse + s * cost_.rows + first;
      std::array<double, kRun> offsets;
      for (Index k = 0; k < height; ++k) {
        offsets[k] = tops_[s] - least_[first + k] / epsilon_;
        if (sums[k] >= kLeastSum) continue;
        const double* const g = &potentials_[s * pitch_];
        const double least = least_of(first + k, g);
        terms.resize(pitch_);
        exponentiate(first + k, g, least, terms.data());
        sums[k] = kernels_.moments(terms.data(), zeros_.data(), zeros_.data(), cost_.cols).sum;
        offsets[k] = -least / epsilon_;
      }
      kernels_.logarithm(sums, height);
      for (Index k = 0; k < height; ++k) sums[k] += offsets[k];
    }
  }

  const simd::Kernels& kernels_ = simd::kernels();
  MatrixView<double> cost_;
  Size pitch_;
  double epsilon_ = 0;
  Aligned<double> zeros_;
  std::vector<double> least_;
  Buffer<double> gibbs_;  // `exp((least[i] - C[i, j]) / epsilon)`

  // Of each histogram: the greatest h, `epsilon * h` and `exp(h - top)`.
  std::vector<double> tops_;
  Aligned<double> potentials_, scalings_;
};

bool is_symmetric(MatrixView<double> cost) {
  if (cost.rows != cost.cols) return false;
  // A tile of rows at a time uses the whole of each cache line in their columns.
  for (Index first = 0; first < cost.rows; first += kTile) {
    const Index last = std::min(first + kTile, cost.rows);
    for (Index j = 0; j < last; ++j) {
      for (Index i = first; i < last; ++i) {
        if (cost(i, j) != cost(j, i)) return false;
      }
    }
  }
  return true;
}

class DenseKernel : public StackKernel {
 public:
  explicit DenseKernel(MatrixView<double> cost) {
    sides_.emplace_back(cost);
    if (is_symmetric(cost)) return;
    transpose_ = reserved<double>(Size{cost.rows} * cost.cols);
    for (Index j = 0; j < cost.cols; ++j) {
      for (Index i = 0; i < cost.rows; ++i) transpose_.push_back(cost(i, j));
    }
    sides_.emplace_back(MatrixView<double>{transpose_.data(), cost.cols, cost.rows, cost.rows});
  }

  void set_epsilon(double epsilon) override {
    for (RowSums& side : sides_) side.set_epsilon(epsilon);
  }

  void reduce(bool transposed, Index count, const double* h, double* lse, Team& team) override {
    (transposed ? sides_.back() : sides_.front()).reduce(count, h, lse, team);
  }

  void multiply(const double* factors, double* product, Team& team) override {
    sides_.front().multiply(factors, product, team);
  }

 private:
  std::vector<double> transpose_;
  std::vector<RowSums> sides_;
};

class SeparableKernel : public StackKernel {
 public:
  explicit SeparableKernel(const costs::SeparableGrid& grid)
      : cells_(grid.cells), kernel_(sinkhorn::make_log_kernel(grid)), blur_(grid) {}

  void set_epsilon(double epsilon) override { epsilon_ = epsilon; }

  void reduce(bool transposed, Index count, const double* h, double* lse, Team& team) override {
    for (Size s = 0; s < count; ++s) {
      team.watch().poll();
      kernel_->reduce({transposed, epsilon_, h + s * cells_, lse + s * cells_}, team);
    }
  }

  void multiply(const double* factors, double* product, Team& team) override {
    blur_.apply(epsilon_, factors, product, team);
  }

 private:
  Size cells_;
  std::unique_ptr<sinkhorn::LogKernel> kernel_;
  Blur blur_;
  double epsilon_ = 0;
};

}  // namespace

std::unique_ptr<StackKernel> make_stack_kernel(MatrixView<double> cost) {
  return std::make_unique<DenseKernel>(cost);
}

std::unique_ptr<StackKernel> make_stack_kernel(const costs::SeparableGrid& grid) {
  return std::make_unique<SeparableKernel>(grid);
}

}  // namespace kantor::geometry
