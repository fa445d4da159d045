"""Distances between clouds under the worst of a set of quadratic costs."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import TypeVar

import numpy as np

from kantor import _checks
from kantor._arrays import ArrayLike, Floats
from kantor._exact import ExactDistance
from kantor._libraries import Inputs, untraced
from kantor._operation import Arrays, Spec, Values, sum_to
from kantor._problem import points_problem
from kantor.robust._forms import Fantope, Forms, FrobeniusBall
from kantor.robust._operation import RobustSolve
from kantor.robust._quadratic import Quadratic
from kantor.robust._results import MetricTransport, SubspaceTransport

_Result = TypeVar("_Result", bound=MetricTransport)
# Each step works with square matrices of this order.
_MOST_DIMENSIONS = 4096


@untraced
def mahalanobis_distance(
    x: ArrayLike,
    y: ArrayLike,
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    *,
    tol: float | None = 1e-6,
    max_iter: int = 1000,
    threads: int | None = None,
    progress: bool = False,
) -> MetricTransport:
    """Return the greatest W2 over the squared distances ``(x - y)' Ω (x - y)``, with its Ω.

    Ω ranges over the positive semi-definite matrices of Frobenius norm at most 1 (Dhouib et al.
    2020). The distance lies between ``W2 / d**0.25`` and ``W2``.

    Parameters
    ----------
    x, y, a, b
        As for `kantor.wasserstein`: each side is scaled to total 1.
    tol, max_iter, threads, progress
        As for `minimax`. The gap is that of the squared distance.

    Returns
    -------
    MetricTransport
        The ``distance``, its square ``cost``, the plan, the worst ``metric()`` and the ``gap``.

    Examples
    --------
    >>> from kantor import robust
    >>> round(float(robust.mahalanobis_distance([[0, 0], [1, 0]], [[3, 4], [4, 4]]).distance), 5)
    5.0
    """
    inputs = Inputs(x=x, y=y, a=a, b=b)
    return _MahalanobisSolve(inputs, 1, tol, max_iter, threads, progress).run(inputs)


@untraced
def subspace_distance(
    x: ArrayLike,
    y: ArrayLike,
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    *,
    k: int,
    tol: float | None = 1e-6,
    max_iter: int = 1000,
    threads: int | None = None,
    progress: bool = False,
) -> SubspaceTransport:
    """Return the subspace-robust distance of Paty and Cuturi (2019), with its subspace.

    Its square is the least, over plans, of the greatest mean squared displacement within any
    subspace of ``k`` dimensions. It lies between ``sqrt(k / d) * W2`` and ``W2``.

    Parameters
    ----------
    x, y, a, b
        As for `kantor.wasserstein`: each side is scaled to total 1.
    k
        The dimension of the subspace, from 1 to ``d``.
    tol, max_iter, threads, progress
        As for `minimax`. The gap is that of the squared distance.

    Returns
    -------
    SubspaceTransport
        The ``distance``, its square ``cost``, the plan, the ``subspace`` and the ``gap``. The worst
        ``metric()`` is a mixture of projections. If the first ``k`` of its ``eigenvalues`` are 1,
        it is the projection on the subspace; if not, no one subspace is the worst.

    Examples
    --------
    >>> from kantor import robust
    >>> x, y = [[0, 0], [9, 0]], [[1, 2], [8, 2]]
    >>> round(float(robust.subspace_distance(x, y, k=1).distance), 5)
    2.0
    """
    inputs = Inputs(x=x, y=y, a=a, b=b)
    return _SubspaceSolve(inputs, k, tol, max_iter, threads, progress).run(inputs)


class _FormSolve(RobustSolve[_Result]):
    """The game is played in the span of the points, in a `unit` that gives them an extent of 1."""

    differentiable = ("x", "y", "a", "b")
    differentiable_values = 2
    names: tuple[str, ...] = ("cost", "distance", "gap", "eigenvalues", "directions")

    def __init__(
        self,
        inputs: Inputs,
        k: object,
        tol: object,
        max_iter: object,
        threads: object,
        progress: object,
    ) -> None:
        problem = points_problem(inputs, 2, "euclidean")
        problem.normalise = True
        problem.set_options(None, threads, progress)
        super().__init__(problem, inputs, tol, max_iter)
        self.k, self.dims = _checks.count(k, "k"), inputs.arrays["x"].shape[-1]
        if self.k > self.dims:
            raise ValueError(f"k must be at most the {self.dims} coordinates of x, got {k!r}")
        self.span = min(self.dims, max(problem.rows + problem.cols, self.k))
        if self.span > _MOST_DIMENSIONS:
            raise ValueError(
                f"x and y span {self.span:,} dimensions; the limit is {_MOST_DIMENSIONS:,}"
            )

    def forms(self) -> Forms:
        raise NotImplementedError

    def solve_one(self, arrays: Arrays) -> tuple[Arrays, str | None]:
        rows = self.problem.rows
        points, unit = self.standardised(arrays)
        basis = None
        if self.span < self.dims:
            # Columns of zeros complete the basis, if the subspace is larger than the span.
            basis, _ = np.linalg.qr(np.pad(points.T, ((0, 0), (0, self.span - len(points)))))
            points = points @ basis
        game = Quadratic(points[:rows], points[rows:], self.forms(), self.tol)
        result, shortfall = self.play(game, arrays["a"], arrays["b"])
        eigenvalues, directions = game.worst_form()
        directions = directions if basis is None else basis @ directions
        return result | {
            "cost": game.upper * unit * unit,
            "distance": math.sqrt(game.upper) * unit,
            "gap": game.gap * unit * unit,
            "unit": unit,
            "eigenvalues": eigenvalues,
            "directions": directions,
            "subspace": directions[:, : self.k],
        }, shortfall

    def standardised(self, arrays: Arrays) -> tuple[Floats, float]:
        """Return all points, measured from their median, and the power of two that is the unit."""
        clouds = self.problem.clouds(arrays)[:2]
        has_mass = np.concatenate(
            [
                np.full(len(cloud), True) if arrays[side] is None else arrays[side] > 0
                for cloud, side in zip(clouds, "ab", strict=True)
            ]
        )
        halves = np.concatenate(clouds) / 2
        halves -= np.median(halves[has_mass], axis=0)
        half_unit = math.ldexp(0.5, math.frexp(np.abs(halves[has_mass]).max())[1])
        # Points without mass may be anywhere, and must only stay in range.
        far = 1e20 * half_unit
        return halves.clip(-far, far) / half_unit, 2 * half_unit

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        # At distance zero the root has a kink, where zero is a subgradient.
        unit, distance = arrays["unit"], arrays["distance"]
        slope = cotangents[0] + cotangents[1] / np.where(distance > 0, 2 * distance, np.inf)
        gradients = self.weight_gradients(arrays, slope * unit * unit, wanted)
        directions = arrays["directions"]
        weighted = 2 * slope[..., None, None] * arrays["eigenvalues"][..., None, :] * directions
        # The gradient is Ω times that of the Euclidean cost of the same plan.
        pulls = ExactDistance(self.problem, self.dtype).pull_on_points(arrays, unit / 2)
        for name, pull in zip("xy", pulls, strict=True):
            if name in wanted:
                gradients[name] = sum_to(pull @ directions @ weighted.mT, arrays[name].shape)
        return gradients

    def value_specs(self) -> Sequence[Spec]:
        shapes = {
            "eigenvalues": (self.span,),
            "directions": (self.dims, self.span),
            "subspace": (self.dims, self.k),
        }
        return [Spec(shapes.get(name, ()), self.dtype) for name in self.names]

    def state_specs(self) -> dict[str, Spec]:
        return super().state_specs() | {
            "unit": Spec((), np.float64),
            "distance": Spec((), np.float64),
            "eigenvalues": Spec((self.span,), np.float64),
            "directions": Spec((self.dims, self.span), np.float64),
        }


class _MahalanobisSolve(_FormSolve[MetricTransport]):
    result = MetricTransport

    def forms(self) -> Forms:
        return FrobeniusBall()


class _SubspaceSolve(_FormSolve[SubspaceTransport]):
    names = (*_FormSolve.names, "subspace")
    result = SubspaceTransport

    def forms(self) -> Forms:
        return Fantope(self.k)
