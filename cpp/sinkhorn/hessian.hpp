// Linear systems in the Hessian of the dual, for Newton steps and for implicit differentiation.
#pragma once

#include <cmath>

#include "sinkhorn/dual.hpp"

namespace kantor::sinkhorn {

// Conjugate gradients on minus the Hessian at the point that the dual last evaluated.
//
// In partial transport the columns at the cap move together, as one unknown. The preconditioner
// gives them one value, which keeps every iterate in that subspace.
template <class Engine>
class Hessian {
 public:
  KANTOR_SHARED explicit Hessian(Dual<Engine>& dual)
      : rhs(dual.engine.allocate(dual.cols)),
        solution(dual.engine.allocate(dual.cols)),
        capped(dual.engine.allocate(dual.cols)),
        dual_(dual),
        engine_(dual.engine),
        row_weights_(engine_.allocate(dual.rows)),
        own_(engine_.allocate(dual.cols)),
        diagonal_(engine_.allocate(dual.cols)),
        residual_(engine_.allocate(dual.cols)),
        direction_(engine_.allocate(dual.cols)),
        image_(engine_.allocate(dual.cols)) {}

  // `damping` times each column's mass is added to the diagonal, and `restraint` times its error.
  // The second holds back light columns that are far off, which the total error does not show.
  KANTOR_OUTLINED void prepare(double damping, double restraint) {
    const RowLaw& law = dual_.law;
    engine_.each(dual_.rows, [&](Index i) {
      const double log_mass = dual_.log_a[i] + law.log_ratio(dual_.lse[i]) - dual_.log_scale;
      row_weights_[i] = (1 - law.slope(dual_.lse[i])) * std::exp(log_mass);
    });
    engine_.squares(row_weights_, diagonal_);
    const double capped_count = mark_capped_columns();
    engine_.each(dual_.cols, [&](Index j) {
      // The cap answers to all of the mass, however little the columns at it hold.
      const double mass =
          capped[j] > 0 ? 1 / capped_count : greater(dual_.sums[j], dual_.targets[j]);
      const double added = dual_.col_softness * dual_.targets[j] + damping * mass +
                           restraint * std::abs(dual_.sums[j] - dual_.targets[j]) + 1e-30;
      own_[j] = dual_.sums[j] + added;
      diagonal_[j] =
          greater(dual_.sums[j] - diagonal_[j], 4 * engine_.precision() * dual_.sums[j]) + added;
    });
    capped_diagonal_ = engine_.template sums<1>(
        dual_.cols, [&](Index j, double* terms) { terms[0] += capped[j] * diagonal_[j]; })[0];
  }

  // Solves until the L1 norm of the residual is at most `absolute`, or `relative` times what it
  // was. Returns whether it got there within `budget` products, and adds those to `spent`.
  KANTOR_OUTLINED bool solve(double relative, double absolute, std::int64_t budget,
                             std::int64_t& spent) {
    const Index cols = dual_.cols;
    engine_.each(cols, [&](Index j) {
      solution[j] = direction_[j] = 0;
      residual_[j] = rhs[j];
    });
    double goal = absolute;
    double last_energy = kInfinity;
    for (std::int64_t products = 0;; ++products) {
      const auto norms = engine_.template sums<3>(cols, [&](Index j, double* terms) {
        terms[0] += capped[j] * residual_[j];
        terms[1] += (1 - capped[j]) * std::abs(residual_[j]);
        terms[2] += (1 - capped[j]) * residual_[j] * residual_[j] / diagonal_[j];
      });
      const double norm = std::abs(norms[0]) + norms[1];
      if (products == 0) goal = greater(goal, relative * norm);
      if (norm <= goal) return true;
      if (products >= budget || !engine_.count_step()) return false;

      const double shared = capped_diagonal_ > 0 ? norms[0] / capped_diagonal_ : 0;
      const double energy = norms[2] + shared * norms[0];
      const double carry = energy / last_energy;
      engine_.each(cols, [&](Index j) {
        direction_[j] =
            (capped[j] > 0 ? shared : residual_[j] / diagonal_[j]) + carry * direction_[j];
      });
      engine_.product(row_weights_, direction_, image_);
      ++spent;
      const double curvature = engine_.template sums<1>(cols, [&](Index j, double* terms) {
        image_[j] = own_[j] * direction_[j] - image_[j];
        terms[0] += direction_[j] * image_[j];
      })[0];
      if (!(curvature > 0)) return false;
      engine_.each(cols, [&](Index j) {
        solution[j] += energy / curvature * direction_[j];
        residual_[j] -= energy / curvature * image_[j];
      });
      last_energy = energy;
    }
  }

  double* const rhs;
  double* const solution;
  double* const capped;  // 1 or 0

 private:
  // Those at the highest potential that have room left, or failing that all at that potential.
  // Returns their number.
  KANTOR_SHARED double mark_capped_columns() {
    const Marginals& marginals = dual_.marginals;
    const bool has_cap = dual_.is_partial();
    const double cap = has_cap ? dual_.highest_potential() : kInfinity;
    const double scale = std::exp(dual_.log_scale);
    const auto is_at_cap = [&](Index j) {
      return marginals.b[j] > 0 && has_cap && dual_.y[j] >= cap - 1e-13 * std::abs(cap);
    };
    const auto mark = [&](bool needs_room) {
      return engine_.template sums<1>(dual_.cols, [&](Index j, double* terms) {
        const bool has_room = dual_.sums[j] * scale < marginals.b[j];
        terms[0] += capped[j] = is_at_cap(j) && (has_room || !needs_room) ? 1 : 0;
      })[0];
    };
    const double count = mark(true);
    return has_cap && count == 0 ? mark(false) : count;
  }

  Dual<Engine>& dual_;
  Engine& engine_;
  double* row_weights_;
  double* own_;       // the diagonal part of the operator
  double* diagonal_;  // the diagonal of all of it
  double* residual_;
  double* direction_;
  double* image_;
  double capped_diagonal_ = 0;
};

}  // namespace kantor::sinkhorn
