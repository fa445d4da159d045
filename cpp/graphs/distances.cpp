// Nodes are scanned in rough order of distance, and again if theirs falls (Meyer and Sanders 2003).
// That spares most of the sorting of Dijkstra's algorithm, and lets the loads of many nodes
// overlap.
#include "graphs/distances.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "core/hash.hpp"
#include "core/quantile.hpp"
#include "graphs/radix_heap.hpp"

namespace kantor::graphs {
namespace {

// The edges out of each node, as they were given.
struct Adjacency {
  Adjacency(const Edges& edges, Way way) : begin(edges.nodes + 1) {
    const auto from = way == outward ? edges.tails : edges.heads;
    const auto to = way == outward ? edges.heads : edges.tails;
    for (Size edge = 0; edge < std::ssize(from); ++edge) {
      ++begin[from[edge]];
      if (!edges.directed) ++begin[to[edge]];
    }
    std::partial_sum(begin.begin(), begin.end(), begin.begin());
    heads = make_buffer<Index>(begin.back());
    lengths = make_buffer<double>(begin.back());
    const auto add = [&](Index tail, Index head, double length) {
      const Index slot = --begin[tail];
      heads[slot] = head;
      lengths[slot] = length;
    };
    for (Index edge = edges.lengths.size - 1; edge >= 0; --edge) {
      add(from[edge], to[edge], edges.lengths[edge]);
      if (!edges.directed) add(to[edge], from[edge], edges.lengths[edge]);
    }
  }

  Index nodes() const { return static_cast<Index>(begin.size()) - 1; }

  // A length under which a node has one or two edges. It is a divisor, so a zero loses its sign.
  double short_length() const {
    constexpr Index kSamples = 64;
    const Index count = begin.back();
    if (count == 0) return 0;
    std::vector<double> sample(kSamples);
    for (Index k = 0; k < kSamples; ++k) sample[k] = lengths[pick(0, k, count)];
    return std::abs(quantile(std::move(sample), std::min(1.5 * nodes() / count, 0.6)));
  }

  std::vector<Index> begin;
  Buffer<Index> heads;
  Buffer<double> lengths;
};

// Numbers the bands of distance. All that are too far to number are one.
struct Bands {
  double per_length;

  std::uint64_t operator()(double distance) const {
    return static_cast<std::int64_t>(std::min(0x1p62, per_length * distance));
  }
};

// One worker's searches.
class Search {
 public:
  Search(const Adjacency& graph, Watch& watch) : graph_(graph), watch_(watch) {}

  // In a thin graph, wide bands hold few nodes and spare the heap. Where much of a graph lies
  // within one narrow band, the exact order is the fastest.
  std::span<const double> from(Index root) {
    constexpr Size kThin = 1024;
    constexpr Size kAny = std::numeric_limits<Size>::max();
    const double unit = graph_.short_length();
    if (!run(root, Bands{1 / (32 * unit)}, kThin) && !run(root, Bands{1 / (2 * unit)}, kAny))
      run(root, std::bit_cast<std::uint64_t, double>, kAny);
    return distances_;
  }

 private:
  static constexpr double kScanned = kInfinity;

  // Gives up if a band is too full, or if nodes are scanned too often, which they are not if each
  // distance has its own key.
  template <class KeyOf>
  bool run(Index root, KeyOf key_of, Size most_in_band) {
    constexpr Size kBetweenPolls = Size{1} << 16;
    distances_.assign(graph_.nodes(), kInfinity);
    carries_.resize(graph_.nodes());
    double* const distances = distances_.data();
    double* const carries = carries_.data();
    const Index* const heads = graph_.heads.get();
    const double* const lengths = graph_.lengths.get();
    distances[root] = carries[root] = 0;
    heap_.clear();
    heap_.push({key_of(0), root});
    Size steps_left = 2 * Size{graph_.begin.back()};
    for (Size scans = 0; heap_.pop_least(batch_);) {
      for (Size k = 0; k < std::ssize(batch_); ++k) {
        const RadixHeap::Entry entry = batch_[k];
        const double carry = std::exchange(carries[entry.node], kScanned);
        if (carry == kScanned) continue;
        const double here = distances[entry.node];
        const Index begin = graph_.begin[entry.node];
        const Index end = graph_.begin[entry.node + 1];
        steps_left -= end - begin;
        if (steps_left < 0 || k > most_in_band) return false;
        if (++scans % kBetweenPolls == 0) watch_.poll();
        for (Index slot = begin; slot < end; ++slot) {
          const double step = lengths[slot] + carry;
          const double distance = std::max(here + step, here);
          if (!(distance < distances[heads[slot]])) continue;
          distances[heads[slot]] = distance;
          carries[heads[slot]] = step - (distance - here);
          __builtin_prefetch(heads + graph_.begin[heads[slot]]);
          __builtin_prefetch(lengths + graph_.begin[heads[slot]]);
          const RadixHeap::Entry next{key_of(distance), heads[slot]};
          if (next.key == entry.key) {
            batch_.push_back(next);
          } else {
            heap_.push(next);
          }
        }
      }
    }
    return true;
  }

  const Adjacency& graph_;
  Watch& watch_;
  std::vector<double> distances_;

  // What rounding took from the distance of a node that waits. Sums are compensated so that paths
  // which tie on paper differ by no more than the exact solver takes for a tie.
  std::vector<double> carries_;
  RadixHeap heap_;
  std::vector<RadixHeap::Entry> batch_;
};

}  // namespace

Buffer<double> find_distances(const Edges& edges, std::span<const Index> roots,
                              std::span<const Index> ends, Way way, Team& team) {
  const Adjacency graph(edges, way);
  Buffer<double> table = make_buffer<double>(std::ssize(roots) * std::ssize(ends));
  const double work = 16.0 * graph.begin.back() * static_cast<double>(roots.size() - 1);
  const int workers = team.workers_for(work);
  std::vector<Search> searches(workers, Search(graph, team.watch()));
  team.run(std::ssize(roots), workers, [&](Size row, int worker) {
    const auto distances = searches[worker].from(roots[row]);
    std::ranges::transform(ends, table.get() + row * std::ssize(ends),
                           [&](Index end) { return distances[end]; });
  });
  return table;
}

}  // namespace kantor::graphs
