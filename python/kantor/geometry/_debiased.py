"""The barycenter under the Sinkhorn divergence (Janati, Cuturi and Gramfort 2020).

The objective is convex, but sees a histogram only through the kernel: detail much finer than
``sqrt(epsilon)`` changes it by less than rounding. The iteration neither adds nor removes such
detail, so it starts from a barycenter that has it, found with a kernel about one bin wide.
"""

from __future__ import annotations

import numpy as np

from kantor import _checks
from kantor._arrays import Floats
from kantor._errors import ConvergenceError
from kantor.geometry._bregman import Barycenters, Support

# The sharp barycenter is only a start, and gets a budget. Its epsilon is at least this share of the
# costs' range.
_SHARP_STEPS = 400
_SHARPEST = 1e-6
# A tolerance this loose asks for no fine detail.
_LOOSE_TOL = 1e-3
# The accuracy of the start's potentials, and the mass that it spreads over all bins.
_START_TOL = 1e-7
_START_STEPS = 5000


def debiased_barycenter(solver: Barycenters, weights: Floats, tol: float, max_iter: int) -> Floats:
    """Return the flat barycenter, with a duality gap of at most ``tol * epsilon``."""
    if len(weights) == 1:
        return np.asarray(solver.histograms[0])
    support, start = solver.support, None
    sharp_epsilon = max(support.neighbour_cost(), _SHARPEST * support.span)
    if tol < _LOOSE_TOL and 0 < sharp_epsilon < solver.epsilon / 2:
        sharp_solver = Barycenters(support, solver.histograms, sharp_epsilon, solver.threads)
        sharp, _ = sharp_solver.solve(
            weights, tol, _SHARP_STEPS, debiased=True, may_fall_short=True
        )
        # The steps are multiplications, which could not fill an empty bin.
        start = _state_at(solver, (1 - _START_TOL) * sharp + _START_TOL / len(sharp))
    return solver.solve(weights, tol, max_iter, debiased=True, start=start)[0]


def _state_at(solver: Barycenters, guess: Floats) -> Floats:
    """Return the potentials of the plans to a guess, and the tilt of its plan to itself."""
    *others, (f, g) = (_potentials(solver, source, guess) for source in (*solver.histograms, guess))
    own = (f + g) / (2 * solver.epsilon)
    return np.array([*(pair[1] / solver.epsilon - own for pair in others), own + np.log(guess)])


def _potentials(solver: Barycenters, source: Floats, guess: Floats) -> tuple[Floats, Floats]:
    """They are only a start, so those of a solve that falls short will do."""
    options = {"tol": _START_TOL, "max_iter": _START_STEPS, "threads": solver.threads}
    try:
        transport = solver.support.transport(source, guess, epsilon=solver.epsilon, **options)
    except ConvergenceError as error:
        if error.transport is None:
            raise
        transport = error.transport
    return transport.potentials


def for_divergence(support: Support, epsilon: float, precision: float) -> Support:
    """Check that a cost matrix has a convex divergence, and give it a zero diagonal.

    A term of the row plus the same of the column does not change the divergence.
    """
    require_symmetry(support, "debiased=True")
    assert support.matrix is not None
    epsilon = _checks.number(epsilon, "epsilon", strict=True)
    cost = support.matrix
    if (halves := np.diag(cost) / 2).any():
        cost = cost - (halves[:, None] + halves)
        support = Support(support.shape, float(np.ptp(cost)), cost)
    kernel = cost / -epsilon
    # The floor avoids subnormal numbers, which are slow; past the ceiling the test fails anyway.
    np.exp(kernel.clip(-50, 1, out=kernel), out=kernel)
    rounding = min(1e-6 + 4 * precision * support.span / epsilon, 1e-2)
    kernel.flat[:: len(kernel) + 1] += rounding * kernel.sum(axis=1)
    try:
        np.linalg.cholesky(kernel.T)
    except np.linalg.LinAlgError:
        raise ValueError(
            "with debiased=True, exp(-cost / epsilon) must be positive semidefinite, or the "
            "divergence can be negative; it is for Euclidean distances and their squares"
        ) from None
    return support


def require_symmetry(support: Support, feature: str) -> None:
    """Raise unless the cost is symmetric, to the rounding of single precision."""
    cost = support.matrix
    if cost is None or np.array_equal(cost, cost.T):
        return
    if cost.shape != cost.T.shape or np.abs(cost - cost.T).max() > 1e-6 * support.span:
        raise ValueError(f"cost must be square and symmetric with {feature}")
