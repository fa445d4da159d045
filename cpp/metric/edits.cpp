#include "metric/edits.hpp"

#include <algorithm>

namespace kantor::metric {

double Aligner::fill(Word from, Word to, bool keeps_rows) {
  constexpr Size kRowsBetweenPolls = 256;
  const Size width = std::ssize(to) + 1;
  table_.resize(width * (keeps_rows ? std::ssize(from) + 1 : 2));
  const double* const insert = operations_.row(gap_);
  double* row = table_.data();
  row[0] = 0;
  for (Size j = 1; j < width; ++j) row[j] = row[j - 1] + insert[to[j - 1]];
  for (Size i = 1; i <= std::ssize(from); ++i) {
    if (i % kRowsBetweenPolls == 0) watch_.poll();
    const double* const above = row;
    const double* const replace = operations_.row(from[i - 1]);
    const double remove = replace[gap_];
    row = table_.data() + width * (keeps_rows ? i : i % 2);
    double left = row[0] = above[0] + remove;
    for (Size j = 1; j < width; ++j) {
      const double from_above = std::min(above[j - 1] + replace[to[j - 1]], above[j] + remove);
      left = row[j] = std::min(from_above, left + insert[to[j - 1]]);
    }
  }
  return row[width - 1];
}

// The sums are those of `fill`, so one of the three is equal to the bit.
void Aligner::count(Word from, Word to, double weight, double* counts) {
  fill(from, to, true);
  const Size width = std::ssize(to) + 1;
  for (Size i = std::ssize(from), j = std::ssize(to); i > 0 || j > 0;) {
    const double* const here = &table_[i * width + j];
    Index old_letter = i > 0 ? from[i - 1] : gap_;
    Index new_letter = j > 0 ? to[j - 1] : gap_;
    if (i > 0 && j > 0 && *here != here[-width - 1] + operations_(old_letter, new_letter)) {
      const bool is_removal = *here == here[-width] + operations_(old_letter, gap_);
      (is_removal ? new_letter : old_letter) = gap_;
    }
    counts[Size{old_letter} * operations_.cols + new_letter] += weight;
    i -= old_letter == gap_ ? 0 : 1;
    j -= new_letter == gap_ ? 0 : 1;
  }
}

}  // namespace kantor::metric
