#include "simplex/averaging.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/hash.hpp"
#include "core/indices.hpp"
#include "core/sum.hpp"
#include "costs/bounds.hpp"
#include "costs/matrix_rows.hpp"
#include "simd/kernels.hpp"
#include "simplex/clustering.hpp"
#include "simplex/dense_cost.hpp"

namespace kantor::simplex {
namespace {

using costs::RowBands;
using costs::RowReader;

static_assert(kGroupSize == simd::kBlendRows);

constexpr int kFeatures = 16;

// The ordinary costs, as seen in a sample.
struct Range {
  double spread = 1;

  // Entries above this are penalties. They would swamp an average, so they count as missing.
  double ceiling = 1e300;
};

Range sample_range(const Cost& cost) {
  constexpr Index kSamples = 256;
  constexpr double kJump = 100;
  std::vector<double> sample(kSamples);
  for (Index k = 0; k < kSamples; ++k) {
    sample[k] = cost.at(pick(1, k, cost.rows()), pick(2, k, cost.cols()));
  }
  std::ranges::sort(sample);

  Range range;
  for (Index k = 4; k < kSamples && sample[k] <= range.ceiling; ++k) {
    const double spread = sample[k] - sample[0];
    if (spread > 0 && std::isfinite(spread)) {
      range.spread = spread;
      const bool jumps = k + 1 < kSamples && sample[k + 1] - sample[0] > kJump * spread;
      if (jumps) range.ceiling = sample[0] + kJump * spread;
    }
  }
  return range;
}

// Describes each item by its costs to a few of the other side, less their mean: a constant added
// to a row or a column does not change the plan.
template <class Entry>
Groups group_by_costs(std::span<const double> mass, Index others, Index group_size,
                      const Range& range, Entry entry, Watch& watch) {
  std::array<Index, kFeatures> probes{};
  for (Index k = 0; k < kFeatures; ++k) probes[k] = pick(0, k, others);

  std::vector<float> features(group_size > 1 ? mass.size() * kFeatures : 0);
  for (Index item = 0; item < std::ssize(features) / kFeatures; ++item) {
    if (item % 4096 == 4095) watch.poll();
    std::array<double, kFeatures> values{};
    double sum = 0;
    int present = 0;
    for (int k = 0; k < kFeatures; ++k) {
      values[k] = entry(item, probes[k]);
      sum += values[k] <= range.ceiling ? values[k] : 0;
      present += static_cast<int>(values[k] <= range.ceiling);
    }
    const double mean = sum / std::max(present, 1);
    for (int k = 0; k < kFeatures; ++k) {
      const double feature = values[k] <= range.ceiling ? (values[k] - mean) / range.spread : 0;
      features[Size{item} * kFeatures + k] = static_cast<float>(std::clamp(feature, -1e15, 1e15));
    }
  }
  return cluster(features, kFeatures, mass, group_size, watch);
}

// One worker's view of the mean row of each group.
class Blender {
 public:
  Blender(const RowCost& cost, const Groups& rows, double ceiling)
      : reader_(cost.source()), rows_(rows), ceiling_(ceiling), mean_(cost.cols()) {}

  // Returns the group's own rows, and leaves their mean in `mean()`.
  std::span<const double* const> blend(Index group) {
    const auto members = rows_[group];
    const auto loaded = reader_.read(members);
    std::array<const double*, kGroupSize> entries{};
    std::array<double, kGroupSize> weights{};
    entries.fill(loaded[0]);
    for (Size k = 0; k < std::ssize(members); ++k) {
      entries[k] = loaded[k];
      weights[k] = rows_.share[members[k]];
    }
    simd::kernels().blend(entries.data(), weights.data(), ceiling_,
                          static_cast<Index>(mean_.size()), mean_.data());
    return loaded;
  }

  // NaN where every entry is missing.
  const double* mean() const { return mean_.data(); }

 private:
  RowReader reader_;
  const Groups& rows_;
  double ceiling_;
  std::vector<double> mean_;
};

// The mean over a group of columns, of which some may be missing.
double block_mean(const double* entries, std::span<const Index> members, const double* share) {
  double sum = 0;
  for (const Index col : members) sum += share[col] * entries[col];
  if (std::isfinite(sum)) return sum;

  sum = 0;
  double mass = 0;
  for (const Index col : members) {
    if (!std::isfinite(entries[col])) continue;
    sum += share[col] * entries[col];
    mass += share[col];
  }
  return mass > 0 ? sum / mass : kInfinity;
}

// Whether a sample of the rows shows, beyond two standard errors, that `g` has a higher dual
// objective than `rival`.
bool is_clearly_better(const RowCost& cost, std::span<const double> g,
                       std::span<const double> rival, std::span<const double> a,
                       std::span<const double> b) {
  constexpr Index kSamples = 48;
  const double mass = total(b);
  double column_gain = 0;
  for (Index col = 0; col < cost.cols(); ++col)
    column_gain += b[col] / mass * (g[col] - rival[col]);

  RowReader reader(cost.source());
  double sum = 0;
  double squares = 0;
  for (Index k = 0; k < kSamples; ++k) {
    const Index row = pick(3, k, cost.rows());
    const double* entries = reader.read({&row, 1})[0];
    const auto transform = [&](std::span<const double> potentials) {
      return simd::kernels()
          .row_minima(entries, potentials.data(), cost.cols(), 1, -kInfinity)
          .least;
    };
    const double gain = a[row] / mass * (transform(g) - transform(rival) + column_gain);
    sum += gain;
    squares += gain * gain;
  }
  return sum > 2 * std::sqrt(squares);
}

struct BlockAverages : Coarsening {
  BlockAverages(const RowCost& fine, std::span<const double> a, std::span<const double> b)
      : fine(fine), a(a), b(b), range(sample_range(fine)) {}

  // Costs without structure, independent ones say, average to a problem that misleads. So the same
  // pass also reduces rows and then columns, and the potentials with the better dual value win.
  std::vector<double> prolong(std::span<const double> f, Team& team) const override {
    const simd::Kernels& kernels = simd::kernels();
    const Index width = fine.cols();
    const std::vector<double> zero(width);
    const RowBands bands(rows.count(), double{kGroupSize} * width, team);
    std::vector<Blender> blenders(bands.workers(), Blender(fine, rows, range.ceiling));
    std::vector averaged(bands.workers(), std::vector(width, kInfinity));
    std::vector reduced = averaged;
    bands.run(team, [&](Size, Index first, Index last, int worker) {
      for (Index group = first; group < last; ++group) {
        for (const double* entries : blenders[worker].blend(group)) {
          const double least = kernels.row_minima(entries, zero.data(), width, 1, -kInfinity).least;
          kernels.lower_to(entries, least, width, reduced[worker].data());
        }
        kernels.lower_to(blenders[worker].mean(), f[group], width, averaged[worker].data());
      }
    });

    for (auto* parts : {&averaged, &reduced}) {
      std::vector<double>& g = parts->front();
      for (const auto& part : *parts) kernels.lower_to(part.data(), 0, width, g.data());
      replace_unusable(g);
    }
    const bool misleads = is_clearly_better(fine, reduced[0], averaged[0], a, b);
    return std::move(misleads ? reduced[0] : averaged[0]);
  }

  const RowCost& fine;
  std::span<const double> a;
  std::span<const double> b;
  Range range;
};

template <class T>
std::unique_ptr<Cost> average(const BlockAverages& blocks, Team& team) {
  const Index rows = blocks.rows.count();
  const Index cols = blocks.cols.count();
  Buffer<T> entries = make_buffer<T>(Size{rows} * cols);
  const RowBands bands(rows, double{kGroupSize} * blocks.fine.cols(), team);
  std::vector<Blender> blenders(bands.workers(),
                                Blender(blocks.fine, blocks.rows, blocks.range.ceiling));
  bands.run(team, [&](Size, Index first, Index last, int worker) {
    for (Index row = first; row < last; ++row) {
      blenders[worker].blend(row);
      T* const out = entries.get() + Size{row} * cols;
      for (Index col = 0; col < cols; ++col) {
        out[col] = static_cast<T>(
            block_mean(blenders[worker].mean(), blocks.cols[col], blocks.cols.share.data()));
      }
    }
  });

  const MatrixView<T> matrix{entries.get(), rows, cols, cols, 1};
  return std::make_unique<DenseCost<T>>(
      std::make_unique<costs::MatrixRows<T>>(matrix, all_indices(rows), all_indices(cols),
                                             std::move(entries)),
      costs::find_bounds(matrix, team));
}

}  // namespace

template <class T>
std::unique_ptr<Coarsening> average_blocks(const RowCost& cost, std::span<const double> a,
                                           std::span<const double> b, Team& team) {
  auto blocks = std::make_unique<BlockAverages>(cost, a, b);
  team.run(2, team.workers_for(kClusteringWork * cost.cols()), [&](Size side, int) {
    if (side == 0) {
      const auto entry = [&](Index row, Index col) { return cost.at(row, col); };
      blocks->rows = group_by_costs(a, cost.cols(), kGroupSize, blocks->range, entry, team.watch());
    } else {
      const auto entry = [&](Index col, Index row) { return cost.at(row, col); };
      const Index size = column_group_size(cost.rows(), cost.cols());
      blocks->cols = group_by_costs(b, cost.rows(), size, blocks->range, entry, team.watch());
    }
  });
  blocks->cost = average<T>(*blocks, team);
  return blocks;
}

template std::unique_ptr<Coarsening> average_blocks<float>(const RowCost&, std::span<const double>,
                                                           std::span<const double>, Team&);
template std::unique_ptr<Coarsening> average_blocks<double>(const RowCost&, std::span<const double>,
                                                            std::span<const double>, Team&);

}  // namespace kantor::simplex
