// The Gibbs kernel of a separable cost: one log-domain convolution along each axis (Solomon et al.
// 2015), at nearly the speed of a banded matrix product.
//
// The cost is convex, so the window of inputs that matter moves forward with the output position,
// and a divide-and-conquer search finds the windows. Outputs whose costs differ by a few hundred
// epsilons at most share one set of exponentials, taken about the middle one.
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "core/buffer.hpp"
#include "core/flush.hpp"
#include "simd/kernels.hpp"
#include "sinkhorn/log_kernel.hpp"
#include "sinkhorn/problem.hpp"

namespace kantor::sinkhorn {
namespace {

using costs::Axis;
using simd::kLines;
using simd::Window;

// Outputs that share exponentials lie this near their middle, and differ from it by this much cost.
constexpr Index kMostRadius = 16;
constexpr double kMostTilt = 280;

// An axis at one epsilon.
class AxisKernel {
 public:
  AxisKernel(Axis axis, double epsilon)
      : axis_(std::move(axis)),
        radius_(std::min(kMostRadius, axis_.size / 2)),
        ratios_((2 * radius_ + 1) * axis_.costs.size(), -kInfinity) {
    for (double& cost : axis_.costs) cost /= epsilon;
    const Size count = std::ssize(axis_.costs);
    for (Index shift = -radius_; shift <= radius_; ++shift) {
      double* const row = ratios_.data() + (shift + radius_) * count;
      for (Size k = std::max(shift, 0); k < count + std::min(shift, 0); ++k)
        row[k] = lesser(axis_.costs[k] - axis_.costs[k - shift], kMostTilt);
    }
    simd::kernels().f64.exponentiate(ratios_.data(), std::ssize(ratios_));
  }

  Index size() const { return axis_.size; }
  const double* costs(Index x) const { return axis_.from(x); }

  // The kernel's row x over its row `middle`; the rows that follow are `pitch` apart.
  const double* ratios(Index x, Index middle) const {
    return ratios_.data() + (x - middle + radius_) * pitch() + (size() - 1 - middle);
  }
  Size pitch() const { return std::ssize(axis_.costs); }

  // Differences of a convex cost are monotone in the input and greatest at the ends.
  bool can_share(Window outputs, Index middle, Window inputs) const {
    if (middle - outputs.first > radius_) return false;
    for (const Index x : {outputs.first, outputs.last - 1}) {
      for (const Index y : {inputs.first, inputs.last - 1}) {
        if (std::abs(costs(x)[y] - costs(middle)[y]) >= kMostTilt) return false;
      }
    }
    return true;
  }

 private:
  Axis axis_;
  Index radius_;
  std::vector<double> ratios_;
};

// Logs, and the values that they weigh if there are any.
struct Field {
  const double* logs;
  const double* values;
};

// One worker's convolutions, of `kLines` neighbouring lines at a time.
class Convolution {
 public:
  Convolution(const AxisKernel& kernel, bool has_values, bool adds_cost, Watch& watch)
      : kernel_(kernel),
        watch_(watch),
        has_values_(has_values),
        adds_cost_(adds_cost),
        logs_(Size{kernel.size()} * kLines),
        values_(has_values ? logs_.size() : 0),
        weights_(logs_.size()),
        products_(values_.size()) {}

  // The lines run along the first axis of `from`, and along the last of the results.
  void run(Field from, Size lines, Size first, double* lse, double* mean) {
    count_ = std::min<Size>(kLines, lines - first);
    for (Size y = 0; y < kernel_.size(); ++y) {
      for (Size lane = 0; lane < kLines; ++lane) {
        const Size place = y * lines + first + std::min(lane, count_ - 1);
        logs_[y * kLines + lane] = greater(kLogOfNothing, from.logs[place]);
        if (has_values_) values_[y * kLines + lane] = from.values ? from.values[place] : 0;
      }
    }
    lse_ = lse + first * kernel_.size();
    mean_ = has_values_ ? mean + first * kernel_.size() : nullptr;
    const FlushSubnormals flush;
    solve({0, kernel_.size()}, {0, kernel_.size()});
  }

 private:
  using Block = std::array<double, Size{2 * kMostRadius + 1} * kLines>;

  // All that matters to `outputs` lies among `inputs`.
  void solve(Window outputs, Window inputs) {
    if (inputs.last - inputs.first > 1024) watch_.poll();
    const Index middle = (outputs.first + outputs.last) / 2;
    alignas(64) std::array<double, kLines> top;
    const Window near =
        kernels_.find_window(logs_.data(), kernel_.costs(middle), inputs, top.data());
    if (near.first >= near.last) {
      write_nothing(outputs);
    } else if (kernel_.can_share(outputs, middle, inputs)) {
      convolve(outputs, middle, inputs, top.data());
    } else {
      solve({outputs.first, middle}, {inputs.first, near.last});
      solve({middle, outputs.last}, {near.first, inputs.last});
    }
  }

  void write_nothing(Window outputs) {
    for (Size lane = 0; lane < count_; ++lane) {
      for (Index x = outputs.first; x < outputs.last; ++x) {
        lse_[lane * kernel_.size() + x] = kLogOfNothing;
        if (has_values_) mean_[lane * kernel_.size() + x] = 0;
      }
    }
  }

  void convolve(Window outputs, Index middle, Window inputs, const double* top) {
    const Index height = outputs.last - outputs.first;
    const double* const ratios = kernel_.ratios(outputs.first, middle);
    kernels_.weigh_lines(logs_.data(), kernel_.costs(middle), inputs, top, weights_.data());
    alignas(64) Block sums;
    kernels_.sum_lines(ratios, kernel_.pitch(), height, weights_.data(), inputs, sums.data());
    if (has_values_) average(outputs, ratios, inputs, sums);
    kernels_.logarithm(sums.data(), Size{height} * kLines);
    for (Size lane = 0; lane < count_; ++lane) {
      double* const line = lse_ + lane * kernel_.size() + outputs.first;
      for (Size k = 0; k < height; ++k)
        line[k] = greater(kLogOfNothing, top[lane] + sums[k * kLines + lane]);
    }
  }

  void average(Window outputs, const double* ratios, Window inputs, const Block& sums) {
    const Index height = outputs.last - outputs.first;
    for (Size k = Size{inputs.first} * kLines; k < Size{inputs.last} * kLines; ++k)
      products_[k] = weights_[k] * values_[k];
    alignas(64) Block totals;
    kernels_.sum_lines(ratios, kernel_.pitch(), height, products_.data(), inputs, totals.data());
    for (Index k = 0; adds_cost_ && k < height; ++k)
      add_costs(outputs.first + k, ratios + k * kernel_.pitch(), inputs, &totals[Size{k} * kLines]);
    for (Size lane = 0; lane < count_; ++lane) {
      double* const line = mean_ + lane * kernel_.size() + outputs.first;
      for (Size k = 0; k < height; ++k)
        line[k] = totals[k * kLines + lane] / sums[k * kLines + lane];
    }
  }

  void add_costs(Index x, const double* ratios, Window inputs, double* totals) {
    factors_.resize(kernel_.size());
    for (Index y = inputs.first; y < inputs.last; ++y)
      factors_[y] = ratios[y] * kernel_.costs(x)[y];
    alignas(64) std::array<double, kLines> paid;
    kernels_.sum_lines(factors_.data(), 0, 1, weights_.data(), inputs, paid.data());
    for (Size lane = 0; lane < kLines; ++lane) totals[lane] += paid[lane];
  }

  const AxisKernel& kernel_;
  Watch& watch_;
  const simd::Kernels& kernels_ = simd::kernels();
  bool has_values_;
  bool adds_cost_;

  // Position after position, with the lines side by side.
  Aligned<double> logs_, values_, weights_, products_;
  std::vector<double> factors_;

  Size count_ = 0;  // of the lines that are real
  double* lse_ = nullptr;
  double* mean_ = nullptr;
};

class GridKernel : public LogKernel {
 public:
  explicit GridKernel(const costs::SeparableGrid& grid) : grid_(grid) {}

  // The cost is symmetric. Each pass moves the first axis to the end, so the last restores the
  // order.
  void reduce(const Reduction& reduction, Team& team) override {
    set_epsilon(reduction.epsilon);
    Field from{reduction.h, reduction.values};
    for (Size k = 0; k < std::ssize(axes_); ++k) {
      double* lse = reduction.lse;
      double* mean = reduction.mean;
      if (k + 1 < std::ssize(axes_)) {
        std::vector<double>& between = between_[k % 2];
        between.resize(2 * Size{grid_.cells});
        lse = between.data();
        mean = mean != nullptr ? lse + grid_.cells : nullptr;
      }
      convolve(axes_[k], from, reduction.adds_cost, lse, mean, team);
      from = {lse, mean};
    }
  }

  double sample(Index row, Index col) const override {
    double cost = 0;
    for (auto axis = grid_.axes.rbegin(); axis != grid_.axes.rend(); ++axis) {
      cost += axis->from(row % axis->size)[col % axis->size];
      row /= axis->size;
      col /= axis->size;
    }
    return cost;
  }

  void guess_potentials(double /*reach*/, double* g) const override {
    std::fill_n(g, grid_.cells, 0.0);
  }

 private:
  void set_epsilon(double epsilon) {
    if (epsilon == std::exchange(epsilon_, epsilon)) return;
    axes_.clear();
    for (const Axis& axis : grid_.axes) axes_.emplace_back(axis, epsilon);
  }

  void convolve(const AxisKernel& kernel, Field from, bool adds_cost, double* lse, double* mean,
                Team& team) const {
    const Size lines = grid_.cells / kernel.size();
    const int workers = team.workers_for(60.0 * grid_.cells);
    std::vector convolutions(workers,
                             Convolution(kernel, mean != nullptr, adds_cost, team.watch()));
    team.run((lines - 1) / kLines + 1, workers, [&](Size panel, int worker) {
      convolutions[worker].run(from, lines, panel * kLines, lse, mean);
    });
  }

  const costs::SeparableGrid& grid_;
  double epsilon_ = 0;
  std::vector<AxisKernel> axes_;
  std::array<std::vector<double>, 2> between_;
};

}  // namespace

bool suits_convolutions(const costs::SeparableGrid& grid, double epsilon) {
  double work = 0;
  for (const Axis& axis : grid.axes) {
    if (!(axis.costs.front() / epsilon < 1e15)) return false;
    const Index lines = grid.cells / axis.size;
    // Under a linear cost, a window reaches as far as mass is carried.
    const bool is_linear = axis.costs.front() < 2 * axis.size * axis.from(0)[1];
    const auto is_near = [&](double cost) { return is_linear || cost < 50 * epsilon; };
    const auto window =
        static_cast<double>(std::min<Size>(std::ranges::count_if(axis.costs, is_near), axis.size));
    work += static_cast<double>(simd::padded(lines)) * axis.size * (window + 32);
  }
  return work < static_cast<double>(grid.cells) * grid.cells;
}

std::unique_ptr<LogKernel> make_log_kernel(const costs::SeparableGrid& grid) {
  return std::make_unique<GridKernel>(grid);
}

}  // namespace kantor::sinkhorn
