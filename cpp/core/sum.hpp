// Summation whose error does not grow with the number of terms.
#pragma once

#include <cmath>
#include <span>

namespace kantor {

// Carries the rounding error of every addition along (Knuth's two-sum).
class CompensatedSum {
 public:
  void add(double term) {
    const double sum = sum_ + term;
    const double term_part = sum - sum_;
    error_ += (sum_ - (sum - term_part)) + (term - term_part);
    sum_ = sum;
  }

  double value() const { return std::isfinite(sum_) ? sum_ + error_ : sum_; }

 private:
  double sum_ = 0;
  double error_ = 0;
};

inline double total(std::span<const double> terms) {
  CompensatedSum sum;
  for (const double term : terms) sum.add(term);
  return sum.value();
}

}  // namespace kantor
