// Multi-word integers, and the mapping between them and doubles.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

namespace kantor {

// Enough words to hold any sum of 2^32 doubles exactly.
inline constexpr int kExactWords = 34;

// A two's complement integer of 64-bit words, least significant first. Overflow wraps around.
template <int Words>
struct WideInt {
  std::array<std::uint64_t, Words> word{};

  static WideInt one() { return {{1}}; }

  bool is_negative() const { return top() < 0; }
  bool is_zero() const { return *this == WideInt{}; }

  WideInt& operator+=(const WideInt& other) {
    std::uint64_t carry = 0;
    for (int k = 0; k < Words; ++k) {
      const std::uint64_t partial = word[k] + other.word[k];
      const bool wrapped = partial < other.word[k];
      word[k] = partial + carry;
      carry = static_cast<std::uint64_t>(wrapped) + static_cast<std::uint64_t>(word[k] < carry);
    }
    return *this;
  }

  WideInt& operator-=(const WideInt& other) {
    std::uint64_t borrow = 0;
    for (int k = 0; k < Words; ++k) {
      const std::uint64_t partial = word[k] - other.word[k];
      const bool wrapped = word[k] < other.word[k];
      word[k] = partial - borrow;
      borrow = static_cast<std::uint64_t>(wrapped) + static_cast<std::uint64_t>(partial < borrow);
    }
    return *this;
  }

  friend WideInt operator+(WideInt left, const WideInt& right) { return left += right; }
  friend WideInt operator-(WideInt left, const WideInt& right) { return left -= right; }
  friend WideInt operator-(const WideInt& value) { return WideInt{} - value; }

  friend bool operator==(const WideInt& left, const WideInt& right) {
    std::uint64_t difference = 0;
    for (int k = 0; k < Words; ++k) difference |= left.word[k] ^ right.word[k];
    return difference == 0;
  }

  friend bool operator<(const WideInt& left, const WideInt& right) {
    if constexpr (Words == 1) {
      return left.top() < right.top();
    } else {
      // Free of branches, and right because compared values never differ by half the range.
      return (left - right).is_negative();
    }
  }

 private:
  std::int64_t top() const { return static_cast<std::int64_t>(word[Words - 1]); }
};

// Represents doubles as whole multiples of a power of two, the quantum.
template <int Words>
class FixedPoint {
 public:
  using Int = WideInt<Words>;

  FixedPoint() = default;

  // The finest format in which a sum of `terms` numbers of magnitude `largest` fits.
  FixedPoint(double largest, std::uint64_t terms) {
    const int magnitude = largest > 0 ? std::ilogb(largest) + 1 : kLeastExponent;
    const int spare_bits = static_cast<int>(std::bit_width(terms - 1));
    exponent_ = std::max(magnitude + spare_bits - (64 * Words - 2), kLeastExponent);
  }

  // The most by which `encode` can be off: zero if the format holds every double.
  double error() const { return exponent_ == kLeastExponent ? 0 : power_of_two(exponent_); }

  // Rounds a finite value toward zero.
  Int encode(double value) const {
    const auto bits = std::bit_cast<std::uint64_t>(value);
    const int biased = static_cast<int>((bits >> 52U) & 0x7ffU);
    const std::uint64_t mantissa = (bits & (kLeadingBit - 1)) | (biased > 0 ? kLeadingBit : 0);
    const int shift = std::max(biased, 1) - 1075 - exponent_;

    Int result;
    for (int k = 0; k < Words; ++k) {
      const int offset = shift - 64 * k;
      const std::uint64_t raised = offset < 64 ? mantissa << (offset & 63) : 0;
      result.word[k] = offset < 0 ? mantissa >> std::min(-offset, 63) : raised;
    }
    return value < 0 ? -result : result;
  }

  // Accurate to two roundings, and exact whenever the value is a double.
  double decode(const Int& value) const {
    if constexpr (Words == 1) {
      return scale(static_cast<double>(static_cast<std::int64_t>(value.word[0])), exponent_);
    } else {
      const Int magnitude = value.is_negative() ? -value : value;
      int index = Words - 1;
      while (index > 1 && magnitude.word[index] == 0) --index;
      const double leading =
          to_double(magnitude.word[index]) * 0x1p64 + to_double(magnitude.word[index - 1]);
      const double result = scale(leading, exponent_ + 64 * (index - 1));
      return value.is_negative() ? -result : result;
    }
  }

 private:
  static constexpr int kLeastExponent = -1074;
  static constexpr std::uint64_t kLeadingBit = std::uint64_t{1} << 52U;

  // By halves: the plain conversion branches on the top bit, which cannot be predicted.
  static double to_double(std::uint64_t word) {
    return static_cast<std::uint32_t>(word >> 32U) * 0x1p32 + static_cast<std::uint32_t>(word);
  }

  static double power_of_two(int exponent) { return scale(1, exponent); }

  // `std::ldexp`, without the library call in the common case.
  static double scale(double value, int exponent) {
    if (exponent < -1022 || exponent > 1023) return std::ldexp(value, exponent);
    return value * std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52U);
  }

  int exponent_ = 0;
};

}  // namespace kantor
