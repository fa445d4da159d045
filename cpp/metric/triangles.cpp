#include "metric/triangles.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <functional>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

#include "core/buffer.hpp"
#include "simd/kernels.hpp"

namespace kantor::metric {
namespace {

// Calls `visit(i, least)` on each row, until that returns false, with the shortest ways from there
// to all bins in two steps. The first steps are those that are shorter than `share` times the row's
// greatest entry.
template <class Visit>
void for_each_row(MatrixView<double> cost, double share, Team& team, Visit visit) {
  // So many rows of results stay in the first-level cache, and share each row that is loaded.
  constexpr Index kBand = 4;
  const Index size = cost.rows;
  const Size pitch = simd::padded(size);
  const auto lower_to = simd::kernels().lower_to;
  const int workers = team.workers_for(std::pow(size, 3) / 16);
  std::vector<Aligned<double>> scratch(workers);
  std::atomic<bool> is_wanted = true;
  team.run((size + kBand - 1) / kBand, workers, [&](Size task, int worker) {
    if (!is_wanted) return;
    team.watch().poll();
    const auto first = static_cast<Index>(task) * kBand;
    const Index count = std::min(kBand, size - first);
    scratch[worker].assign(count * pitch, kInfinity);
    double* const least = scratch[worker].data();
    std::array<double, kBand> longest{};
    for (Index r = 0; r < count; ++r)
      longest[r] = share * std::ranges::max(std::span(cost.row(first + r), size));
    for (Index k = 0; k < size; ++k) {
      for (Index r = 0; r < count; ++r) {
        const double step = cost(first + r, k);
        if (step < longest[r]) lower_to(cost.row(k), -step, size, least + r * pitch);
      }
    }
    for (Index r = 0; r < count; ++r) {
      if (!visit(first + r, std::span<const double>(least + r * pitch, size))) is_wanted = false;
    }
  });
}

// Dykstra's method on half-spaces is Hildreth's: ascent on one multiplier at a time. Of the
// size^3 / 2 inequalities, it keeps only those that have a multiplier or are among their side's
// worst.
class Projection {
 public:
  Projection(double* matrix, Index size, Team& team)
      : matrix_(matrix),
        size_(size),
        team_(team),
        failures_(Size{size} * size),
        held_(failures_.size()),
        found_(size) {}

  // Finds by how much each side exceeds its shortest detour, and returns the worst failure.
  double measure() {
    for (Index i = 0; i < size_; ++i) {
      for (Index j = 0; j < i; ++j) row(i)[j] = row(j)[i];
    }
    // A shorter detour has a step of less than half the side, and is found from that end.
    std::vector<double> worst(size_);
    for_each_row({matrix_, size_, size_, size_}, 0.5, team_,
                 [&](Index i, std::span<const double> least) {
                   const std::span failures(failures_.data() + Size{i} * size_, size_);
                   for (Index j = 0; j < size_; ++j) failures[j] = row(i)[j] - least[j];
                   failures[i] = 0;
                   worst[i] = std::ranges::max(failures);
                   return true;
                 });
    return std::ranges::max(worst);
  }

  // Adds triangles for the sides that were found to fail by more than `least`.
  void gather(double least) {
    std::erase_if(triangles_, [](const Triangle& triangle) { return triangle.multiplier == 0; });
    std::ranges::fill(held_, 0);
    for (const Triangle& triangle : triangles_) ++held_[triangle.side];
    team_.run(size_, team_.workers_for(std::pow(size_, 3) / 32),
              [&](Size i, int) { gather_row(static_cast<Index>(i), least); });

    // The union takes from the first list what is in both, so a triangle keeps its multiplier.
    std::vector<Triangle> found;
    for (const auto& part : found_) found.insert(found.end(), part.begin(), part.end());
    spare_.clear();
    std::ranges::set_union(triangles_, found, std::back_inserter(spare_), {}, &Triangle::key,
                           &Triangle::key);
    triangles_.swap(spare_);
  }

  // Returns the longest step.
  double sweep() {
    constexpr double kOverRelaxation = 1.5;
    double longest = 0;
    for (Triangle& triangle : triangles_) {
      const double excess =
          matrix_[triangle.side] - matrix_[triangle.first] - matrix_[triangle.second];
      const double step = std::max(kOverRelaxation / 3 * excess, -triangle.multiplier);
      triangle.multiplier += step;
      matrix_[triangle.side] -= step;
      matrix_[triangle.first] += step;
      matrix_[triangle.second] += step;
      longest = std::max(longest, std::abs(step));
    }
    return longest;
  }

 private:
  // `side <= first + second`, as places above the diagonal.
  struct Triangle {
    Index side;
    Index first;
    Index second;
    double multiplier;

    std::pair<Index, Index> key() const { return {side, first}; }
  };

  Index place(Index i, Index j) const { return std::min(i, j) * size_ + std::max(i, j); }

  double* row(Index i) const { return matrix_ + Size{i} * size_; }

  // A side that is far too long ends up held by hundreds of triangles. So that those take few
  // rounds, their number grows geometrically. They come in the order of their keys.
  void gather_row(Index i, double least) {
    constexpr Index kGrowth = 4;
    found_[i].clear();
    std::vector<double> negated(size_);
    std::transform(row(i), row(i) + size_, negated.begin(), std::negate<>{});
    std::vector<Index> selected(size_ + 1);
    for (Index j = i + 1; j < size_; ++j) {
      const Index side = place(i, j);
      const double failure = std::max(failures_[side], failures_[Size{j} * size_ + i]);
      if (!(failure > least)) continue;
      const Index wanted = 1 + kGrowth * held_[side];
      const double cutoff = row(i)[j] - (wanted == 1 ? 0.999 : 0.25) * failure;
      auto via = std::span(selected).first(
          simd::kernels().select_below(row(j), negated.data(), size_, cutoff, selected.data()));
      if (std::ssize(via) > wanted) {
        std::ranges::nth_element(via, via.begin() + wanted, {},
                                 [&](Index k) { return row(i)[k] + row(j)[k]; });
        via = via.first(wanted);
        std::ranges::sort(via);
      }
      for (const Index k : via) {
        if (k != i && k != j) found_[i].push_back({side, place(i, k), place(k, j), 0});
      }
    }
  }

  double* matrix_;
  Index size_;
  Team& team_;
  std::vector<Triangle> triangles_;
  std::vector<Triangle> spare_;
  std::vector<double> failures_;
  std::vector<Index> held_;                   // per side, the triangles with a multiplier
  std::vector<std::vector<Triangle>> found_;  // per row
};

}  // namespace

bool has_triangles(MatrixView<double> cost, Team& team) {
  // A shortest path is a sum of many edges, each of which was rounded.
  constexpr double kLowered = 1 - 0x1p-46;
  std::atomic<bool> holds = true;
  for_each_row(cost, 1, team, [&](Index i, std::span<const double> least) {
    for (Index j = 0; j < cost.cols; ++j) {
      if (kLowered * cost(i, j) > least[j]) holds = false;
    }
    return holds.load();
  });
  return holds;
}

Status project(double* matrix, Index size, double tolerance, Team& team) {
  constexpr int kSweeps = 16;
  constexpr int kMostRounds = 25'000;
  Projection projection(matrix, size, team);
  double longest = 0;
  for (int round = 0; round < kMostRounds; ++round) {
    const double worst = projection.measure();
    if (worst <= tolerance && longest <= tolerance) {
      // With three bins or more, the inequalities imply that no entry is negative.
      for (Size k = 0; k < Size{size} * size; ++k)
        matrix[k] = k % (size + 1) == 0 ? 0 : std::max(matrix[k] + worst, 0.0);
      return Status::ok;
    }
    // Most of the lesser failures go with the greater ones.
    projection.gather(std::max(tolerance / 4, worst / 10));
    for (int k = 0; k < kSweeps; ++k) longest = projection.sweep();
  }
  return Status::not_converged;
}

}  // namespace kantor::metric
