"""The bins of an entropic barycenter, and the native iteration that finds it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kantor import _checks, _native
from kantor._arrays import Floats
from kantor._errors import ConvergenceError
from kantor._grid import _steps
from kantor._host import native_call
from kantor._operation import Shape
from kantor._solve import solve, solve_grid
from kantor._transport import Transport

DEFAULT_MAX_ITER = 100_000

# Beyond this many epsilons, the rounding of a cost is itself a visible change of the kernel.
_MOST_EPSILONS = 1e12
# Its inverse must be finite.
_LEAST_EPSILON = 1e-300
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
        sides = (float(step) * (size - 1) for step, size in zip(steps, shape, strict=True))
        if math.hypot(*sides) > 1e154:
            raise OverflowError("the grid's squared distances are too large; rescale spacing")
        axes = [
            np.square(step * np.arange(1 - size, size))
            for step, size in zip(steps, shape, strict=True)
            if size > 1
        ] or [np.zeros(1)]
        support = cls(shape, sum(float(axis[0]) for axis in axes), None, axes, steps)
        if len(axes) == 1 and (cells := math.prod(shape)) <= _LONGEST_DENSE_LINE:
            support.matrix = np.lib.stride_tricks.sliding_window_view(axes[0], cells)[::-1].copy()
        return support

    def neighbour_cost(self) -> float:
        """Return the typical cost from a bin to the nearest other, where that to itself is zero."""
        if self.axes:
            return min(float(axis[len(axis) // 2 - 1]) for axis in self.axes)
        assert self.matrix is not None
        return float(np.median(self.matrix.min(axis=1, where=self.matrix > 0, initial=self.span)))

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
        if self.epsilon < _LEAST_EPSILON:
            raise ValueError(
                f"epsilon must be at least {_LEAST_EPSILON:g}, got {epsilon!r}; rescale the costs"
            )
        if (len(histograms) + 1) * max(self.cols, self.histograms.shape[1]) > _checks.MOST_POINTS:
            raise ValueError(f"the histograms are limited to {_checks.MOST_POINTS:,} bins in all")
        self.threads, self.call = threads, native_call(threads)

    def solve(
        self,
        weights: Floats,
        tol: float,
        max_iter: int = DEFAULT_MAX_ITER,
        *,
        debiased: bool = False,
        may_fall_short: bool = False,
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
        if status and not may_fall_short:
            raise ConvergenceError(
                f"the error is {error:.3g} after {iterations} iterations, which does not "
                f"meet tol={tol:g}; raise epsilon, tol or max_iter"
            )
        return result / result.sum(), state
