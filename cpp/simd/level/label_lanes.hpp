// Sinkhorn's iteration for problems that share a kernel, one in each lane of a register, so that a
// sweep is two matrix products. No lane affects another. Part of kernels.cpp.
#pragma once

#include "simd/level/label_walk.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

// The column scalings are b exp(y). Steps in y are mixed by Anderson's method, and a mixed step
// that lowers the dual is taken back. A relaxed problem is a balanced one whose marginals are
// tilted by the potentials and scaled to total 1, so the slow search for the plan's mass is left
// out.
template <class Real>
class LaneIteration {
  using Batch = xsimd::batch<Real>;
  using Mask = Batch::batch_bool_type;
  static constexpr int kMemory = kLaneMemory;
  static constexpr Real kRounding = static_cast<Real>(sizeof(Real) == 4 ? 1.2e-7 : kEpsilon);
  static constexpr Real kSettling = static_cast<Real>(1000 * kRounding);
  static constexpr Real kMostLeverage = 1000;
  static constexpr Real kUnsolved = static_cast<Real>(__builtin_nan(""));

 public:
  explicit LaneIteration(const Lanes<Real>& lanes) : lanes_(lanes), size_(lanes.size) {
    for (Size j = 0; j < size_; ++j) {
      y_[j] = Batch(lanes.start[j] / (1 + give_b_));
      u_[j] = col_sums_[j] = bases_[j] = Batch(0);
      factors_[j] = tilts_[j] = Batch(1);
    }
  }

  void run(Real tolerance, int most_sweeps, void (*poll)(void*), void* context) {
    Mask is_active(true);
    Mask is_mixed(false);
    Mask has_history(false);
    Batch accepted_dual(0), sweeps(0);
    Batch result(kUnsolved);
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
      sweeps = xsimd::select(is_solved, Batch(static_cast<Real>(count + 1)), sweeps);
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
    if (lanes_.most_movement < kInfinity)
      result = xsimd::select(is_settled(sweeps, poll, context), result, Batch(kUnsolved));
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
    if (give_a_ > 0) u_total = relax(top, sums);
    sums.flushed = u_total * (v_total * smallest);
    bound += 2 * last_u_total * (v_total * smallest) * unit;
    const Mask is_proved =
        Mask(give_a_ == 0) & (bound <= tolerance) & (sums.flushed <= tolerance / 16);
    if (xsimd::all(is_proved | ~is_active)) return sums;

    lane_product<true>(lanes_.kernel, size_, u_, col_sums_);
    for (Size j = 0; j < size_; ++j) {
      sums.error += shortfall(j);
      const Batch ratio = xsimd::clip(steps_[j] * col_sums_[j] / tilts_[j], smallest, 1 / smallest);
      steps_[j] = xsimd::select(b_[j] > zero, lengthened(j, -xsimd::log(ratio)), zero);
    }
    sums.error = xsimd::select(is_proved, zero, sums.error);
    return sums;
  }

  Batch shortfall(Size j) const { return xsimd::abs(v_[j] * col_sums_[j] - b_[j] * tilts_[j]); }

  // Writes the factors `exp(rate * values)`, scaled so that the masses times them total 1. Returns
  // the logarithm of that scale over `rate`, which is a soft mean of the values; or NaN, if the
  // lightest masses could matter.
  Batch tilt(const Batch* masses, const Batch* values, Real rate, Batch* factors) const {
    const Batch zero(0);
    Batch top(-1 / kSmallest<Real>), total(0);
    for (Size k = 0; k < size_; ++k)
      top = xsimd::select(masses[k] > zero, xsimd::max(top, rate * values[k]), top);
    for (Size k = 0; k < size_; ++k) {
      factors[k] = exp_or_zero(xsimd::min(rate * values[k] - top, zero));
      total = xsimd::fma(masses[k], factors[k], total);
    }
    const Batch share = 1 / xsimd::max(total, Batch(kSmallest<Real>));
    for (Size k = 0; k < size_; ++k)
      factors[k] = xsimd::max(factors[k], Batch(kSmallest<Real>)) * share;
    return xsimd::select(total > Batch(static_cast<Real>(1e12 * kLeastLaneMass)),
                         (top + xsimd::log(total)) / rate, Batch(kUnsolved));
  }

  // Tilts both marginals, and replaces the means in the dual by soft ones. Returns the total of
  // `u`, which is NaN if those are.
  Batch relax(Batch top, Sweep& sums) {
    if (give_b_ > 0) {
      for (Size j = 0; j < size_; ++j) tilts_[j] = bases_[j] + (y_[j] - top);
      sums.potentials = tilt(b_, tilts_, -give_b_, tilts_);
      sums.noise += 4 * kRounding / give_b_;
    }
    sums.dual = sums.potentials - tilt(a_, log_sums_, give_a_, u_);
    sums.noise += 4 * kRounding / give_a_;
    Batch total(0);
    for (Size i = 0; i < size_; ++i)
      total += u_[i] *= a_[i] / xsimd::max(row_sums_[i], Batch(kSmallest<Real>));
    return xsimd::select(xsimd::isnan(sums.dual), sums.dual, total);
  }

  // The walk may be a few times as long as the search was. `sweeps` is zero in an unsolved lane.
  Mask is_settled(Batch sweeps, void (*poll)(void*), void* context) {
    lane_product<true>(lanes_.kernel, size_, u_, col_sums_);
    Batch* const errors = steps_;
    for (Size j = 0; j < size_; ++j) errors[j] = xsimd::fma(b_[j], Batch(kRounding), shortfall(j));
    return are_settled(lanes_, {u_, v_, b_, row_sums_, col_sums_, errors}, 8 * sweeps,
                       step_changes_, poll, context);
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
    const Batch stiffness = xsimd::max(1 - (1 - give_a_) * of_row * of_column, Batch(0));
    return step / (give_b_ + xsimd::min(stiffness + xsimd::abs(step) + kSettling, Batch(1)));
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
  Real give_a_ = static_cast<Real>(lanes_.give_a);
  Real give_b_ = static_cast<Real>(lanes_.give_b);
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
  Batch* tilts_ = factors_ + size_;  // what the columns demand, over `b`
  Batch* step_changes_ = tilts_ + size_;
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
