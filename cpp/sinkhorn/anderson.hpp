// Anderson acceleration of the Sinkhorn step (Walker and Ni 2011).
#pragma once

#include <cmath>

#include "sinkhorn/problem.hpp"

namespace kantor::sinkhorn {

// Mixes the last few steps so as to cancel as much of the newest as possible.
template <class Engine>
class Anderson {
 public:
  static constexpr int kMemory = 8;

  KANTOR_SHARED explicit Anderson(Engine& engine)
      : engine_(engine),
        size_(engine.cols()),
        weights_(engine.allocate(size_)),
        last_step_(engine.allocate(size_)),
        last_image_(engine.allocate(size_)),
        step_changes_(engine.allocate(Size{size_} * kMemory)),
        image_changes_(engine.allocate(Size{size_} * kMemory)) {}

  KANTOR_SHARED void restart() { seen_ = 0; }

  // Whether the last point given out was more than a plain step.
  KANTOR_SHARED bool has_extrapolated() const { return seen_ > 1; }

  // Goes back to the plain step that the last extrapolation replaced.
  KANTOR_SHARED void retreat(double* y) {
    engine_.each(size_, [&](Index j) { y[j] = last_image_[j]; });
    restart();
  }

  // Moves `y` on. Columns count in proportion to `masses`.
  KANTOR_OUTLINED void advance(double* y, const double* step, const double* masses) {
    if (seen_++ == 0) {
      engine_.each(size_, [&](Index j) {
        weights_[j] = masses[j];
        last_step_[j] = step[j];
        last_image_[j] = y[j] += step[j];
        for (int k = 0; k < kMemory; ++k) step_changes_[at(j, k)] = image_changes_[at(j, k)] = 0;
      });
      return;
    }

    const int slot = static_cast<int>((seen_ - 2) % kMemory);
    engine_.each(size_, [&](Index j) {
      step_changes_[at(j, slot)] = step[j] - last_step_[j];
      image_changes_[at(j, slot)] = y[j] + step[j] - last_image_[j];
      last_step_[j] = step[j];
      last_image_[j] = y[j] + step[j];
    });
    const auto dots = engine_.template sums<2 * kMemory>(size_, [&](Index j, double* terms) {
      const double newest = weights_[j] * step_changes_[at(j, slot)];
      const double current = weights_[j] * step[j];
      for (int k = 0; k < kMemory; ++k) {
        terms[k] += newest * step_changes_[at(j, k)];
        terms[kMemory + k] += current * step_changes_[at(j, k)];
      }
    });

    double mix[kMemory] = {};
    const int used = seen_ - 1 < kMemory ? static_cast<int>(seen_ - 1) : kMemory;
    for (int k = 0; k < used; ++k) {
      gram_[slot][k] = gram_[k][slot] = dots[k];
      mix[k] = dots[kMemory + k];
    }
    solve(used, mix);
    engine_.each(size_, [&](Index j) {
      double correction = 0;
      for (int k = 0; k < kMemory; ++k) correction += mix[k] * image_changes_[at(j, k)];
      y[j] = last_image_[j] - correction;
    });
  }

 private:
  KANTOR_SHARED static Size at(Index j, int k) { return Size{j} * kMemory + k; }

  // The normal equations, by elimination without pivoting. The ridge keeps steps from before the
  // map was linear from being leant on too hard.
  KANTOR_OUTLINED void solve(int size, double* values) const {
    double matrix[kMemory][kMemory];
    for (int row = 0; row < size; ++row) {
      for (int col = row; col < size; ++col) matrix[row][col] = gram_[row][col];
      matrix[row][row] = gram_[row][row] * (1 + 2e-3) + 1e-300;
    }
    for (int pivot = 0; pivot < size; ++pivot) {
      matrix[pivot][pivot] = 1 / matrix[pivot][pivot];
      for (int row = pivot + 1; row < size; ++row) {
        const double factor = matrix[pivot][row] * matrix[pivot][pivot];
        for (int col = row; col < size; ++col) matrix[row][col] -= factor * matrix[pivot][col];
        values[row] -= factor * values[pivot];
      }
    }
    for (int row = size - 1; row >= 0; --row) {
      for (int col = row + 1; col < size; ++col) values[row] -= matrix[row][col] * values[col];
      values[row] *= matrix[row][row];
      if (!(std::abs(values[row]) < 1e12)) values[row] = 0;
    }
  }

  Engine& engine_;
  Index size_;
  double* weights_;
  double* last_step_;
  double* last_image_;
  double* step_changes_;
  double* image_changes_;
  double gram_[kMemory][kMemory] = {};
  std::int64_t seen_ = 0;
};

}  // namespace kantor::sinkhorn
