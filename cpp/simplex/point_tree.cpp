#include "simplex/point_tree.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/indices.hpp"
#include "simplex/best_arcs.hpp"

namespace kantor::simplex {
namespace {

constexpr Index kLeafSize = 4 * simd::kTile;
constexpr double kWorkPerRow = 4000;

}  // namespace

PointTree::PointTree(const costs::Cloud& points, const simd::PointMetric& metric, Watch& watch)
    : metric_(metric),
      order_(split_all(points, watch)),
      points_(points.select(order_)),
      tiles_(points_) {}

std::vector<Index> PointTree::split_all(const costs::Cloud& points, Watch& watch) {
  std::vector<Index> order = all_indices(points.size);
  split(points, order, 0, points.size, watch);
  return order;
}

void PointTree::split(const costs::Cloud& points, std::vector<Index>& order, Index begin, Index end,
                      Watch& watch) {
  if (end - begin > 4096) watch.poll();
  const std::span members(order.data() + begin, end - begin);
  Box box{.begin = begin, .end = end};
  for (Index dim = 0; dim < metric_.dims; ++dim) {
    const auto [low, high] =
        std::ranges::minmax(members, {}, [&](Index k) { return points[k][dim]; });
    box.centre[dim] = points[low][dim] / 2 + points[high][dim] / 2;
    box.radius[dim] =
        std::max(points[high][dim] - box.centre[dim], box.centre[dim] - points[low][dim]);
  }
  const Size index = std::ssize(boxes_);
  boxes_.push_back(box);
  if (end - begin <= kLeafSize) return;

  const Size widest = std::ranges::max_element(box.radius) - box.radius.begin();
  const Index half = (end - begin + kLeafSize) / (2 * kLeafSize) * kLeafSize;
  std::ranges::nth_element(members, members.begin() + half, {},
                           [&](Index k) { return points[k][widest]; });
  split(points, order, begin, begin + half, watch);
  boxes_[index].second_child = static_cast<Index>(boxes_.size());
  split(points, order, begin + half, end, watch);
}

// The slope is fitted to a sample by least squares. Any slope would be valid, since the height is
// then raised over every point.
PointTree::Roof PointTree::fit_roof(const Box& box, std::span<const double> g) const {
  const Index dims = metric_.dims;
  const Index step = 1 + (box.end - box.begin - 1) / kLeafSize;

  // The normal equations in units of the radii, with the constant first and the right side last.
  std::array<std::array<double, kMostDims + 2>, kMostDims + 1> equations{};
  for (Index k = box.begin; k < box.end; k += step) {
    std::array<double, kMostDims + 2> terms{1};
    for (Index dim = 0; dim < dims; ++dim) {
      terms[dim + 1] =
          box.radius[dim] > 0 ? (points_[k][dim] - box.centre[dim]) / box.radius[dim] : 0;
    }
    terms[dims + 1] = g[k] - g[box.begin];
    for (Index row = 0; row <= dims; ++row) {
      for (Index col = row; col <= dims + 1; ++col) equations[row][col] += terms[row] * terms[col];
    }
  }
  for (Index pivot = 0; pivot <= dims; ++pivot) {
    equations[pivot][pivot] += 1e-6;  // for points on a line or a plane
    for (Index row = pivot + 1; row <= dims; ++row) {
      const double factor = equations[pivot][row] / equations[pivot][pivot];
      for (Index col = row; col <= dims + 1; ++col)
        equations[row][col] -= factor * equations[pivot][col];
    }
  }
  Roof roof{.height = -kInfinity, .peak = -kInfinity};
  for (Index row = dims; row > 0; --row) {
    double& value = equations[row][dims + 1];
    for (Index col = row + 1; col <= dims; ++col)
      value -= equations[row][col] * equations[col][dims + 1];
    value /= equations[row][row];
    const double slope = value / box.radius[row - 1];
    roof.slope[row - 1] = std::abs(slope) < 1e150 ? slope : 0;
  }

  double span = 0;
  for (Index dim = 0; dim < dims; ++dim) span += std::abs(roof.slope[dim]) * box.radius[dim];
  for (Index k = box.begin; k < box.end; ++k) {
    double rise = 0;
    for (Index dim = 0; dim < dims; ++dim)
      rise += roof.slope[dim] * (points_[k][dim] - box.centre[dim]);
    roof.height = std::max(roof.height, g[k] - rise);
    roof.peak = std::max(roof.peak, g[k]);
  }
  roof.height += 16 * kEpsilon * (std::abs(roof.height) + span);
  return roof;
}

// No point of the box has a smaller `cost - g`. The result is NaN, which prunes nothing, if costs
// overflow.
double PointTree::lower_bound(const double* point, const Box& box, const Roof& roof) const {
  const double discount = 1 - 16 * kEpsilon * (1 + metric_.power);
  const double degree = metric_.degree();
  const double unit = metric_.squared ? std::sqrt(metric_.unit) : metric_.unit;

  // These two costs are sums over the axes, and their least gap to the plane is found exactly.
  if (degree == (metric_.cityblock ? 1 : 2)) {
    const double inverse = 1 / unit;
    double cost = 0;
    double rise = 0;
    for (Index dim = 0; dim < metric_.dims; ++dim) {
      const double offset = point[dim] - box.centre[dim];
      const double slope = roof.slope[dim] * unit;
      const double pull = !metric_.cityblock    ? slope * unit / 2
                          : std::abs(slope) > 1 ? slope * kInfinity
                                                : 0;
      const double best = std::clamp(offset + pull, -box.radius[dim], box.radius[dim]);
      const double length =
          std::max(std::abs(best - offset) - kEpsilon * std::abs(offset), 0.0) * inverse;
      cost += metric_.cityblock ? length : length * length;
      rise += roof.slope[dim] * best;
    }
    return discount * cost - rise - roof.height;
  }

  // Any other lies above its tangent at the centre, and above its value at the nearest point.
  const auto norm = [&](auto length_along) {
    double sum = 0;
    for (Index dim = 0; dim < metric_.dims; ++dim) {
      const double length = length_along(std::abs(point[dim] - box.centre[dim]), dim);
      sum += metric_.cityblock ? length : length * length;
    }
    return metric_.cityblock ? sum : std::sqrt(sum);
  };
  const auto cost_of = [&](double length) {
    return degree == 1 ? length / unit : std::pow(length / unit, degree);
  };
  const double nearest = norm([&](double offset, Index dim) {
    return std::max(offset * (1 - kEpsilon) - box.radius[dim], 0.0);
  });
  const double plain = discount * cost_of(nearest) - roof.peak;
  const double distance = norm([](double offset, Index) { return offset; });
  if (!(distance > 0)) return plain;

  const double cost = cost_of(distance);
  const double steepness = degree * cost / distance;
  double tangent = cost - roof.height;
  double size = cost;
  for (Index dim = 0; dim < metric_.dims; ++dim) {
    const double offset = box.centre[dim] - point[dim];
    const double gradient =
        steepness * (metric_.cityblock ? std::copysign(1.0, offset) : offset / distance);
    tangent -= std::abs(gradient - roof.slope[dim]) * box.radius[dim];
    size += std::abs(gradient) * box.radius[dim];
  }
  return std::max(plain, tangent - (1 - discount) * size);
}

// One worker's descents, each keeping the best few arcs of a row.
class PointTree::Query {
 public:
  Query(const PointTree& tree, std::span<const Roof> roofs, std::span<const double> g,
        const Search& request)
      : tree_(tree), roofs_(roofs), g_(g), best_(request) {}

  void run(Index row, const double* point, std::vector<Arc>& found) {
    row_ = row;
    point_ = point;
    best_.start(row);
    descend(0);
    best_.append_to(found);
  }

 private:
  void descend(Index index) {
    const Box& box = tree_.boxes_[index];
    if (box.second_child == 0) {
      visit_leaf(box);
      return;
    }
    const auto bounded = [&](Index child) {
      return std::pair(tree_.lower_bound(point_, tree_.boxes_[child], roofs_[child]), child);
    };
    auto near = bounded(index + 1);
    auto far = bounded(box.second_child);
    if (far.first < near.first) std::swap(near, far);
    if (!(near.first >= best_.limit())) descend(near.second);
    if (!(far.first >= best_.limit())) descend(far.second);
  }

  void visit_leaf(const Box& box) {
    alignas(64) std::array<double, kLeafSize> costs;
    const Index count = box.end - box.begin;
    kernels_.point_row(tree_.metric_, point_, tree_.tiles_[box.begin],
                       (count - 1) / simd::kTile + 1, costs.data());
    for (Index k = 0; k < count; ++k) {
      const double value = costs[k] - g_[box.begin + k];
      if (value < best_.limit()) best_.offer(value, {row_, tree_.order_[box.begin + k], costs[k]});
    }
  }

  const PointTree& tree_;
  std::span<const Roof> roofs_;
  std::span<const double> g_;
  const simd::Kernels& kernels_ = simd::kernels();
  Index row_ = 0;
  const double* point_ = nullptr;
  BestArcs best_;
};

void PointTree::search(const costs::Cloud& queries, std::span<const Index> query_order,
                       const Search& request, Team& team, std::vector<Arc>& found) const {
  std::vector<double> g(order_.size());
  std::ranges::transform(order_, g.begin(), [&](Index col) { return request.g[col]; });
  std::vector<Roof> roofs(boxes_.size());
  constexpr Size kPerTask = 256;
  const Size boxes = std::ssize(boxes_);
  team.run((boxes - 1) / kPerTask + 1, team.workers_for(kWorkPerRow * static_cast<double>(boxes)),
           [&](Size task, int) {
             for (Size k = task * kPerTask; k < std::min((task + 1) * kPerTask, boxes); ++k)
               roofs[k] = fit_roof(boxes_[k], g);
           });

  search_in_parts(std::ssize(query_order), kWorkPerRow, team, found,
                  [&](Index first, Index last, std::vector<Arc>& part) {
                    Query query(*this, roofs, g, request);
                    for (const Index row : query_order.subspan(first, last - first))
                      query.run(row, queries[row], part);
                  });
}

}  // namespace kantor::simplex
