// The loss from stored costs. Row j of `columns` holds the costs from every label to the label that
// targets call j, padded with finite numbers.
#pragma once

#include "labels/examples.hpp"

namespace kantor::labels {

// Targets on at most `most` labels, each as a problem with that many columns.
template <class Real>
void narrow_losses(const Examples<Real>& examples, MatrixView<Real> columns, Smoothing smoothing,
                   Index most, Team& team);

// Balanced entropic losses for any targets, on one kernel. `columns` has a row for every label.
template <class Real>
void shared_losses(const Examples<Real>& examples, MatrixView<Real> columns, Smoothing smoothing,
                   Team& team);

}  // namespace kantor::labels
