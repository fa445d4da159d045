// The stand-in price of forbidden and very dear pairs.
#pragma once

#include <algorithm>

#include "simplex/leaks.hpp"

namespace kantor::simplex {

// The simplex sees each cost clipped at a ceiling.
//
// Clipping only lowers costs, so a plan that is optimal under the ceiling and puts no mass on a
// clipped pair is optimal outright. Unlike a fixed big M, the ceiling comes down to just above the
// costs in use, where it takes no precision from them, and rises again if mass must cross it.
class Ceiling {
 public:
  Ceiling(const CostBounds& bounds, const Marginals& marginals)
      : marginals_(marginals), depth_(std::max(-bounds.lowest, 0.0)) {
    // A cycle has at most twice as many arcs as there are columns. Priced above all of them
    // together, a forbidden pair keeps mass only if no plan can avoid it.
    const double largest = std::max(bounds.highest, depth_);
    const double cycle = 4 * static_cast<double>(marginals.b.size()) * largest;
    top_ = bounds.has_forbidden ? std::max(cycle, largest > 0 ? 0.0 : 1.0) : largest;
    is_decisive_ = top_ <= kLimit;
    height_ = top_ = std::min(top_, kLimit);
  }

  // False if sums of the costs could overflow however they are clipped.
  bool is_in_range() const { return depth_ <= kLimit; }

  // The greatest magnitude of a clipped cost.
  double magnitude() const {
    return std::max(depth_, height_ + surcharge(std::ranges::min(marginals_.a)) +
                                surcharge(std::ranges::min(marginals_.b)));
  }

  // Slight nodes pay extra, and more the lighter they are. That steers each leak to about the
  // heaviest node that could have caused it.
  double surcharge(double weight) const {
    if (!is_slight(weight, marginals_)) return 0;
    return height_ * (1 + (std::ilogb(4 * leak_allowance(marginals_)) - std::ilogb(weight)) / 8.0);
  }

  double over(const Arc& arc) const {
    return height_ + surcharge(marginals_.a[arc.row]) + surcharge(marginals_.b[arc.col]);
  }

  bool clips(const Arc& arc) const { return arc.cost > height_ && arc.cost > over(arc); }
  double clip(const Arc& arc) const { return clips(arc) ? over(arc) : arc.cost; }

  // The height that leaves headroom over a plan whose dearest cost is given.
  double suited_to(double dearest) const { return kHeadroom * std::max(dearest, depth_); }

  // Each descent ends well below the last, so the ceiling cannot move for ever.
  bool lower_to(double height) {
    if (height >= height_ || height >= lowest_yet_ / 2) return false;
    height_ = lowest_yet_ = height;
    return true;
  }

  // Makes room for mass on a pair of the given cost. False if there is no higher to go.
  bool raise_over(double cost) {
    if (height_ >= top_) return false;
    const double height = cost < kInfinity ? kHeadroom * cost : height_ * stride_;
    height_ = height > 0 ? std::min(height, top_) : top_;
    stride_ *= stride_;
    return true;
  }

  // What it means when mass stays on clipped pairs at the greatest height.
  Status verdict() const { return is_decisive_ ? Status::infeasible : Status::out_of_range; }

 private:
  static constexpr double kLimit = 0x1p960;

  const Marginals& marginals_;
  double depth_;
  double top_;
  double height_;
  double lowest_yet_ = kInfinity;
  double stride_ = kHeadroom;
  bool is_decisive_;
};

}  // namespace kantor::simplex
