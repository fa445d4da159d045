#include "graphs/tree.hpp"

#include <algorithm>
#include <cmath>

#include "simd/kernels.hpp"
#include "simplex/leaks.hpp"

namespace kantor::graphs {
namespace {

constexpr double kTolerance = 0x1p-32;

// Beyond this, the flows of all lanes fall out of the cache.
constexpr Size kMostNodesInLanes = Size{1} << 15;

const double* contiguous(VectorView<double> weights, std::vector<double>& copy) {
  if (weights.stride == 1) return weights.data;
  copy.resize(weights.size);
  for (Index k = 0; k < weights.size; ++k) copy[k] = weights[k];
  return copy.data();
}

}  // namespace

int TreePasses::lanes_for(const labels::Tree& tree, Size pairs) {
  const int lanes = simd::kernels().trees.lanes;
  const bool suits = std::min(pairs, std::ssize(tree.nodes)) >= lanes;
  return suits && tree.size() <= kMostNodesInLanes ? lanes : 1;
}

TreePasses::TreePasses(const labels::Tree& tree, int lanes, double rounding)
    : lanes_(lanes), rounding_(rounding), flows_(make_buffer<double>(tree.size() * lanes)) {}

void TreePasses::set_pair(int lane, VectorView<double> a, VectorView<double> b) {
  a_[lane] = contiguous(a, copies_of_a_[lane]);
  b_[lane] = contiguous(b, copies_of_b_[lane]);
}

void TreePasses::run(const labels::Tree& tree, double height) {
  tree_ = tree;
  height_ = height;
  const simd::TreeKernels& kernels = simd::kernels().trees;
  (lanes_ == 1 ? kernels.one_pair : kernels.many_pairs)(
      {std::ssize(tree.parents), tree.parents.data(), tree.weights.data(), std::ssize(tree.nodes),
       tree.nodes.data(), a_.data(), b_.data(), 2 * rounding_, flows_.get()},
      sums_.data());
}

// In units of epsilon, scaling misplaces at most 3 times each side's total of 1, and a sum half its
// own size. What is misplaced goes no farther than to the root.
std::optional<double> TreePasses::distance(int lane) const {
  const simd::TreeSums& sums = sums_[lane];
  const double error = kEpsilon * (6 + sums.partial / 2) * height_;
  const bool is_sure = std::isnormal(sums.cost) && error <= kTolerance * sums.cost &&
                       sums.longest <= simplex::kHeadroom * sums.longest_sure;
  return is_sure ? std::optional(sums.cost) : std::nullopt;
}

// Measured from a heavy label, the potentials are small where the mass is.
void TreePasses::write_gradients(int lane, std::span<const Index> names, double* flows,
                                 double* potentials) {
  values_.resize(tree_.size());
  for (Size node = 0; node < tree_.size(); ++node)
    flows[names[node]] = values_[node] = flows_[node * lanes_ + lane];
  flows[names.back()] = 0;

  tree_.potentials_from_flows(values_);
  const Size heaviest = std::max_element(a_[lane], a_[lane] + tree_.nodes.size()) - a_[lane];
  const double origin = values_[tree_.nodes[heaviest]];
  for (const Index node : tree_.nodes) *potentials++ = values_[node] - origin;
}

}  // namespace kantor::graphs
