// The engine of the entropic iteration for grids and sparse costs.
#pragma once

#include <functional>
#include <vector>

#include "sinkhorn/host_engine.hpp"
#include "sinkhorn/log_kernel.hpp"

namespace kantor::sinkhorn {

// Every operation is one or two reductions, in double precision and the log domain.
class LogEngine : public HostEngine {
 public:
  LogEngine(LogKernel& kernel, Index rows, Index cols, std::function<bool()> is_feasible,
            Team& team);

  double cost(Index row, Index col) const { return kernel_.sample(row, col); }
  double mean_row(double reach, double* out) const {
    kernel_.guess_potentials(reach, out);
    return kInfinity;
  }
  double evaluate(const double* h, const RowLaw& law, double* lse, double* log_c);
  void product(const double* w, const double* d, double* out);
  void squares(const double* w, double* out);
  static double precision() { return kEpsilon; }
  static bool refine() { return false; }
  void row_moments(const double* h, const double* offset, const RowLaw& law, double* lse,
                   double* mean, double* log_c);
  void column_moments(const double* k, const double* offset, double* lse, double* mean);

 private:
  void moments(bool transposed, const double* scalings, const double* offset, double* lse,
               double* mean);
  void sum_columns(const double* h, const RowLaw& law, const double* lse, double* log_c);
  void weigh_columns(const double* w, int power, const double* values, double* out);

  LogKernel& kernel_;

  // At the point last evaluated.
  std::vector<double> h_;
  std::vector<double> lse_;

  std::vector<double> k_;
  std::vector<double> row_values_;
  std::vector<double> col_values_;
};

}  // namespace kantor::sinkhorn
