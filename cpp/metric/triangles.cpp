#include "metric/triangles.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

#include "core/buffer.hpp"
#include "simd/kernels.hpp"

namespace kantor::metric {
namespace {

// The shortest ways from one bin to all others in two steps, of which the first is to one of `via`.
struct Detours {
  std::vector<Index> via;
  Aligned<double> least;
};

// Calls `visit(i, detours)` on each row, until that returns false. The first steps are those that
// are shorter than `share` times the row's greatest entry.
template <class Visit>
void for_each_row(MatrixView<double> cost, double share, Team& team, Visit visit) {
  const Index size = cost.rows;
  const auto lower_to = simd::kernels().lower_to;
  const int workers = team.workers_for(std::pow(size, 3) / 16);
  std::vector<Detours> scratch(workers);
  std::atomic<bool> is_wanted = true;
  team.run(size, workers, [&](Size task, int worker) {
    if (!is_wanted) return;
    team.watch().poll();
    const auto i = static_cast<Index>(task);
    const double longest = share * std::ranges::max(std::span(cost.row(i), size));
    Detours& detours = scratch[worker];
    detours.via.clear();
    detours.least.assign(size, kInfinity);
    for (Index k = 0; k < size; ++k) {
      if (cost(i, k) >= longest) continue;
      detours.via.push_back(k);
      lower_to(cost.row(k), -cost(i, k), size, detours.least.data());
    }
    if (!visit(i, detours)) is_wanted = false;
  });
}

// Dykstra's method on half-spaces is Hildreth's: ascent on one multiplier at a time. Of the
// size^3 / 2 inequalities, it keeps only those that have a multiplier or are their side's worst.
class Projection {
 public:
  Projection(double* matrix, Index size, Team& team)
      : matrix_(matrix), size_(size), team_(team), found_(size) {}

  // Adds the worst triangle of each side that has a shorter detour. Returns the worst failure.
  double gather() {
    for (Index i = 0; i < size_; ++i) {
      for (Index j = 0; j < i; ++j) matrix_[Size{i} * size_ + j] = matrix_[place(i, j)];
    }
    std::vector<double> worst(size_);
    const MatrixView<double> cost{matrix_, size_, size_, size_};
    // A shorter detour has a step of less than half the side, and is found from that end.
    for_each_row(cost, 0.5, team_, [&](Index i, const Detours& detours) {
      found_[i].clear();
      for (Index j = 0; j < size_; ++j) {
        const double least = detours.least[j];
        if (least >= cost(i, j) || j == i) continue;
        worst[i] = std::max(worst[i], cost(i, j) - least);
        const Index k = *std::ranges::find(detours.via, least,
                                           [&](Index via) { return cost(i, via) + cost(j, via); });
        found_[i].push_back({place(i, j), place(std::min(i, j), k), place(k, std::max(i, j)), 0});
      }
      return true;
    });
    merge_found();
    return std::ranges::max(worst);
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

  // The union takes from the first list what is in both, so a triangle keeps its multiplier.
  void merge_found() {
    std::erase_if(triangles_, [](const Triangle& triangle) { return triangle.multiplier == 0; });
    std::vector<Triangle> found;
    for (const auto& row : found_) found.insert(found.end(), row.begin(), row.end());
    std::ranges::sort(found, {}, &Triangle::key);
    found.erase(std::ranges::unique(found, {}, &Triangle::key).begin(), found.end());

    std::vector<Triangle> all = reserved<Triangle>(std::ssize(triangles_) + std::ssize(found));
    std::ranges::set_union(triangles_, found, std::back_inserter(all), {}, &Triangle::key,
                           &Triangle::key);
    triangles_ = std::move(all);
  }

  double* matrix_;
  Index size_;
  Team& team_;
  std::vector<Triangle> triangles_;
  std::vector<std::vector<Triangle>> found_;  // per row
};

}  // namespace

bool has_triangles(MatrixView<double> cost, Team& team) {
  // A shortest path is a sum of many edges, each of which was rounded.
  constexpr double kLowered = 1 - 0x1p-46;
  std::atomic<bool> holds = true;
  for_each_row(cost, 1, team, [&](Index i, const Detours& detours) {
    for (Index j = 0; j < cost.cols; ++j) {
      if (kLowered * cost(i, j) > detours.least[j]) holds = false;
    }
    return holds.load();
  });
  return holds;
}

Status project(double* matrix, Index size, double tolerance, Team& team) {
  constexpr int kSweeps = 4;
  constexpr int kMostRounds = 100'000;
  Projection projection(matrix, size, team);
  double longest = 0;
  for (int round = 0; round < kMostRounds; ++round) {
    const double worst = projection.gather();
    if (worst <= tolerance && longest <= tolerance) {
      // With three bins or more, the inequalities imply that no entry is negative.
      for (Size k = 0; k < Size{size} * size; ++k)
        matrix[k] = k % (size + 1) == 0 ? 0 : std::max(matrix[k] + worst, 0.0);
      return Status::ok;
    }
    for (int k = 0; k < kSweeps; ++k) longest = projection.sweep();
  }
  return Status::not_converged;
}

}  // namespace kantor::metric
