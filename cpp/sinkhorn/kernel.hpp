// The Gibbs kernel on the CPU: stored, stored sparsely, or computed again on every sweep.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "costs/rows.hpp"

namespace kantor::sinkhorn {

// Cuts the rows into bands that depend on the shape alone. Each band has its own column sums and
// those are added in order, so the result is the same for any number of threads.
class ColumnSums {
 public:
  // Calls `add(first_row, last_row, worker, sums)` on every band, and returns the total.
  std::span<const double> run(Index rows, Index cols, double work_per_row, Team& team,
                              const std::function<void(Index, Index, int, double*)>& add);

 private:
  static constexpr int kMostBands = 32;

  Aligned<double> sums_;
};

// `K[i, j] = exp(base[j] - C[i, j] / epsilon - top[i])`, where `top` makes each row peak at 1.
// With column scalings near `base`, a sweep needs no exponentials and cannot overflow.
class Kernel {
 public:
  // Given the row sums of some rows from `first` on, sets the factors of those rows.
  using RowFactors =
      std::function<void(Index first, Index count, const double* sums, double* factors)>;

  // What one solve needs in order to sweep; several may share a kernel.
  struct Workspace {
    ColumnSums sums;
    Aligned<float> narrow_v;
    Aligned<double> wide_v;
  };

  Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;

  virtual void rebase(std::span<const double> base, double epsilon, Team& team) = 0;

  // Returns `K' factors(K v)`, reading each row once while it is in cache.
  virtual std::span<const double> sweep(std::span<const double> v, const RowFactors& factors,
                                        Workspace& workspace, Team& team) const = 0;

  // Returns `(K * K)' factors`.
  virtual std::span<const double> sum_squares(std::span<const double> factors, Workspace& workspace,
                                              Team& team) const = 0;

  // Sets `out[i]` to the sum of `K[i, j] * v[j] * C[i, j]`. False if the kernel is not stored in
  // single precision, where that saves nothing.
  virtual bool sum_costs(std::span<const double> /*v*/, double* /*out*/, Team& /*team*/) const {
    return false;
  }

  std::vector<double> base;
  std::vector<double> top;  // `kLogOfNothing` where a row has no allowed pair
  double epsilon = 0;

  // How far scalings may move from `base`, either way, apart from a constant.
  double reach = 0;

  // Within that reach, column sums more than this far under the heaviest row's, in log, are lost.
  double depth = 0;

  double precision = 0;
};

enum class Storage : std::uint8_t { single, twofold, sparse };

// The fastest storage for a kernel about `base`, judged from a few rows.
Storage choose_storage(const costs::Rows& cost, std::span<const double> base, double epsilon,
                       bool is_precise);

std::unique_ptr<Kernel> make_kernel(Storage storage, const costs::Rows& cost);

}  // namespace kantor::sinkhorn
