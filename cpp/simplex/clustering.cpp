#include "simplex/clustering.hpp"

#include <algorithm>
#include <vector>

#include "core/sort.hpp"
#include "simplex/masses.hpp"

namespace kantor::simplex {
namespace {

using Items = std::span<Keyed<float>>;

class Splitter {
 public:
  Splitter(std::span<const float> features, int dims, Index spare_groups, Index group_size,
           Watch& watch)
      : features_(features),
        dims_(dims),
        group_size_(group_size),
        spare_groups_(spare_groups),
        watch_(watch),
        moments_(2 * Size{dims}) {}

  // Reorders `items` group by group, and appends the size of each to `sizes`.
  void split(Items items, std::vector<Index>& sizes) {
    if (std::ssize(items) <= group_size_) {
      sizes.push_back(static_cast<Index>(items.size()));
      return;
    }
    if (items.size() > 4096) watch_.poll();
    const int dim = widest_dimension(items);
    for (Keyed<float>& item : items) item.key = features_of(item)[dim];
    const Size cut = choose_cut(items);
    std::ranges::nth_element(items, items.begin() + cut, {}, &Keyed<float>::key);
    split(items.first(cut), sizes);
    split(items.subspan(cut), sizes);
  }

 private:
  const float* features_of(const Keyed<float>& item) const {
    return features_.data() + Size{item.index} * dims_;
  }

  int widest_dimension(Items items) {
    constexpr Size kSamples = 32;
    const Size step = 1 + std::ssize(items) / kSamples;
    std::ranges::fill(moments_, 0.0F);
    float* const sum = moments_.data();
    float* const squares = sum + dims_;
    const float* const origin = features_of(items[0]);
    float count = 1;
    for (Size k = step; k < std::ssize(items); k += step) {
      const float* const features = features_of(items[k]);
      for (int dim = 0; dim < dims_; ++dim) {
        const float offset = features[dim] - origin[dim];
        sum[dim] += offset;
        squares[dim] += offset * offset;
      }
      count += 1;
    }
    for (int dim = 0; dim < dims_; ++dim) squares[dim] -= sum[dim] * sum[dim] / count;
    return static_cast<int>(std::max_element(squares, squares + dims_) - squares);
  }

  // Cuts in the middle half of the range if that is empty, as between two clusters, since a group
  // that straddles them would average unlike costs. Otherwise cuts near the mean, leaving whole
  // groups on one side.
  Size choose_cut(Items items) {
    const Size size = std::ssize(items);
    const auto [least, most] = std::ranges::minmax(items, {}, &Keyed<float>::key);
    const float span = most.key - least.key;
    double sum = 0;
    Size low = 0;
    Size high = 0;
    for (const Keyed<float>& item : items) {
      sum += item.key;
      low += static_cast<Size>(item.key < least.key + span / 4);
      high += static_cast<Size>(item.key > most.key - span / 4);
    }
    if (low + high == size && low > 0 && high > 0 && spare_groups_ > 0) {
      spare_groups_ -= static_cast<Index>(low % group_size_ != 0);
      return low;
    }
    const auto mean = static_cast<float>(sum / static_cast<double>(size));
    const Size below =
        std::ranges::count_if(items, [mean](const auto& item) { return item.key < mean; });
    const Size balanced = std::clamp(below, size / 8, size - size / 8);
    return group_size_ * std::clamp((balanced + group_size_ / 2) / group_size_, Size{1},
                                    (size - 1) / group_size_);
  }

  std::span<const float> features_;
  int dims_;
  Size group_size_;
  Index spare_groups_;  // bounds the number of groups, by limiting those that are not full
  Watch& watch_;
  std::vector<float> moments_;
};

}  // namespace

Groups cluster(std::span<const float> features, int dims, std::span<const double> mass,
               Index group_size, Watch& watch) {
  const auto count = static_cast<Index>(mass.size());
  std::vector<Keyed<float>> items(count);
  for (Index k = 0; k < count; ++k) items[k].index = k;
  std::vector<Index> sizes(group_size == 1 ? count : 0, 1);
  // With full groups a large assignment coarsens to an assignment, which is far quicker to solve.
  const Index spare_groups = is_level(mass) && count >= kManyColumns ? 0 : count / 16;
  if (group_size > 1) Splitter(features, dims, spare_groups, group_size, watch).split(items, sizes);

  Groups groups{.members = {}, .begin = {0}, .mass = {}, .share = std::vector<double>(count)};
  for (const Keyed<float>& item : items) groups.members.push_back(item.index);
  for (const Index size : sizes) {
    const std::span members(groups.members.data() + groups.begin.back(), size);
    double sum = 0;
    for (const Index member : members) sum += mass[member];
    for (const Index member : members) groups.share[member] = mass[member] / sum;
    groups.begin.push_back(groups.begin.back() + size);
    groups.mass.push_back(sum);
  }
  return groups;
}

}  // namespace kantor::simplex
