// The engine of the entropic iteration for costs that the CPU reads as rows.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/weights.hpp"
#include "costs/rows.hpp"
#include "sinkhorn/host_engine.hpp"
#include "sinkhorn/kernel.hpp"

namespace kantor::sinkhorn {

// Sweeps see only the rows and columns that have weight; the iteration sees all of them.
class CpuEngine : public HostEngine {
 public:
  // `shared`, if given, is a kernel over all nodes that other solves may be reading.
  CpuEngine(const costs::RowsSource& source, const Weights& weights, const Settings& settings,
            const Kernel* shared, std::function<bool()> is_feasible, Team& team);

  double cost(Index row, Index col) const;
  double mean_row(double reach, double* out) const;
  double evaluate(const double* h, const RowLaw& law, double* lse, double* log_c);
  void product(const double* w, const double* d, double* out);
  void squares(const double* w, double* out);
  double precision() const;
  bool refine() { return !std::exchange(is_precise_, true); }
  void row_moments(const double* h, const double* offset, const RowLaw& law, double* lse,
                   double* mean, double* log_c);
  void column_moments(const double* k, const double* offset, double* lse, double* mean);

 private:
  bool is_in_reach(const Kernel& kernel);
  void find_kernel();
  void scatter_scaled(std::span<const double> sums, int power, double* out) const;

  const costs::RowsSource& source_;
  const Side& a_;
  const Side& b_;
  std::unique_ptr<costs::Rows> cost_;
  bool is_precise_ = false;
  bool measures_in_single_;

  const Kernel* shared_;
  std::unique_ptr<Kernel> own_;
  Storage storage_ = Storage::single;
  const Kernel* kernel_ = nullptr;
  Kernel::Workspace workspace_;

  // At the point last evaluated, over the nodes that have weight:
  // p[i, j] = K[i, j] * v[j] / row_sums[i], and v = exp(h - base - centre).
  std::vector<double> h_;
  std::vector<double> v_;
  std::vector<double> row_sums_;
  double centre_ = 0;
  std::vector<double> scratch_;
};

// What `mean_row` computes, for the rows and columns of `cost`.
struct RowSample {
  std::vector<double> mean;
  double range_of_minima;
};

RowSample sample_rows(const costs::Rows& cost, double reach);

}  // namespace kantor::sinkhorn
