// How boldly the tilt of a debiased barycenter is moved.
//
// Debiasing seeks a saddle, round which a quick tilt and the potentials can swing for ever, as they
// do about the light bins of sparse histograms. No one pace suits every problem, so each is kept
// for as long as it brings the error down.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/types.hpp"

namespace kantor::geometry {

enum class Pace : std::uint8_t {
  ahead,     // many steps for each of the potentials
  together,  // one step, and if either must drop its momentum, both do
  plain,     // one step without momentum
};

class Pacer {
 public:
  Pace pace() const { return pace_; }

  // Takes the errors after a step: that of the plans to the histograms, and the greatest of all.
  void record(double of_plans, double error) {
    least_ = std::min(least_, error);
    led_by_tilt_ += of_plans < error / 4 ? 1 : -1;
    if (++steps_ < next_review_) return;
    // A swing would show in the plans. If they are waiting for the tilt, it needs more steps.
    if (led_by_tilt_ > 0) {
      pace_ = Pace::ahead;
    } else if (!(least_ < least_before_ / 2)) {
      pace_ = static_cast<Pace>((static_cast<int>(pace_) + 1) % kPaces);
    }
    least_before_ = least_;
    led_by_tilt_ = 0;
    next_review_ += std::max(kFirstReview, steps_ / 2);
  }

 private:
  static constexpr int kPaces = 3;
  static constexpr std::int64_t kFirstReview = 64;

  Pace pace_ = Pace::ahead;
  double least_ = kInfinity;
  double least_before_ = kInfinity;
  std::int64_t led_by_tilt_ = 0;  // since the last review, less the steps led by the plans
  std::int64_t steps_ = 0;
  std::int64_t next_review_ = kFirstReview;
};

}  // namespace kantor::geometry
