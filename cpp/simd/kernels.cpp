// Compiled once per instruction set, with KANTOR_LEVEL naming it.
//
// The linker keeps one copy of any inline function, whichever instruction set it was built for.
// So everything here has internal linkage, and nothing uses the standard library.
#include "simd/kernels.hpp"

#include "simd/level/bures.hpp"
#include "simd/level/few_atoms.hpp"
#include "simd/level/gibbs.hpp"
#include "simd/level/labels.hpp"
#include "simd/level/lines.hpp"
#include "simd/level/moments.hpp"
#include "simd/level/points.hpp"
#include "simd/level/polar.hpp"
#include "simd/level/products.hpp"
#include "simd/level/search.hpp"
#include "simd/level/smoothing.hpp"
#include "simd/level/trees.hpp"

namespace kantor::simd::KANTOR_LEVEL {
namespace {

template <class Real>
constexpr PanelKernels<Real> kPanels = {
    exponentiate<Real>,      gibbs<Real>,      dots<Real>, add_rows<Real>, gram_tile<Real, Real>,
    gram_tile<Real, double>, add_product<Real>};

}  // namespace

extern const Kernels table;
const Kernels table = {
    .name = KANTOR_LEVEL_NAME,
    .bound_f32 = bound<float>,
    .bound_f64 = bound<double>,
    .widen = widen,
    .find = find,
    .row_minima = row_minima,
    .row_select = row_select,
    .lower_to = lower_to,
    .blend = blend,
    .scale_rows = scale_rows,
    .sharpen = sharpen,
    .rescale = rescale,
    .point_costs = point_costs,
    .point_row = point_row,
    .point_cost = point_cost,
    .logarithm = logarithm,
    .select_below = select_below,
    .moments = moments,
    .weigh_costs = weigh_costs,
    .modulate = modulate,
    .contract = contract,
    .find_window = find_window,
    .weigh_lines = weigh_lines,
    .sum_lines = sum_lines,
    .deconvolve = deconvolve,
    .bures = bures,
    .align_factors = align_factors,
    .divide_by_factor = divide_by_factor,
    .dot = dot,
    .add_offsets = add_offsets,
    .add_scatter = add_scatter,
    .move_points = move_points,
    .cost_between_few = cost_between_few,
    .solve_small = solve_small,
    .f32 = kPanels<float>,
    .f64 = kPanels<double>,
    .labels_f32 = kLabelKernels<float>,
    .labels_f64 = kLabelKernels<double>,
    .trees = {kWidth, tree_pair, tree_pairs},
};

}  // namespace kantor::simd::KANTOR_LEVEL
