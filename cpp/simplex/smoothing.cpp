#include "simplex/smoothing.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/quantile.hpp"
#include "core/sort.hpp"
#include "simd/kernels.hpp"
#include "simplex/cost.hpp"

namespace kantor::simplex {
namespace {

// The schedule, found by timing the benchmarks. Temperatures are in typical gaps.
constexpr double kFirstTemperature = 0.35;
constexpr double kCooling = 0.4;

// Arcs whose kernel is under `exp(-kNegligible)` sit a stage out.
constexpr double kNegligible = 10;

// Within a stage a potential moves by at most this many temperatures. A column that the list
// cannot fill would otherwise rise without end.
constexpr float kTrustRegion = 12;

Index sample_step(const Shortlist& list) { return 1 + list.rows() / 64; }

}  // namespace

std::vector<float> relative_weights(std::span<const double> weights, const Marginals& marginals) {
  const double mean = total(marginals.a) / static_cast<double>(marginals.a.size());
  std::vector<float> result(weights.size());
  std::ranges::transform(weights, result.begin(), [mean](double weight) {
    return static_cast<float>(std::max(weight / mean, 1e-5));
  });
  return result;
}

// The lead of a row's best arc over its seventh, where that is more than rounding.
double typical_gap(const Shortlist& list, std::span<const double> g) {
  std::vector<double> gaps;
  std::vector<double> values;
  double widest = 0;
  for (Index row = 0; row < list.rows(); row += sample_step(list)) {
    values.clear();
    for (const Arc& arc : list.arcs_of(row)) values.push_back(arc.cost - g[arc.col]);
    if (values.size() < 2) continue;
    std::ranges::sort(values);
    const double gap = values[std::min<std::size_t>(6, values.size() / 2)] - values[0];
    if (gap > 1e-12 * std::abs(values[0])) gaps.push_back(gap);
    widest = std::max(widest, values.back() - values[0]);
  }
  // If the best arcs all tie, any temperature well under the others' costs will do.
  const double gap = gaps.empty() ? widest / 100 : quantile(std::move(gaps), 0.5);
  return std::clamp(gap, 1e-290, 1e290);
}

Smoothing::Smoothing(const Shortlist& list, const Marginals& marginals, std::vector<double>& g,
                     Watch& watch)
    : list_(list),
      g_(g),
      watch_(watch),
      first_g_(g),
      unit_(typical_gap(list, g)),
      reduced_(list.arcs().size()),
      col_least_(g.size()),
      exponents_(list.arcs().size()),
      entries_(list.arcs().size() + 1),
      sources_(list.arcs().size() + 1),
      a_(relative_weights(marginals.a, marginals)),
      b_(relative_weights(marginals.b, marginals)),
      u_(list.rows()),
      v_(g.size()),
      log_v_(g.size()),
      velocity_(g.size()),
      col_sums_(g.size()) {
  constexpr Index kBand = 32;
  arcs_.reserve(list.arcs().size());
  for (Index first = 0; first < list.rows(); first += kBand) {
    const Index last = std::min(first + kBand, list.rows());
    for (Size rank = 0; std::ssize(arcs_) < list.begin(last); ++rank) {
      for (Index row = first; row < last; ++row) {
        const auto arcs = list.arcs_of(row);
        if (rank < std::ssize(arcs)) arcs_.push_back(arcs[rank]);
      }
    }
  }
}

// Leaves each row's least reduced cost at zero, and notes each column's.
void Smoothing::reduce_costs() {
  std::vector<double> f(list_.rows(), kInfinity);
  for (Size k = 0; k < std::ssize(arcs_); ++k) {
    reduced_[k] = arcs_[k].cost - g_[arcs_[k].col];
    f[arcs_[k].row] = std::min(f[arcs_[k].row], reduced_[k]);
  }
  std::ranges::fill(col_least_, kInfinity);
  for (Size k = 0; k < std::ssize(arcs_); ++k) {
    reduced_[k] -= f[arcs_[k].row];
    col_least_[arcs_[k].col] = std::min(col_least_[arcs_[k].col], reduced_[k]);
  }
}

// Every row and column keeps an entry of 1, so no sum underflows.
void Smoothing::build_kernel(double epsilon) {
  reduce_costs();
  const double inverse = 1 / epsilon;
  Size active = 0;
  for (Index k = 0; k < std::ssize(arcs_); ++k) {
    const double exponent = (reduced_[k] - col_least_[arcs_[k].col]) * inverse;
    exponents_[active] = static_cast<float>(-exponent);
    sources_[active] = k;
    active += static_cast<Size>(exponent < kNegligible);
  }
  active_ = active;
  simd::kernels().f32.exponentiate(exponents_.data(), active_);
  for (Size k = 0; k < active_; ++k) {
    entries_[k] = {arcs_[sources_[k]].row, arcs_[sources_[k]].col, exponents_[k]};
  }
  for (Size col = 0; col < std::ssize(g_); ++col) {
    if (col_least_[col] < kInfinity) g_[col] += col_least_[col];
    v_[col] = log_v_[col] = static_cast<float>(-std::min(col_least_[col] * inverse, kNegligible));
  }
  simd::kernels().f32.exponentiate(v_.data(), std::ssize(v_));
}

void Smoothing::scale_rows() {
  std::ranges::fill(u_, 1e-20F);
  for (const Entry entry : std::span(entries_).first(active_)) {
    u_[entry.row] += entry.kernel * v_[entry.col];
  }
  for (Size row = 0; row < std::ssize(u_); ++row) u_[row] = a_[row] / u_[row];
}

void Smoothing::sweep(double temperature, int sweeps, float momentum) {
  const double epsilon = temperature * unit_;
  build_kernel(epsilon);
  std::ranges::fill(velocity_, 0.0F);
  for (int step = 0; step < sweeps; ++step) {
    watch_.poll();
    scale_rows();
    std::ranges::fill(col_sums_, 1e-20F);
    for (const Entry entry : std::span(entries_).first(active_)) {
      col_sums_[entry.col] += entry.kernel * u_[entry.row];
    }
    simd::kernels().rescale(b_.data(), col_sums_.data(), momentum, kTrustRegion, std::ssize(v_),
                            velocity_.data(), log_v_.data(), v_.data());
  }
  for (Size col = 0; col < std::ssize(g_); ++col) g_[col] += epsilon * log_v_[col];
  replace_unusable(g_);
}

double Smoothing::drift() const {
  std::vector<double> spreads;
  for (Index row = 0; row < list_.rows(); row += sample_step(list_)) {
    double least = kInfinity;
    double most = -kInfinity;
    for (const Arc& arc : list_.arcs_of(row)) {
      least = std::min(least, g_[arc.col] - first_g_[arc.col]);
      most = std::max(most, g_[arc.col] - first_g_[arc.col]);
    }
    spreads.push_back(std::max(most - least, 0.0));
  }
  return quantile(std::move(spreads), 0.5) / unit_;
}

double Smoothing::settle() {
  sweep(kFirstTemperature, 15, 0.7F);
  return drift();
}

void Smoothing::append_used_arcs(std::vector<Arc>& arcs) const {
  for (Size k = 0; k < active_; ++k) {
    if (entries_[k].kernel > 0.05F) arcs.push_back(arcs_[sources_[k]]);
  }
}

std::vector<Arc> Smoothing::cool(int stages) {
  double temperature = kFirstTemperature;
  double sweeps = 0.3 * std::sqrt(static_cast<double>(g_.size()));
  for (int stage = 0; stage < stages; ++stage) {
    temperature *= kCooling;
    const Size before = active_;
    sweep(temperature, static_cast<int>(sweeps) + 1, 0.85F);
    if (8 * active_ > 7 * before) break;  // what is left are ties
    sweeps *= 1.4;
  }

  scale_rows();
  std::vector<Keyed<float>> order(active_);
  for (Index k = 0; k < active_; ++k) {
    const Entry entry = entries_[k];
    order[k] = {-u_[entry.row] * entry.kernel * v_[entry.col], k};
  }
  sort_by_key(order, watch_);
  std::vector<Arc> arcs(active_);
  for (Size k = 0; k < active_; ++k) arcs[k] = arcs_[sources_[order[k].index]];
  return arcs;
}

}  // namespace kantor::simplex
