#include "simplex/dense_smoothing.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/hash.hpp"
#include "core/indices.hpp"
#include "core/quantile.hpp"
#include "core/sort.hpp"
#include "simd/kernels.hpp"
#include "simplex/smoothing.hpp"

namespace kantor::simplex {
namespace {

constexpr int kMostStages = 12;

// Entries of the final kernel, whose rows peak at 1: those that may be in the tree, and those that
// the simplex may want.
constexpr float kLikely = 1e-5F;
constexpr float kListed = 1e-12F;

class DenseSmoothing {
 public:
  DenseSmoothing(const Cost& cost, const Marginals& marginals)
      : rows_(cost.rows()),
        cols_(cost.cols()),
        pitch_(static_cast<Index>(simd::padded(cols_))),
        costs_(cost.entries(all_indices(rows_))),
        kernel_(Size{rows_} * pitch_),
        a_(relative_weights(marginals.a, marginals)),
        b_(relative_weights(marginals.b, marginals)),
        u_(rows_),
        v_(pitch_),
        log_v_(pitch_),
        velocity_(pitch_),
        col_sums_(pitch_) {
    b_.resize(pitch_, 1e-20F);
    for (const float weight : b_) inverse_b_.push_back(1 / weight);
    build_kernel();
  }

  // Cools until few entries matter, or cooling stops helping.
  void run() {
    const int sweeps = static_cast<int>(0.5 * std::sqrt(static_cast<double>(cols_))) + 1;
    const auto enough = static_cast<Size>(1.3 * (rows_ + cols_));
    Size before = std::numeric_limits<Size>::max() / 16;
    for (int stage = 0; stage < kMostStages; ++stage) {
      sweep(stage == 0 ? 3 : sweeps);
      const Size count = simd::kernels().sharpen(kernel_.data(), rows_, pitch_, v_.data(),
                                                 inverse_b_.data(), 1e-3F);
      if (count <= enough || (stage > 1 && 16 * count > 15 * before)) break;
      before = count;
    }
    sweep(sweeps);
  }

  Start start(Watch& watch) const {
    std::vector<Arc> listed;
    std::vector<Keyed<float>> likely;
    listed.reserve(Size{8} * (rows_ + cols_));
    likely.reserve(Size{4} * (rows_ + cols_));
    std::vector<Index> selected(cols_ + 1);
    for (Index row = 0; row < rows_; ++row) {
      const float* entries = kernel_.data() + Size{row} * pitch_;
      Index count = 0;
      for (Index col = 0; col < cols_; ++col) {
        selected[count] = col;
        count += static_cast<Index>(entries[col] > kListed);
      }
      for (const Index col : std::span(selected).first(count)) {
        if (entries[col] > kLikely)
          likely.push_back({-u_[row] * entries[col] * v_[col], static_cast<Index>(listed.size())});
        listed.push_back({row, col, costs_[Size{row} * cols_ + col]});
      }
    }
    sort_by_key(likely, watch);

    Start start{Shortlist(rows_, cols_), std::vector<Arc>(likely.size())};
    std::ranges::transform(likely, start.ranked.begin(),
                           [&](const auto& item) { return listed[item.index]; });
    start.list.add(listed);
    return start;
  }

 private:
  // Takes off each row's least cost and then each column's; what is left sets the temperature.
  void build_kernel() {
    const simd::Kernels& kernels = simd::kernels();
    std::vector<double> f(rows_);
    std::vector<double> g(cols_, kInfinity);
    const std::vector<double> zero(cols_);
    const auto entries_of = [&](Index row) { return costs_.data() + Size{row} * cols_; };
    for (Index row = 0; row < rows_; ++row) {
      f[row] = kernels.row_minima(entries_of(row), zero.data(), cols_, 1, -kInfinity).least;
      kernels.lower_to(entries_of(row), f[row], cols_, g.data());
    }
    replace_unusable(f);
    replace_unusable(g);

    // A low quantile, which penalties do not reach even where they are most of the matrix.
    constexpr Index kSamples = 24;
    std::vector<double> sample;
    sample.reserve(kSamples);
    for (Index k = 0; k < kSamples; ++k) {
      const Index row = pick(0, k, rows_);
      const Index col = pick(1, k, cols_);
      const double excess = entries_of(row)[col] - f[row] - g[col];
      if (excess > 0 && excess < kInfinity) sample.push_back(excess);
    }
    const double scale = sample.empty() ? 1 : std::max(quantile(std::move(sample), 0.3), 1e-290);

    const double inverse = -1 / (0.25 * scale);
    for (Index row = 0; row < rows_; ++row) {
      const double* costs = entries_of(row);
      float* const exponents = kernel_.data() + Size{row} * pitch_;
      for (Index col = 0; col < cols_; ++col) {
        exponents[col] =
            static_cast<float>(std::clamp((costs[col] - f[row] - g[col]) * inverse, -40.0, 0.0));
      }
    }
    kernels.f32.exponentiate(kernel_.data(), std::ssize(kernel_));
    for (Index row = 0; row < rows_; ++row) {
      std::fill_n(kernel_.begin() + Size{row} * pitch_ + cols_, pitch_ - cols_, 0.0F);
    }
  }

  // The kernel holds the plan divided by `b`, so that squaring it does not square the weights.
  void sweep(int sweeps) {
    const simd::Kernels& kernels = simd::kernels();
    v_ = b_;
    std::ranges::fill(log_v_, 0.0F);
    std::ranges::fill(velocity_, 0.0F);
    for (int step = 0; step < sweeps; ++step) {
      std::ranges::fill(col_sums_, 1e-20F);
      kernels.scale_rows(kernel_.data(), rows_, pitch_, a_.data(), v_.data(), u_.data(),
                         col_sums_.data());
      kernels.rescale(ones_.data(), col_sums_.data(), 0.6F, 12, pitch_, velocity_.data(),
                      log_v_.data(), v_.data());
      for (Index col = 0; col < pitch_; ++col) v_[col] *= b_[col];
    }
  }

  Index rows_;
  Index cols_;
  Index pitch_;
  std::vector<double> costs_;
  Aligned<float> kernel_;
  std::vector<float> a_, b_, inverse_b_;
  std::vector<float> u_, v_, log_v_, velocity_;
  std::vector<float> col_sums_;
  std::vector<float> ones_ = std::vector<float>(pitch_, 1);
};

}  // namespace

Start start_by_dense_smoothing(const Cost& cost, const Marginals& marginals, Watch& watch) {
  DenseSmoothing smoothing(cost, marginals);
  smoothing.run();
  return smoothing.start(watch);
}

}  // namespace kantor::simplex
