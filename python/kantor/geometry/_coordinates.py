"""Wasserstein barycentric coordinates (Bonneel et al. 2016)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kantor import _checks
from kantor._arrays import Array, ArrayLike, Floats
from kantor._errors import ConvergenceError
from kantor._host import Given, normalised
from kantor._libraries import untraced
from kantor.geometry._bregman import Barycenters, Support
from kantor.geometry._debiased import require_symmetry
from kantor.geometry._inputs import read_stack

LOSSES = ("l2", "l1", "kl", "sinkhorn")

# The tolerance of each barycenter, and the size of the tilt whose effect must stand out from it.
_TOL = 1e-10
_TILT = 1e-3
_MOST_STEPS = 500


class Coordinates(NamedTuple):
    """The result of `barycentric_coordinates`.

    Attributes
    ----------
    weights
        Non-negative, with total 1.
    barycenter
        The barycenter with those weights.
    loss
        Its loss against the target.

    Examples
    --------
    >>> from kantor import geometry
    >>> ends = np.eye(5)[[0, 4]]
    >>> found = geometry.barycentric_coordinates(np.eye(5)[2], ends, epsilon=0.1)
    >>> found.barycenter.round(3)
    array([0., 0., 1., 0., 0.])
    """

    weights: Array
    barycenter: Array
    loss: Array


@untraced
def barycentric_coordinates(
    target: ArrayLike,
    histograms: ArrayLike,
    cost: ArrayLike | None = None,
    *,
    epsilon: float,
    loss: str = "l2",
    spacing: ArrayLike | None = None,
    threads: int | None = None,
) -> Coordinates:
    """Find the weights with which the entropic barycenter of some histograms best fits a target.

    The problem is not convex, and the search ends at a local minimum. It starts from the best of
    equal weights, a single histogram, and the weights that the target's potentials suggest.

    Parameters
    ----------
    target
        Shaped as the barycenter. It is scaled to total 1.
    histograms, cost, epsilon, threads
        As for `barycenter`. Without a cost, the histograms are images as for `grid_barycenter`.
    loss
        ``"l2"``, the squared distance; ``"l1"``; ``"kl"``, which is ``KL(barycenter | target)`` and
        needs a positive target; or ``"sinkhorn"``, the Sinkhorn divergence at ``epsilon``.
    spacing
        Of the grid, 1 by default.

    Examples
    --------
    >>> from kantor import geometry
    >>> ends = np.eye(9)[[0, 8]]
    >>> target = geometry.grid_barycenter(ends, [0.25, 0.75], epsilon=4)
    >>> geometry.barycentric_coordinates(target, ends, epsilon=4).weights.round(4)
    array([0.25, 0.75])
    """
    from scipy.optimize import minimize

    given = Given(target=target, histograms=histograms, cost=cost)
    stack = read_stack(given, "histograms")
    if cost is None:
        support = Support.of_grid(stack.shape[1:], 1.0 if spacing is None else spacing)
    elif spacing is None:
        support = Support.of_matrix(given["cost"], stack)
    else:
        raise ValueError("cost and spacing exclude each other; pass one of them")
    goal = given["target"]
    if goal.shape != support.shape:
        raise ValueError(f"target must have shape {support.shape}, got {goal.shape}")
    solver = Barycenters(support, stack, epsilon, threads)
    fit = Regression(solver, normalised(goal, "target"), _checks.choice(loss, "loss", LOSSES))

    values, gradients = zip(*map(fit.evaluate, fit.starts()), strict=True)
    # The optimiser's tolerance is absolute, and its first step is the gradient.
    unit = max(np.ptp(values), np.ptp(gradients))
    weights = fit.best[1]
    if unit > 0:
        result = minimize(
            lambda weights: tuple(part / unit for part in fit.evaluate(weights)),
            weights,
            jac=True,
            method="SLSQP",
            bounds=[(0, 1)] * len(weights),
            constraints={"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like},
            options={"ftol": 1e-12, "maxiter": _MOST_STEPS},
        )
        if result.nit >= _MOST_STEPS:
            raise ConvergenceError(f"the weights have not settled after {_MOST_STEPS} steps")
    value, weights, fitted = fit.best
    return Coordinates(*map(given.out, (weights, fitted.reshape(support.shape), value)))


class Regression:
    """The loss as a function of the weights."""

    def __init__(self, solver: Barycenters, target: Floats, loss: str) -> None:
        if loss == "kl":
            _checks.refuse(target, target == 0, "target", "must be positive with loss='kl'")
        self.solver, self.target, self.loss = solver, target.ravel(), loss
        self.threads = solver.threads
        if loss == "sinkhorn":
            require_symmetry(solver.support, "loss='sinkhorn'")
            self.own_cost = self.transport(self.target, self.target)[0]
        self.state: Floats | None = None
        #: The least loss seen, with its weights and barycenter.
        self.best: tuple[float, Floats, Floats] = (np.inf, np.empty(0), np.empty(0))

    def starts(self) -> list[Floats]:
        """Return some weights to search from, since the loss has plateaus and local minima."""
        histograms = self.solver.histograms
        vertex = np.zeros(len(histograms))
        vertex[np.argmin([self.measure(self.blurred(one))[0] for one in histograms])] = 1
        starts = [np.full(len(vertex), 1 / len(vertex)), vertex, self.most_stationary(self.target)]
        if len(self.target) == histograms.shape[1]:
            # The objective's slope shows only across several bins, which a sharp target lacks.
            starts.append(self.most_stationary(self.blurred(self.target)))
        return starts

    def blurred(self, histogram: Floats) -> Floats:
        """Return the barycenter of one histogram."""
        alone = Barycenters(self.solver.support, histogram[None], self.solver.epsilon, self.threads)
        return alone.solve(np.ones(1), _TOL)[0]

    def most_stationary(self, target: Floats) -> Floats:
        """Return the weights at which the barycenter's objective is flattest at `target`.

        They are exact for a target that is a barycenter, and unlike the loss they feel a target
        that the current barycenter does not overlap.
        """
        from scipy.optimize import nnls

        held = target > 0
        masses = target[held]
        options = {"epsilon": self.solver.epsilon, "tol": 1e-4, "threads": self.threads}
        transports = (
            self.solver.support.transport(histogram, target, **options)
            for histogram in self.solver.histograms
        )
        slopes = np.array([transport.potentials[1].ravel()[held] for transport in transports])
        slopes += self.solver.epsilon * np.log(masses)
        rows = np.sqrt(masses)[:, None] * (slopes.T - slopes @ masses)
        # A row that asks for a total of 1 fixes only the scale of the solution.
        system = np.vstack([rows / (np.abs(rows).max() or 1.0), np.ones(len(slopes))])
        weights = nnls(system, np.append(np.zeros(len(rows)), 1))[0]
        return np.asarray(weights / weights.sum())

    def evaluate(self, weights: Floats) -> tuple[float, Floats]:
        """Return the loss and its gradient along the simplex.

        Tilting the kernel by the loss's slope moves the barycenter by the solution of the adjoint
        equation. So two short solves give the whole gradient, and no iterates are kept.
        """
        weights = weights.clip(0) / weights.clip(0).sum()
        fitted, self.state = self.solver.solve(weights, _TOL, start=self.state)
        value, slope = self.measure(fitted)
        if value < self.best[0]:
            self.best = value, weights, fitted
        slope = slope - fitted @ slope
        size = np.abs(slope).max() / _TILT
        if size == 0:
            return value, np.zeros(len(weights))
        start = self.state.copy()
        start[-1] = slope / size
        above, state = self.solver.solve(weights, _TOL, start=start)
        below, _ = self.solver.solve(weights, _TOL, start=2 * self.state - state)
        gradient = self.state[:-1] @ (below - above) * size / 2
        return value, gradient - gradient.mean()

    def measure(self, fitted: Floats) -> tuple[float, Floats]:
        """Return the loss of a barycenter, and its gradient there."""
        difference = fitted - self.target
        if self.loss == "l2":
            return float(difference @ difference), 2 * difference
        if self.loss == "l1":
            return float(np.abs(difference).sum()), np.sign(difference)
        if self.loss == "kl":
            logs = np.log(fitted.clip(np.finfo(np.float64).tiny)) - np.log(self.target)
            return float(fitted @ logs), logs
        (across, f), (within, g) = (self.transport(fitted, b) for b in (self.target, fitted))
        return across - (within + self.own_cost) / 2, f - g

    def transport(self, a: Floats, b: Floats) -> tuple[float, Floats]:
        """Return the entropic objective, and its gradient in `a`."""
        options = {"epsilon": self.solver.epsilon, "tol": 1e-9, "threads": self.threads}
        transport = self.solver.support.transport(a, b, **options)
        return float(transport.objective), transport.potentials[0].ravel()
