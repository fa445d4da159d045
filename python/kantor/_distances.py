"""Distances between probability distributions."""

from __future__ import annotations

import math
from typing import Any

from kantor import _checks
from kantor._arrays import Array, ArrayLike
from kantor._bottleneck import BottleneckDistance
from kantor._divergence import SinkhornDivergence
from kantor._exact import ExactDistance
from kantor._libraries import Inputs, untraced
from kantor._line import LineDistance, is_on_line
from kantor._problem import Problem, Tolerance, points_problem
from kantor._sliced import SlicedDistance, read_directions
from kantor._warm_start import Init, read_init


@untraced
def wasserstein(
    x: ArrayLike,
    y: ArrayLike,
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    *,
    p: float = 2,
    metric: str = "euclidean",
    init: Init = None,
    threads: int | None = None,
    progress: bool = False,
) -> Array:
    """Compute the exact p-Wasserstein distance, root taken, between two point clouds.

    Parameters
    ----------
    x, y, metric
        As for `solve_points`.
    p
        At least 1. ``inf`` gives the bottleneck distance, the least length that no mass need
        travel beyond; it does not use ``init`` or ``progress``.
    a, b
        Non-negative weights, uniform by default. Each side is scaled to total 1.
    init, threads, progress
        As for `solve`.

    Returns
    -------
    Array
        A scalar, or an array with the shape of the batch.

    Examples
    --------
    >>> float(kantor.wasserstein([0, 1, 3], [5, 6, 8], p=1))
    5.0
    >>> float(kantor.wasserstein([0, 1, 3], [0, 1, 7], p=np.inf))
    4.0
    """
    inputs = Inputs(x=x, y=y, a=a, b=b)
    if getattr(p, "ndim", 0) == 0 and p == math.inf:
        problem = _between_distributions(inputs, 1, metric, threads, False)
        return inputs.library.value(BottleneckDistance(problem, inputs.dtype), inputs.arrays)
    problem = _between_distributions(inputs, p, metric, threads, progress)
    if init is None and not progress and is_on_line(problem, inputs.arrays):
        return inputs.library.value(LineDistance(problem, inputs), inputs.arrays)
    arrays = inputs.arrays if init is None else inputs.arrays | read_init(init, problem, inputs)
    return inputs.library.value(ExactDistance(problem, inputs.dtype), arrays)


@untraced
def sinkhorn_divergence(
    x: ArrayLike,
    y: ArrayLike,
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    *,
    epsilon: float,
    p: float = 2,
    metric: str = "euclidean",
    relax: float | None = None,
    tol: Tolerance = "auto",
    max_iter: int | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Array:
    """Compute ``OT(x, y) - OT(x, x) / 2 - OT(y, y) / 2``, where OT is the entropic objective.

    It is zero for equal inputs and never negative, and tends to ``wasserstein(x, y) ** p`` as
    ``epsilon`` falls. No root is taken.

    Parameters
    ----------
    x, y, a, b
        As for `wasserstein`.
    p, metric
        Euclidean with ``p`` up to 2, or cityblock or cosine with ``p=1``. For other costs the
        expression can be negative, and they are refused.
    epsilon, relax, tol, max_iter, threads, progress
        As for `solve`, but ``relax`` is one number.

    Examples
    --------
    >>> x = np.array([[0.0, 0.0], [1.0, 2.0]])
    >>> round(float(kantor.sinkhorn_divergence(x, x + [3, 0], epsilon=1.0)), 6)
    9.0
    """
    inputs = Inputs(x=x, y=y, a=a, b=b)
    problem = _between_distributions(inputs, p, metric, threads, progress)
    _checks.divergence_power(problem.p, metric)
    epsilon = _checks.number(epsilon, "epsilon", strict=True)
    relax = relax if relax is None else _checks.number(relax, "relax", strict=True)
    problem.set_entropy(epsilon, relax, tol, max_iter, inputs.dtype)
    return inputs.library.value(SinkhornDivergence(problem, inputs.dtype), inputs.arrays)


@untraced
def sliced_wasserstein(
    x: ArrayLike,
    y: ArrayLike,
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    *,
    p: float = 2,
    projections: int | ArrayLike = 128,
    rng: Any = None,
    threads: int | None = None,
) -> Array:
    """Compute the p-mean of the Wasserstein distances between projections on random lines.

    Parameters
    ----------
    x, y, a, b, p, threads
        As for `wasserstein`, with a finite ``p``.
    projections
        How many directions to draw, or the directions themselves as a NumPy array of shape
        ``(k, d)``. A batch shares them.
    rng
        A seed or a ``numpy.random.Generator``. Under ``jax.jit`` the directions are drawn once,
        when the function is traced.

    Examples
    --------
    >>> x = np.array([[0.0, 0.0], [1.0, 2.0]])
    >>> float(kantor.sliced_wasserstein(x, x + [3, 1], p=1, projections=np.eye(2)))
    2.0
    """
    inputs = Inputs(x=x, y=y, a=a, b=b)
    problem = _between_distributions(inputs, p, "euclidean", threads, False)
    directions = read_directions(projections, inputs.arrays["x"].shape[-1], rng)
    operation = SlicedDistance(problem, inputs, directions)
    return inputs.library.value(operation, inputs.arrays)


def _between_distributions(
    inputs: Inputs, p: object, metric: object, threads: object, progress: object
) -> Problem:
    problem = points_problem(inputs, p, metric)
    problem.set_options(None, threads, progress)
    problem.normalise = True
    return problem
