"""The distance matrix between two collections."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from kantor import _arrays, _checks
from kantor._arrays import Array, ArrayLike, Floats
from kantor._errors import ConvergenceError
from kantor._libraries import untraced
from kantor._pairwise import cluster
from kantor._pairwise.collection import Collection, Reader
from kantor._pairwise.cost_matrix import CostMatrix, check_bin_names
from kantor._pairwise.measure import Measure, check_dimensions, count_pairs, default_power
from kantor._problem import Problem, Tolerance
from kantor._sliced import read_directions


@untraced
def pairwise(
    xs: Any,
    ys: Any = None,
    *,
    a: Any = None,
    b: Any = None,
    support: ArrayLike | None = None,
    cost: Any = None,
    p: float | None = None,
    metric: str = "euclidean",
    normalise: bool = True,
    epsilon: float | None = None,
    tol: Tolerance = "auto",
    max_iter: int | None = None,
    projections: int | ArrayLike | None = None,
    rng: Any = None,
    threads: int | None = None,
    progress: bool = False,
    client: Any = None,
) -> Array:
    """Compute the distance from each item of one collection to each item of another.

    An entry is what `wasserstein` gives for its pair; with ``epsilon``, what `sinkhorn_divergence`
    gives; and with ``projections``, what `sliced_wasserstein` gives.

    Parameters
    ----------
    xs, ys
        Sequences of point sets of shapes ``(n_i, d)`` or ``(n_i,)``, or arrays of shape
        ``(items, n, d)``. With ``support`` or ``cost``, dense or sparse matrices with a histogram
        in each row. Without ``ys``, the pairs within ``xs``.
    a, b
        For each point set its weights, or None for uniform weights of total 1.
    support
        The points, of shape ``(bins, d)`` or ``(bins,)``, that the columns of histograms stand for.
    cost
        In place of ``support``: the cost from each bin of ``xs`` to each bin of ``ys``, finite and
        not negative, as a ``(bins, bins)`` matrix or a `kantor.losses.GroundCost`.
    p, metric
        As for `solve_points`. ``p`` is 2 by default, but 1 with ``cost``, which stands for the
        metric: it is raised to the power ``p``, and the root of an exact result is taken.
    normalise
        Scale each item to total 1. If False, the lighter item of a pair moves into the heavier, and
        the cost is divided by the mass moved: at ``p=1``, Rubner's earth mover's distance.
    epsilon, tol, max_iter
        As for `sinkhorn_divergence`.
    projections, rng
        As for `sliced_wasserstein`. All pairs share the directions.
    threads, progress
        As for `solve`. On a cluster ``threads`` is per task, and by default 1.
    client
        A ``dask.distributed.Client`` on whose workers to compute the matrix, in blocks.

    Returns
    -------
    Array
        Shape ``(len(xs), len(ys))``. It has no gradient.

    Examples
    --------
    >>> kantor.pairwise([[0, 2], [1], [4, 5, 6]], p=1)
    array([[0., 1., 4.],
           [1., 0., 4.],
           [4., 4., 0.]])
    >>> kantor.pairwise([[2, 0, 0]], [[0, 1, 3]], support=[0, 1, 2], p=1, normalise=False)
    array([[1.5]])
    >>> kantor.pairwise([[1, 0], [1, 1]], cost=[[0, 4], [6, 0]])
    array([[0., 2.],
           [3., 0.]])
    """
    measure = Measure.read(default_power(p, cost), metric, normalise, threads, progress)
    measure.problem.set_entropy(epsilon, None, tol, max_iter, _arrays.FLOAT64)
    _check_kind(measure.problem, projections, rng, has_cost=cost is not None)
    if ys is None and b is not None:
        raise ValueError("b needs ys; the weights of xs are a")

    reader = Reader()
    if cost is not None:
        check_bin_names(cost, xs, "xs")
        check_bin_names(cost, ys, "ys")
        measure = dataclasses.replace(measure, cost=CostMatrix.read(cost, measure.problem, reader))
    first = measure.prepare(reader.collection(xs, a, support, ("xs", "a"), measure.bins), "xs")
    second = None
    if ys is not None:
        second = measure.prepare(reader.collection(ys, b, support, ("ys", "b"), measure.bins), "ys")
    if projections is not None:
        directions = read_directions(projections, first.points.shape[1], rng)
        measure = dataclasses.replace(measure, directions=directions)
    distances = distance_matrix(measure, first, second, ("xs", "ys"), client)
    if reader.dtype != distances.dtype:
        distances = _arrays.narrow_exactly(distances, reader.dtype, "a distance")
    return reader.library.outward(distances)


def distance_matrix(
    measure: Measure,
    xs: Collection,
    ys: Collection | None,
    names: tuple[str, str],
    client: Any = None,
) -> Floats:
    """Measure all pairs, here or on a cluster, and raise if one has no value."""
    if ys is not None:
        check_dimensions(xs, ys, names)
    elif not measure.is_symmetric:
        ys, names = xs, (names[0], names[0])
    with measure.progress(count_pairs(xs, ys)) as report:
        if client is None:
            distances = measure.matrix(xs, ys, report)
        else:
            distances = cluster.matrix(client, measure, xs, ys, report)
    if np.isfinite(distances.max()):
        return distances
    row, col = np.unravel_index(np.isfinite(distances).argmin(), distances.shape)
    pair = f"{names[0]}[{row}] and {names[ys is not None]}[{col}]"
    if measure.problem.entropy is None:
        raise OverflowError(f"the distance between {pair} is too large; {measure.remedy}")
    raise ConvergenceError(
        f"the divergence between {pair} did not reach tol={measure.problem.entropy.tol:g}; "
        "raise max_iter, epsilon or tol"
    )


def _check_kind(problem: Problem, projections: object, rng: object, *, has_cost: bool) -> None:
    is_entropic, is_sliced = problem.entropy is not None, projections is not None
    if is_entropic and is_sliced:
        raise ValueError("epsilon and projections exclude each other; pass one of them")
    if (is_entropic or is_sliced) and not problem.normalise:
        raise ValueError("normalise=False is for exact distances, without epsilon or projections")
    if is_sliced and has_cost:
        raise ValueError("projections cannot go with cost, which has no points to project")
    if is_sliced and problem.metric != "euclidean":
        raise ValueError(f"metric must be 'euclidean' with projections, got {problem.metric!r}")
    if rng is not None and not is_sliced:
        raise ValueError("rng needs projections; without them nothing is random")
    if is_entropic and not has_cost:
        _checks.divergence_power(problem.p, problem.metric)
