"""Distances between probability distributions."""

from __future__ import annotations

from kantor._arrays import Array, ArrayLike
from kantor._exact import ExactDistance
from kantor._libraries import Inputs, untraced
from kantor._problem import points_problem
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
    x, y, p, metric
        As for `solve_points`.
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
    """
    inputs = Inputs(x=x, y=y, a=a, b=b)
    problem = points_problem(inputs, p, metric)
    problem.set_options(None, threads, progress)
    problem.normalise = True
    arrays = inputs.arrays if init is None else inputs.arrays | read_init(init, problem, inputs)
    return inputs.library.run(ExactDistance(problem, inputs.dtype), arrays)[0][0]
