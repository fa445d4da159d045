// The loss from stored costs. Row j of `columns` holds the costs from every label to the label that
// targets call j, padded with finite numbers.
#pragma once

#include "labels/examples.hpp"

namespace kantor::labels {

// Examples with one class each. The logits and gradients have shape (count / inner, labels, inner).
template <class Real>
struct Classes {
  Size count;
  Index labels;
  Size inner;
  const Real* logits;
  const std::int64_t* targets;
  std::int64_t ignored;
  double* losses;  // null if only their total is wanted
  Real* gradients;

  bool is_ignored(Size k) const { return targets[k] == ignored; }
};

// Returns the sum of their balanced losses, or the mean over those that are not ignored, and writes
// its gradient. NaN if a target is no label, or logits are bad. `columns` has a row for every
// label.
template <class Real>
double class_losses(const Classes<Real>& classes, MatrixView<Real> columns, double epsilon,
                    bool is_mean, Team& team);

// Targets on at most `most` labels, each as a problem with that many columns.
template <class Real>
void narrow_losses(const Examples<Real>& examples, MatrixView<Real> columns, Smoothing smoothing,
                   Index most, Team& team);

// What `shared_losses` leaves to a finer method.
struct Doubts {
  double least_gap;      // in L1, between a prediction and its target
  double most_movement;  // the mean error of the potentials, in epsilons; infinity for no test
};

// Entropic losses for any targets, on one kernel. `columns` has a row for every label.
template <class Real>
void shared_losses(const Examples<Real>& examples, MatrixView<Real> columns, Smoothing smoothing,
                   Doubts doubts, Team& team);

}  // namespace kantor::labels
