// Sinkhorn's iteration for problems that share a kernel, one in each lane of a register, so that a
// sweep is two matrix products. No lane affects another. Part of kernels.cpp.
#pragma once

#include "simd/level/label_masses.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

// Smaller numbers are flushed to zero.
template <class Real>
constexpr Real kSmallest = static_cast<Real>(sizeof(Real) == 4 ? 1e-37 : 1e-306);

// The kernel and the scalings are each raised by this many bits, to use the range above 1 too.
template <class Real>
constexpr Real kHeadroom = sizeof(Real) == 4 ? 40 : 330;

template <class Real>
[[gnu::always_inline]] inline xsimd::batch<Real> raised_exp(xsimd::batch<Real> exponent) {
  return exp2_or_zero(exponent * static_cast<Real>(1 / kLn2) + kHeadroom<Real>);
}

template <class Real>
Real lane_kernel(const Real* costs, Index j, Index labels, double lowest, double epsilon,
                 Real* kernel) {
  using Batch = xsimd::batch<Real>;
  const Size size = padded(labels);
  Real* const row = kernel + j / kLabelBlock * kLabelBlock * size + j % kLabelBlock * kLabelBlock;
  const Batch lanes = lane_numbers<Real>();
  Batch total(1);
  for (Size i = 0; i < size; i += Batch::size) {
    const Batch saving = static_cast<Real>(lowest) - Batch::load_unaligned(costs + i);
    const Batch entry = raised_exp(xsimd::min(saving, Batch(0)) * static_cast<Real>(1 / epsilon));
    entry.store_unaligned(row + i / kLabelBlock * kLabelBlock * kLabelBlock + i % kLabelBlock);
    total += xsimd::select(lanes + static_cast<Real>(i) < Batch(static_cast<Real>(labels)), entry,
                           Batch(0));
  }
  return static_cast<Real>(-__builtin_log(xsimd::reduce_add(total)));
}

// `out[i] = sum_j kernel[j, i] in[j]`, or `out[j] = sum_i kernel[j, i] in[i]` if `ToColumns`.
template <bool ToColumns, class Real>
void lane_product(const Real* kernel, Size size, const xsimd::batch<Real>* in,
                  xsimd::batch<Real>* out) {
  using Batch = xsimd::batch<Real>;
  constexpr int kSums = kRegisters / 2;
  constexpr Size kOutStep = ToColumns ? kLabelBlock : 1;
  constexpr Size kInStep = ToColumns ? 1 : kLabelBlock;
  const Size out_stride = ToColumns ? size : kLabelBlock;
  const Size in_stride = ToColumns ? kLabelBlock : size;
  for (Size first = 0; first < size; first += kSums) {
    const Size within = first % kLabelBlock;
    const Real* const band = kernel + (first - within) * out_stride + within * kOutStep;
    Batch sums[kSums];
    for (Batch& sum : sums) sum = Batch(0);
    for (Size block = 0; block < size; block += kLabelBlock) {
#pragma GCC unroll 1
      for (Size k = 0; k < kLabelBlock; ++k) {
        const Real* const entries = band + block * in_stride + k * kInStep;
#pragma GCC unroll 16
        for (int r = 0; r < kSums; ++r)
          sums[r] = xsimd::fma(Batch(entries[r * kOutStep]), in[block + k], sums[r]);
      }
    }
#pragma GCC unroll 16
    for (int r = 0; r < kSums; ++r) out[first + r] = sums[r];
  }
}

// The column scalings are b exp(y). Steps in y are mixed by Anderson's method, and a mixed step
// that lowers the dual is taken back.
template <class Real>
class LaneIteration {
  using Batch = xsimd::batch<Real>;
  using Mask = Batch::batch_bool_type;
  static constexpr int kMemory = kLaneMemory;
  static constexpr Real kRounding = static_cast<Real>(sizeof(Real) == 4 ? 1.2e-7 : kEpsilon);
  static constexpr Real kSettling = static_cast<Real>(1000 * kRounding);
  static constexpr Real kMostLeverage = 1000;

 public:
  explicit LaneIteration(const Lanes<Real>& lanes) : lanes_(lanes), size_(lanes.size) {
    for (Size j = 0; j < size_; ++j) {
      y_[j] = Batch(lanes.start[j]);
      u_[j] = col_sums_[j] = bases_[j] = Batch(0);
      factors_[j] = Batch(1);
    }
  }

  void run(Real tolerance, int most_sweeps, void (*poll)(void*), void* context) {
    Mask is_active(true);
    Mask is_mixed(false);
    Mask has_history(false);
    Batch accepted_dual(0);
    Batch result(static_cast<Real>(__builtin_nan("")));
    for (int count = 0; count < most_sweeps; ++count) {
      poll(context);
      // Potentials that still move far on a small error are weakly tied, and need a smaller one.
      const Batch wanted = xsimd::select(moved_ > Batch(kMostLeverage * tolerance),
                                         Batch(tolerance / 8), Batch(tolerance));
      const Sweep now = sweep(is_active, wanted);
      const Mask is_reliable = now.flushed <= wanted / 16;
      const Mask is_solved = is_active & is_reliable & (now.error <= wanted);
      const Mask is_rejected = is_mixed & ~(is_reliable & (now.dual >= accepted_dual - now.noise));
      result = xsimd::select(is_solved, now.potentials, result);
      is_active = is_active & ~is_solved & (is_reliable | is_rejected);
      if (xsimd::none(is_active)) break;

      accepted_dual = xsimd::select(is_rejected, accepted_dual, now.dual);
      is_mixed = has_history & ~is_rejected;
      has_history = ~is_rejected;
      // An easy problem ends before the history, which is most of the memory, is ever touched.
      if (count == 0) {
        step_plainly(is_active);
        continue;
      }
      if (count == 1) clear_history();
      if (xsimd::any(is_rejected)) forget(is_rejected);
      remember(count % kMemory, is_mixed, is_rejected);
      advance(is_active);
      const Mask is_settling = is_active & (now.error < Batch(kSettling)) & (headroom_ > Batch(0));
      if (xsimd::any(is_settling)) anchor(is_settling);
    }
    result.store_aligned(lanes_.potentials);
  }

 private:
  struct Sweep {
    Batch potentials, dual, noise, error;
    Batch flushed;  // a bound on the mass of the plan that underflow has hidden
  };

  Batch highest() const {
    Batch top(static_cast<Real>(-kInfinity));
    for (Size j = 0; j < size_; ++j)
      top = xsimd::select(b_[j] > Batch(0), xsimd::max(top, bases_[j] + y_[j]), top);
    return top;
  }

  // The exponential of `bases_[j] + y_[j] - top`, raised by the headroom.
  Batch scaling(Size j, Batch top) const {
    const Batch power = xsimd::fma(y_[j] - top, Batch(static_cast<Real>(1 / kLn2)), headroom_);
    return xsimd::select(b_[j] > Batch(0), factors_[j] * exp2_or_zero(power), Batch(0));
  }

  // The last steps are far smaller than the rounding of a large potential. So once a lane is nearly
  // solved, its potentials are moved into fixed factors, and `y` starts again from zero.
  void anchor(Mask lanes) {
    const Batch top = highest();
    for (Size j = 0; j < size_; ++j) {
      factors_[j] = xsimd::select(lanes, scaling(j, top), factors_[j]);
      bases_[j] = xsimd::select(lanes, y_[j] - top, bases_[j]);
      images_[j] = xsimd::select(lanes, images_[j] - y_[j], images_[j]);
      y_[j] = xsimd::select(lanes, Batch(0), y_[j]);
    }
    headroom_ = xsimd::select(lanes, Batch(0), headroom_);
  }

  Sweep sweep(Mask is_active, Batch tolerance) {
    const Batch zero(0), smallest(kSmallest<Real>);
    const Batch top = highest();
    Sweep sums{zero, zero, zero, zero, zero};
    Batch v_total(static_cast<Real>(size_)), u_total(0), mass(0);
    for (Size j = 0; j < size_; ++j) {
      const Batch lowered = xsimd::min(bases_[j] + (y_[j] - top), zero);
      steps_[j] = scaling(j, top);
      v_total += v_[j] = b_[j] * steps_[j];
      sums.potentials = xsimd::fma(b_[j], lowered, sums.potentials);
      mass = xsimd::fma(v_[j], col_sums_[j], mass);
    }

    // Scaling the rows adds at most their error to the columns'. So the two errors of the plan with
    // the last `u` bound this sweep's, and the last sweep needs no second product.
    const Batch unit = 1 / mass;
    Batch bound(0), last_u_total(0);
    for (Size j = 0; j < size_; ++j) bound += xsimd::abs(v_[j] * col_sums_[j] * unit - b_[j]);

    lane_product<false>(lanes_.kernel, size_, v_, row_sums_);
    const auto unraise = static_cast<Real>(2 * kHeadroom<Real> * kLn2);
    for (Size i = 0; i < size_; ++i) {
      const Batch sum = xsimd::max(row_sums_[i], smallest);
      bound += xsimd::abs(u_[i] * sum * unit - a_[i]);
      last_u_total += u_[i];
      log_sums_[i] = xsimd::log(sum) - unraise;
      u_total += u_[i] = a_[i] / sum;
      sums.dual = xsimd::fnma(a_[i], log_sums_[i], sums.dual);
    }

    sums.noise = 4 * kRounding * (unraise - sums.potentials);
    sums.dual += sums.potentials;
    sums.flushed = u_total * (v_total * smallest);
    bound += 2 * last_u_total * (v_total * smallest) * unit;
    const Mask is_proved = (bound <= tolerance) & (sums.flushed <= tolerance / 16);
    if (xsimd::all(is_proved | ~is_active)) return sums;

    lane_product<true>(lanes_.kernel, size_, u_, col_sums_);
    for (Size j = 0; j < size_; ++j) {
      sums.error += xsimd::abs(v_[j] * col_sums_[j] - b_[j]);
      const Batch ratio = xsimd::clip(steps_[j] * col_sums_[j], smallest, 1 / smallest);
      steps_[j] = xsimd::select(b_[j] > zero, lengthened(j, -xsimd::log(ratio)), zero);
    }
    sums.error = xsimd::select(is_proved, zero, sums.error);
    return sums;
  }

  // A label that mostly serves itself hardly feels its own potential, and Sinkhorn's step for it is
  // far too short. This divides by the Hessian's diagonal, damped so as to add at most 1.
  Batch lengthened(Size j, Batch step) const {
    const Size within = j % kLabelBlock;
    const Batch own(
        lanes_.kernel[(j - within) * (size_ + kLabelBlock) + within * (kLabelBlock + 1)]);
    const Batch smallest(kSmallest<Real>);
    const Batch of_row = own * v_[j] / xsimd::max(row_sums_[j], smallest);
    const Batch of_column = own * u_[j] / xsimd::max(col_sums_[j], smallest);
    const Batch stiffness = xsimd::max(1 - of_row * of_column, Batch(0));
    return step / xsimd::min(stiffness + xsimd::abs(step) + kSettling, Batch(1));
  }

  void step_plainly(Mask is_active) {
    for (Size j = 0; j < size_; ++j) {
      last_steps_[j] = steps_[j];
      images_[j] = y_[j] + steps_[j];
      y_[j] = xsimd::select(is_active, images_[j], y_[j]);
    }
  }

  void clear_history() {
    for (Size k = 0; k < 2 * kMemory * size_; ++k) step_changes_[k] = Batch(0);
    for (auto& row : gram_) {
      for (Batch& entry : row) entry = Batch(0);
    }
  }

  void forget(Mask lanes) {
    for (Size k = 0; k < 2 * kMemory * size_; ++k)
      step_changes_[k] = xsimd::select(lanes, Batch(0), step_changes_[k]);
    for (auto& row : gram_) {
      for (Batch& entry : row) entry = xsimd::select(lanes, Batch(0), entry);
    }
  }

  // Records this step, and sets up the normal equations. A rejected lane keeps its last image.
  void remember(int slot, Mask is_mixed, Mask is_rejected) {
    Batch newest[kMemory], current[kMemory];
    for (int k = 0; k < kMemory; ++k) newest[k] = current[k] = Batch(0);
    for (Size j = 0; j < size_; ++j) {
      const Batch step = xsimd::select(is_rejected, Batch(0), steps_[j]);
      const Batch image = xsimd::select(is_rejected, images_[j], y_[j] + step);
      const Batch change = xsimd::select(is_mixed, step - last_steps_[j], Batch(0));
      step_changes_[j * kMemory + slot] = change;
      image_changes_[j * kMemory + slot] = xsimd::select(is_mixed, image - images_[j], Batch(0));
      last_steps_[j] = step;
      images_[j] = image;
      for (int k = 0; k < kMemory; ++k) {
        newest[k] = xsimd::fma(b_[j] * change, step_changes_[j * kMemory + k], newest[k]);
        current[k] = xsimd::fma(b_[j] * step, step_changes_[j * kMemory + k], current[k]);
      }
    }
    for (int k = 0; k < kMemory; ++k) {
      gram_[slot][k] = gram_[k][slot] = newest[k];
      mix_[k] = current[k];
    }
  }

  // Solves those equations, slightly regularised, and moves the active lanes.
  void advance(Mask is_active) {
    constexpr auto kRidge = static_cast<Real>(sizeof(Real) == 4 ? 1 + 1e-5 : 1 + 1e-8);
    Batch matrix[kMemory][kMemory];
    for (int row = 0; row < kMemory; ++row) {
      for (int col = row; col < kMemory; ++col) matrix[row][col] = gram_[row][col];
      matrix[row][row] = gram_[row][row] * kRidge + kSmallest<Real>;
    }
    for (int pivot = 0; pivot < kMemory; ++pivot) {
      for (int row = pivot + 1; row < kMemory; ++row) {
        const Batch factor = matrix[pivot][row] / matrix[pivot][pivot];
        for (int col = row; col < kMemory; ++col) matrix[row][col] -= factor * matrix[pivot][col];
        mix_[row] -= factor * mix_[pivot];
      }
    }
    for (int row = kMemory - 1; row >= 0; --row) {
      for (int col = row + 1; col < kMemory; ++col) mix_[row] -= matrix[row][col] * mix_[col];
      mix_[row] /= matrix[row][row];
    }
    moved_ /= 4;
    for (Size j = 0; j < size_; ++j) {
      Batch mixed = images_[j];
      for (int k = 0; k < kMemory; ++k)
        mixed = xsimd::fnma(mix_[k], image_changes_[j * kMemory + k], mixed);
      moved_ = xsimd::fma(b_[j], xsimd::abs(mixed - y_[j]), moved_);
      y_[j] = xsimd::select(is_active, mixed, y_[j]);
    }
  }

  const Lanes<Real>& lanes_;
  Size size_;
  const Batch* a_ = reinterpret_cast<const Batch*>(lanes_.a);
  const Batch* b_ = reinterpret_cast<const Batch*>(lanes_.b);
  Batch* log_sums_ = reinterpret_cast<Batch*>(lanes_.log_sums);
  Batch* y_ = reinterpret_cast<Batch*>(lanes_.work);
  Batch* u_ = y_ + size_;
  Batch* v_ = u_ + size_;
  Batch* row_sums_ = v_ + size_;
  Batch* col_sums_ = row_sums_ + size_;
  Batch* steps_ = col_sums_ + size_;
  Batch* last_steps_ = steps_ + size_;
  Batch* images_ = last_steps_ + size_;  // where plain steps would lead
  Batch* bases_ = images_ + size_;
  Batch* factors_ = bases_ + size_;
  Batch* step_changes_ = factors_ + size_;
  Batch* image_changes_ = step_changes_ + kMemory * size_;
  Batch headroom_ = Batch(kHeadroom<Real>);  // zero once it is in the factors
  Batch moved_ = Batch(0);  // the mean size of the last few steps, with older ones discounted
  Batch gram_[kMemory][kMemory];
  Batch mix_[kMemory];
};

template <class Real>
void solve_lanes(const Lanes<Real>& lanes, double tolerance, int most_sweeps, void (*poll)(void*),
                 void* context) {
  LaneIteration<Real>(lanes).run(static_cast<Real>(tolerance), most_sweeps, poll, context);
}

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
