"""Estimates of the optimal map for the squared Euclidean cost, which apply to new points."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from kantor import _arrays, _checks, _native
from kantor._arrays import Array, ArrayLike, Floats
from kantor._clouds import unit_of
from kantor._displacement import Displacement
from kantor._gaussian.map import Affine, from_regular_factors, gaussian_map_matrix
from kantor._host import Given
from kantor._libraries import untraced
from kantor._problem import Tolerance
from kantor._solve import solve_points
from kantor.geometry._inputs import read_factors, read_rows
from kantor.geometry._plan import exact_entries, read_pair

# New points are taken in blocks whose kernel, of about this many entries, stays in the cache.
_BLOCK_ENTRIES = 2**17


@dataclass(frozen=True, eq=False)
class MongeMap:
    """A fitted map. Call it on points to get their images, in an array of the same shape.

    Attributes
    ----------
    dims
        The length of the points' last axis. On a line, each entry of any array is a point.

    Examples
    --------
    >>> from kantor import geometry
    >>> double = geometry.line_map([0, 1], [0, 2])
    >>> double([[0.25], [0.5]])
    array([[0.5],
           [1. ]])
    """

    dims: int
    _move: Callable[[Floats], Floats] = field(repr=False)

    @untraced
    def __call__(self, points: ArrayLike) -> Array:
        """Return the images of points of shape ``(..., dims)``."""
        given = Given(points=points)
        rows = read_rows(given, self.dims)
        with np.errstate(over="ignore", invalid="ignore"):
            moved = self._move(rows) if len(rows) else rows
        moved = _arrays.narrow_exactly(moved, given.inputs.dtype, "the image of points")
        return given.out(moved.reshape(given.inputs.arrays["points"].shape))


@untraced
def line_map(
    x: ArrayLike, y: ArrayLike, a: ArrayLike | None = None, b: ArrayLike | None = None
) -> MongeMap:
    """Fit the increasing map that matches the quantiles of two measures on a line.

    Each ``x`` goes to the mean of its partners. The map is linear between them, and a shift beyond.

    Parameters
    ----------
    x, y, a, b
        As for `kantor.wasserstein`, with one coordinate.

    Examples
    --------
    >>> from kantor import geometry
    >>> geometry.line_map([0, 1, 2], [30, 10, 20])([0.5, 2, 3])
    array([15., 30., 31.])
    """
    problem, arrays = read_pair(Given(x=x, y=y, a=a, b=b), 2, None)
    if (dims := arrays["x"].shape[1]) != 1:
        raise ValueError(f"x and y must lie on a line, got {dims} coordinates")
    call = problem.native_call((), arrays)
    knots, images = _native.line_map(arrays["x"][:, 0], arrays["y"][:, 0], call)
    # Differences of numbers near the ends of the range would overflow.
    unit = 4.0 if max(-knots[0], knots[-1], -images[0], images[-1]) > 2.0**1022 else 1.0
    move = partial(_piecewise_linear, knots / unit, images / unit)
    return MongeMap(1, move if unit == 1 else partial(_in_unit, move, unit))


def _piecewise_linear(knots: Floats, images: Floats, points: Floats) -> Floats:
    line = points[:, 0]
    # NumPy's search starts from the last place found, so sorting first takes less time in all.
    order = line.argsort()
    moved = np.empty(len(line))
    moved[order] = np.interp(line[order], knots, images)
    moved += line - np.minimum(np.maximum(line, knots[0]), knots[-1])
    return moved


@untraced
def gaussian_map(
    first_mean: ArrayLike,
    first_covariance: ArrayLike,
    second_mean: ArrayLike,
    second_covariance: ArrayLike,
) -> MongeMap:
    """Return the optimal map from one Gaussian to another, which is affine.

    Parameters
    ----------
    first_mean, second_mean
        Shape ``(d,)``.
    first_covariance, second_covariance
        Shape ``(d, d)``. On a line, scalars serve for all four. A direction in which the first
        does not vary is only shifted, so the image is then the projection of the second Gaussian
        on the remaining directions.

    Examples
    --------
    >>> from kantor import geometry
    >>> geometry.gaussian_map(0, 1, 10, 4)([0, 1])
    array([10., 12.])
    """
    given = Given(
        first_mean=first_mean,
        first_covariance=first_covariance,
        second_mean=second_mean,
        second_covariance=second_covariance,
    )
    start, end = (np.array(given[name], ndmin=1) for name in ("first_mean", "second_mean"))
    if start.ndim != 1 or start.shape != end.shape or start.size == 0:
        raise ValueError(
            f"first_mean and second_mean must share a shape (d,), got {start.shape} and {end.shape}"
        )
    f, g = (read_factors(given, f"{side}_covariance", (), len(end)) for side in ("first", "second"))
    precision = given.inputs.precisions["first_covariance"]
    matrix = from_regular_factors(f, g) if precision <= 2**-52 else None
    if matrix is None:
        matrix = gaussian_map_matrix(_without_rounding(f @ f.T, precision), g @ g.T)
    return MongeMap(len(end), Affine(start, matrix, end))


def _without_rounding(covariance: Floats, precision: float) -> Floats:
    """Drop the variance that a narrow float left in a flat direction, lest the map magnify it."""
    if precision <= np.finfo(np.float64).eps:
        return covariance
    units = np.sqrt(np.diag(covariance))
    variances, axes = np.linalg.eigh(covariance / np.outer(*[np.where(units > 0, units, 1)] * 2))
    varies = variances > 2 * precision * variances[-1]
    factor = units[:, None] * axes[:, varies] * np.sqrt(variances[varies])
    return np.asarray(factor @ factor.T)


@untraced
def barycentric_map(
    x: ArrayLike,
    y: ArrayLike,
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    *,
    threads: int | None = None,
) -> MongeMap:
    """Fit the map that sends each ``x`` to the mean of its partners in an exact plan.

    A new point is shifted as the nearest ``x`` is.

    Parameters
    ----------
    x, y, a, b, threads
        As for `kantor.wasserstein`.

    Examples
    --------
    >>> from kantor import geometry
    >>> geometry.barycentric_map([[0, 0], [5, 0]], [[5, 2], [0, 1]])([[4, 0]])
    array([[4., 2.]])
    """
    problem, arrays = read_pair(Given(x=x, y=y, a=a, b=b), 2, threads)
    rows, cols, sent = exact_entries(problem, arrays)
    # The entries of each row that has mass lie together.
    totals = np.asarray(np.bincount(rows, sent), np.float64)
    (served,) = totals.nonzero()
    x, masses = arrays["x"].take(served, axis=0), totals[served]
    terms = arrays["y"].take(cols, axis=0) * (sent / totals[rows])[:, None]
    images = np.add.reduceat(terms, rows.searchsorted(served))
    unit = unit_of(x)
    move = Displacement(np.ascontiguousarray(x / unit), images / unit, masses, threads)
    return MongeMap(x.shape[1], partial(_in_unit, move, unit))


def _in_unit(move: Callable[[Floats], Floats], unit: float, points: Floats) -> Floats:
    return move(points / unit) * unit


@untraced
def entropic_map(
    x: ArrayLike,
    y: ArrayLike,
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    *,
    epsilon: float,
    tol: Tolerance = "auto",
    max_iter: int | None = None,
    threads: int | None = None,
) -> MongeMap:
    """Fit the smooth map that the entropic potentials define (Pooladian and Niles-Weed 2021).

    A point z goes to the mean of ``y`` with weights ``b * exp((g - |z - y|^2) / epsilon)``.

    Parameters
    ----------
    x, y, a, b
        As for `kantor.wasserstein`.
    epsilon, tol, max_iter, threads
        As for `kantor.solve`.

    Examples
    --------
    >>> from kantor import geometry
    >>> geometry.entropic_map([0, 2], [10, 12], epsilon=0.1)([0, 1, 2]).round(4)
    array([10., 11., 12.])
    """
    x, y, a, b = Given(x=x, y=y, a=a, b=b).pair()
    epsilon = _checks.number(epsilon, "epsilon", strict=True)
    x, a, y, b = x[a > 0], a[a > 0], y[b > 0], b[b > 0]
    # Shifting either cloud leaves the plan as it is, and centred ones keep their digits.
    start, end = a @ x, b @ y
    with np.errstate(over="ignore"):
        x, y = x - start, y - end
    if max(_arrays.magnitude(x), _arrays.magnitude(y)) > 1e150:
        raise OverflowError("the squared distances of x and y overflow float64; rescale them")
    transport = solve_points(
        x, y, a, b, epsilon=epsilon, tol=tol, max_iter=max_iter, threads=threads
    )
    offsets = np.log(b) + (transport.potentials[1] - np.square(y).sum(axis=1)) / epsilon
    return MongeMap(x.shape[1], partial(_soft_nearest, start, end, y, offsets, epsilon))


def _soft_nearest(
    start: Floats, end: Floats, y: Floats, offsets: Floats, epsilon: float, points: Floats
) -> Floats:
    images = np.empty(points.shape)
    step = max(_BLOCK_ENTRIES // len(y), 16)
    for first in range(0, len(points), step):
        logs = ((points[first : first + step] - start) * (2 / epsilon)) @ y.T
        logs += offsets
        logs -= logs.max(axis=1, keepdims=True)
        # The floor avoids subnormal numbers, which are slow.
        shares = np.exp(logs.clip(-600, out=logs), out=logs)
        images[first : first + step] = shares @ y / shares.sum(axis=1, keepdims=True)
    return images + end
