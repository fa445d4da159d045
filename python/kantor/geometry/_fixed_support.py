"""Entropic barycenters of histograms, on a support that is given."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from kantor import _checks, _native
from kantor._arrays import Array, ArrayLike, Floats
from kantor._errors import ConvergenceError
from kantor._grid import _steps
from kantor._libraries import untraced
from kantor._operation import Shape
from kantor._solve import solve, solve_grid
from kantor._transport import Transport
from kantor.geometry._inputs import Given, native_call, normalised

DEFAULT_MAX_ITER = 100_000

# Debiasing is a deconvolution. Carried further, it gains next to nothing in the objective, and
# gathers the mass into spikes that lie closer together than the kernel can tell.
_DEBIASED_TOL = 1e-3

# Beyond this many epsilons, the rounding of a cost is itself a visible change of the kernel.
_MOST_EPSILONS = 1e12
# From this share of the costs' range up, acceleration converges quickly without annealing.
_WARM = 1e-3
# A convolution along a lone axis leaves most of its lanes idle, so a short one is a matrix.
_LONGEST_DENSE_LINE = 1024


@dataclass
class Support:
    """The bins of the histograms and of their barycenter, with the cost between them."""

    #: Of the barycenter.
    shape: Shape
    #: The greatest cost less the least.
    span: float
    matrix: Floats | None = None
    #: On a grid, the cost of each offset along each axis, and the steps between cells.
    axes: list[Floats] = field(default_factory=list)
    steps: list[float] = field(default_factory=list)

    @classmethod
    def of_matrix(cls, cost: Floats, histograms: Floats) -> Support:
        """Read a cost matrix."""
        if histograms.ndim != 2:
            raise ValueError(f"histograms must have shape (k, n), got {histograms.shape}")
        if cost.ndim != 2 or len(cost) != histograms.shape[1] or cost.size == 0:
            raise ValueError(
                f"cost must have shape ({histograms.shape[1]}, m), with a row for each bin of the "
                f"histograms, got {cost.shape}"
            )
        least = float(cost.min())
        span = float(cost.max()) - least
        # A constant changes no plan, but a large one would take the digits of the potentials.
        return cls(cost.shape[1:], span, cost - least if abs(least) > span else cost)

    @classmethod
    def of_grid(cls, shape: Shape, spacing: Any) -> Support:
        """Read a grid, whose cost is the squared Euclidean distance."""
        steps = _steps(spacing, shape)
        axes = [
            np.square(step * np.arange(1 - size, size))
            for step, size in zip(steps, shape, strict=True)
            if size > 1
        ] or [np.zeros(1)]
        support = cls(shape, sum(float(axis[0]) for axis in axes), None, axes, steps)
        if len(axes) == 1 and (cells := math.prod(shape)) <= _LONGEST_DENSE_LINE:
            support.matrix = np.lib.stride_tricks.sliding_window_view(axes[0], cells)[::-1].copy()
        return support

    def transport(self, a: Floats, b: Floats, **options: Any) -> Transport:
        """Solve between a flat histogram and a flat barycenter."""
        if self.matrix is not None:
            return solve(self.matrix, a, b, **options)
        a, b = a.reshape(self.shape), b.reshape(self.shape)
        return solve_grid(a, b, spacing=self.steps, **options)


class Barycenters:
    """Finds barycenters of one stack of histograms; see cpp/geometry/barycenter.hpp."""

    def __init__(
        self, support: Support, histograms: Floats, epsilon: float, threads: int | None
    ) -> None:
        self.support = support
        self.histograms = histograms.reshape(len(histograms), -1)
        self.cols = math.prod(support.shape)
        self.epsilon = _checks.number(epsilon, "epsilon", strict=True)
        if not support.span <= _MOST_EPSILONS * self.epsilon:
            raise ValueError(
                f"epsilon must be at least {1 / _MOST_EPSILONS:g} of the range of the costs, "
                f"which is {support.span:g}; got {epsilon!r}"
            )
        if (len(histograms) + 1) * max(self.cols, self.histograms.shape[1]) > _checks.MOST_POINTS:
            raise ValueError(f"the histograms are limited to {_checks.MOST_POINTS:,} bins in all")
        self.call = native_call(threads)

    def solve(
        self,
        weights: Floats,
        tol: float,
        max_iter: int = DEFAULT_MAX_ITER,
        *,
        debiased: bool = False,
        start: Floats | None = None,
    ) -> tuple[Floats, Floats]:
        """Return the flat barycenter and the state: a potential for each histogram, and a tilt."""
        if start is None:
            state: Floats = np.zeros((len(weights) + 1, self.cols))
            first = max(self.epsilon, _WARM * self.support.span)
        else:
            state, first = start.copy(), self.epsilon
            state[:-1] -= weights @ state[:-1]
        options = first, self.epsilon, debiased, tol, min(max_iter, 2**60)
        cost = self.support.matrix, self.support.axes
        status, error, iterations, result = _native.entropic_barycenter(
            *cost, self.histograms, weights, options, state, self.call
        )
        if status:
            raise ConvergenceError(
                f"the marginal error is {error:.3g} after {iterations} iterations, which does not "
                f"meet tol={tol:g}; raise epsilon, tol or max_iter"
            )
        return result / result.sum(), state


def read_stack(given: Given, name: str) -> Floats:
    """Return histograms along the first axis, each scaled to total 1."""
    stack = given[name]
    if stack.ndim < 2 or stack.size == 0:
        raise ValueError(f"{name} must be a non-empty stack, of shape (k, ...), got {stack.shape}")
    return normalised(stack, name, stacked=True)


@untraced
def barycenter(
    histograms: ArrayLike,
    cost: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    epsilon: float,
    debiased: bool = False,
    tol: float | Literal["auto"] = "auto",
    max_iter: int | None = None,
    threads: int | None = None,
) -> Array:
    """Find the histogram whose weighted entropic transport cost to several others is least.

    Parameters
    ----------
    histograms
        Shape ``(k, n)``, one in each row. Each is scaled to total 1.
    cost
        Finite, of shape ``(n, m)``: from the bins of the histograms to those of the barycenter.
    weights
        Of the ``k`` histograms, equal by default. They are scaled to total 1.
    epsilon
        Each plan pays ``epsilon * sum(P * log(P))``, which blurs the result.
    debiased
        Minimise Sinkhorn divergences instead, which removes the blur. The cost must be symmetric,
        and ``exp(-cost / epsilon)`` positive definite, as for Euclidean distances or their squares.
    tol
        How far, in L1, the marginal of any plan may be from the barycenter: by default 1e-6, or
        1e-4 if the input is float32. With ``debiased`` it is 1e-3, since the exact minimiser is
        often a comb of spikes, about ``sqrt(epsilon)`` apart, to which a tighter ``tol`` leads.
    max_iter
        The most iterations, by default 100,000.
    threads
        As for `kantor.solve`.

    Returns
    -------
    Array
        Shape ``(m,)``, with total 1.

    Raises
    ------
    ConvergenceError
        If ``tol`` is not reached.

    Examples
    --------
    >>> cost = np.subtract.outer(range(3), range(3)) ** 2
    >>> geometry.barycenter([[1, 0, 0], [0, 0, 1]], cost, epsilon=0.01).round(6)
    array([0., 1., 0.])
    """
    given = Given(histograms=histograms, cost=cost, weights=weights)
    stack, matrix = read_stack(given, "histograms"), given["cost"]
    support = Support.of_matrix(matrix, stack)
    if debiased:
        require_symmetry(support, "debiased=True")
    return _run(given, support, stack, epsilon, debiased, tol, max_iter, threads)


@untraced
def grid_barycenter(
    images: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    epsilon: float,
    spacing: ArrayLike = 1.0,
    debiased: bool = False,
    tol: float | Literal["auto"] = "auto",
    max_iter: int | None = None,
    threads: int | None = None,
) -> Array:
    """Find the entropic barycenter of signals, images or volumes, without a cost matrix.

    The cost is the squared Euclidean distance between cells.

    Parameters
    ----------
    images
        Shape ``(k, *grid)``. Each is scaled to total 1.
    spacing
        As for `kantor.solve_grid`.
    weights, epsilon, debiased, tol, max_iter, threads
        As for `barycenter`. The blur has a variance of ``epsilon / 2`` along each axis.

    Examples
    --------
    >>> corners = [[[1, 0, 0], [0, 0, 0], [0, 0, 0]], [[0, 0, 0], [0, 0, 0], [0, 0, 1]]]
    >>> geometry.grid_barycenter(corners, epsilon=0.01).round(6)
    array([[0., 0., 0.],
           [0., 1., 0.],
           [0., 0., 0.]])
    """
    given = Given(images=images, weights=weights)
    stack = read_stack(given, "images")
    support = Support.of_grid(stack.shape[1:], spacing)
    return _run(given, support, stack, epsilon, debiased, tol, max_iter, threads)


def require_symmetry(support: Support, feature: str) -> None:
    """Raise unless the cost is symmetric, to the rounding of single precision."""
    cost = support.matrix
    if cost is None or np.array_equal(cost, cost.T):
        return
    if cost.shape != cost.T.shape or np.abs(cost - cost.T).max() > 1e-6 * support.span:
        raise ValueError(f"cost must be square and symmetric with {feature}")


def _run(
    given: Given,
    support: Support,
    stack: Floats,
    epsilon: float,
    debiased: bool,
    tol: float | Literal["auto"],
    max_iter: int | None,
    threads: int | None,
) -> Array:
    weights = given.shares("weights", len(stack), "histograms")
    if isinstance(tol, str) and tol == "auto":
        tol = _DEBIASED_TOL if debiased else 1e-4 if given.inputs.dtype == np.float32 else 1e-6
    tol = _checks.number(tol, "tol", strict=True)
    max_iter = DEFAULT_MAX_ITER if max_iter is None else _checks.count(max_iter, "max_iter")
    used = weights > 0
    solver = Barycenters(support, stack[used], epsilon, threads)
    result, _ = solver.solve(weights[used], tol, max_iter, debiased=bool(debiased))
    return given.out(result.reshape(support.shape))
