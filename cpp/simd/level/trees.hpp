// W1 on a tree. The lanes hold the pairs of a batch, or the labels and then the edges of one pair.
#pragma once

#include "simd/level/common.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

// A compensated sum in each lane, as in core/sum.hpp.
class LaneSums {
 public:
  void add(Doubles term) {
    const Doubles sum = sum_ + term;
    const Doubles term_part = sum - sum_;
    error_ += (sum_ - (sum - term_part)) + (term - term_part);
    sum_ = sum;
  }

  Doubles each() const { return sum_ + error_; }

  double all() const {
    alignas(64) double lanes[kWidth];
    each().store_aligned(lanes);
    LaneSums total;
    for (const double lane : lanes) total.add(lane);
    return total.each().get(0);
  }

 private:
  Doubles sum_ = 0;
  Doubles error_ = 0;
};

struct EdgeSums {
  LaneSums cost;
  Doubles longest = 0;
  Doubles longest_sure = 0;

  void add(Doubles length, Doubles flow, double all_leaks) {
    const Doubles mass = xsimd::abs(flow);
    cost.add(length * mass);
    longest = xsimd::max(longest, xsimd::select(mass > 0, length, Doubles(0)));
    longest_sure = xsimd::max(longest_sure, xsimd::select(mass > all_leaks, length, Doubles(0)));
  }
};

// One over the total; NaN, which spreads to every sum, if the weights cannot be scaled by it.
Doubles scale_for(Doubles total, Doubles least) {
  const auto is_valid = (least >= 0) & (total > 0x1p-1000) & (total < 0x1p1000);
  return xsimd::select(is_valid, 1 / total, Doubles(__builtin_nan("")));
}

// The register at `from`, with zeros after the last of `left` numbers.
[[gnu::always_inline]] inline Doubles load_or_zero(const double* from, Size left) {
  if (left >= kWidth) return Doubles::load_unaligned(from);
  alignas(64) double copy[kWidth];
  for (Size k = 0; k < kWidth; ++k) copy[k] = k < left ? from[k] : 0;
  return Doubles::load_aligned(copy);
}

double scale_of_row(const double* weights, Size labels) {
  LaneSums total;
  Doubles least = 0;
  for (Size label = 0; label < labels; label += kWidth) {
    const Doubles part = load_or_zero(weights + label, labels - label);
    total.add(part);
    least = xsimd::min(least, part);
  }
  return scale_for(total.all(), xsimd::reduce_min(least)).get(0);
}

[[gnu::always_inline]] inline void transpose(Doubles (&block)[kWidth]) {
#if XSIMD_WITH_AVX512F
  // Three perfect shuffles. At this width xsimd goes through memory.
  const __m512i low = _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11);
  const __m512i high = _mm512_setr_epi64(4, 12, 5, 13, 6, 14, 7, 15);
  for (int round = 1; round < kWidth; round *= 2) {
    Doubles mixed[kWidth];
    for (Size k = 0; k < kWidth / 2; ++k) {
      mixed[2 * k] = _mm512_permutex2var_pd(block[k], low, block[k + kWidth / 2]);
      mixed[2 * k + 1] = _mm512_permutex2var_pd(block[k], high, block[k + kWidth / 2]);
    }
    for (int k = 0; k < kWidth; ++k) block[k] = mixed[k];
  }
#else
  xsimd::transpose(block, block + kWidth);
#endif
}

// Calls `visit(label, values)` with a lane for each pair, from `read(pair, label)`, which has a
// lane for each of the labels that start there.
template <class Read, class Visit>
[[gnu::always_inline]] inline void across_pairs(Size labels, Read read, Visit visit) {
  Doubles block[kWidth];
  const auto visit_from = [&](Size first, int repeated) {
    for (int pair = 0; pair < kWidth; ++pair) block[pair] = read(pair, first);
    transpose(block);
    for (int k = repeated; k < kWidth; ++k) visit(first + k, block[k]);
  };
  for (Size first = 0; first + kWidth <= labels; first += kWidth) visit_from(first, 0);
  if (const auto rest = static_cast<int>(labels % kWidth); rest > 0)
    visit_from(labels - kWidth, kWidth - rest);
}

Doubles scales_of_rows(const double* const* rows, Size labels) {
  LaneSums total;
  Doubles least = 0;
  across_pairs(
      labels, [&](int pair, Size label) { return Doubles::load_unaligned(rows[pair] + label); },
      [&](Size, Doubles weights) {
        total.add(weights);
        least = xsimd::min(least, weights);
      });
  return scale_for(total.each(), least);
}

void tree_pair(const TreePairs& pairs, TreeSums* sums) {
  const auto [edges, parents, lengths, labels, nodes, rows_a, rows_b, all_leaks, flows] = pairs;
  const double* const a = *rows_a;
  const double* const b = *rows_b;
  const double scale_a = scale_of_row(a, labels);
  const double scale_b = scale_of_row(b, labels);

  for (Size node = 0; node <= edges; ++node) flows[node] = 0;
  double partial = 0;
  for (Size label = 0; label < labels; ++label)
    partial += __builtin_fabs(flows[nodes[label]] += a[label] * scale_a - b[label] * scale_b);
  for (Size node = 0; node < edges; ++node)
    partial += __builtin_fabs(flows[parents[node]] += flows[node]);

  EdgeSums found;
  for (Size node = 0; node < edges; node += kWidth) {
    found.add(load_or_zero(lengths + node, edges - node), load_or_zero(flows + node, edges - node),
              all_leaks);
  }
  *sums = {found.cost.all(), partial, xsimd::reduce_max(found.longest),
           xsimd::reduce_max(found.longest_sure)};
}

void tree_pairs(const TreePairs& pairs, TreeSums* sums) {
  const TreePairs tree = pairs;
  alignas(64) double scale_a[kWidth];
  alignas(64) double scale_b[kWidth];
  scales_of_rows(tree.a, tree.labels).store_aligned(scale_a);
  scales_of_rows(tree.b, tree.labels).store_aligned(scale_b);

  for (Size k = 0; k < (tree.edges + 1) * kWidth; ++k) tree.flows[k] = 0;
  Doubles partial = 0;
  const auto add = [&](Size node, Doubles mass) {
    const Doubles sum = Doubles::load_aligned(tree.flows + node * kWidth) + mass;
    sum.store_aligned(tree.flows + node * kWidth);
    partial += xsimd::abs(sum);
  };
  const auto surplus = [&](int pair, Size label) {
    return Doubles::load_unaligned(tree.a[pair] + label) * scale_a[pair] -
           Doubles::load_unaligned(tree.b[pair] + label) * scale_b[pair];
  };
  across_pairs(tree.labels, surplus,
               [&](Size label, Doubles mass) { add(tree.nodes[label], mass); });

  EdgeSums found;
  for (Size node = 0; node < tree.edges; ++node) {
    const Doubles flow = Doubles::load_aligned(tree.flows + node * kWidth);
    add(tree.parents[node], flow);
    found.add(tree.lengths[node], flow, tree.all_leaks);
  }
  const Doubles cost = found.cost.each();
  for (int pair = 0; pair < kWidth; ++pair) {
    sums[pair] = {cost.get(pair), partial.get(pair), found.longest.get(pair),
                  found.longest_sure.get(pair)};
  }
}

static_assert(kWidth <= kMostTreeLanes);

}  // namespace
}  // namespace kantor::simd::KANTOR_LEVEL
