"""Displacement interpolation (McCann 1997): each piece of mass moves straight, at one speed."""

from __future__ import annotations

import itertools

import numpy as np

from kantor import _checks
from kantor._arrays import Array, ArrayLike, Floats
from kantor._host import Given, normalised
from kantor._libraries import untraced
from kantor._solve import solve_grid, solve_points


@untraced
def interpolate(
    x: ArrayLike,
    y: ArrayLike,
    t: ArrayLike,
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    *,
    p: float = 2,
    threads: int | None = None,
) -> tuple[Array, Array]:
    """Find the measures a share ``t`` of the way along a shortest path between two clouds.

    Parameters
    ----------
    x, y
        Shapes ``(n, d)`` and ``(m, d)``, or 1-D arrays of points on a line.
    t
        From 0 to 1: a number, or an array of any shape. One solve serves them all.
    a, b, p, threads
        As for `kantor.wasserstein`, with a finite ``p``.

    Returns
    -------
    points
        Shape ``(*t.shape, k, d)``, without the last axis if ``x`` is 1-D. There is an atom for each
        of the ``k < n + m`` entries of the plan, in the same order at every ``t``.
    weights
        Shape ``(k,)``, with total 1.

    Examples
    --------
    >>> from kantor import geometry
    >>> points, weights = geometry.interpolate([0, 2], [10, 4], [0.25, 0.5])
    >>> points
    array([[1., 4.],
           [2., 6.]])
    >>> weights
    array([0.5, 0.5])
    """
    given = Given(x=x, y=y, a=a, b=b)
    times = _read_times(t)[..., None, None]
    first, second, a, b = given.pair()
    plan = solve_points(first, second, a, b, p=p, threads=threads).sparse_plan()
    order = np.lexsort((plan.col, plan.row))
    points = (1 - times) * first[plan.row[order]] + times * second[plan.col[order]]
    is_flat = given.inputs.arrays["x"].ndim == 1
    return given.out(points[..., 0] if is_flat else points), given.out(plan.data[order])


@untraced
def interpolate_grid(
    a: ArrayLike,
    b: ArrayLike,
    t: ArrayLike,
    *,
    spacing: ArrayLike = 1.0,
    threads: int | None = None,
) -> Array:
    """Find the images a share ``t`` of the way along the W2 geodesic between two images.

    The plan is exact. Mass that lies between cells is shared among the nearest, multilinearly,
    which keeps its total and its mean position.

    Parameters
    ----------
    a, b
        Non-negative masses on one grid, with any number of axes. Each is scaled to total 1.
    t
        As for `interpolate`.
    spacing, threads
        As for `kantor.solve_grid`.

    Returns
    -------
    Array
        Shape ``(*t.shape, *a.shape)``.

    Examples
    --------
    >>> from kantor import geometry
    >>> geometry.interpolate_grid([1, 0, 0], [0, 0, 1], [0.25, 0.5])
    array([[0.5, 0.5, 0. ],
           [0. , 1. , 0. ]])
    """
    given = Given(a=a, b=b)
    times = _read_times(t)
    first, second = given["a"], given["b"]
    if first.shape != second.shape or first.ndim == 0:
        raise ValueError(
            f"a and b must be arrays on one grid, got shapes {first.shape} and {second.shape}"
        )
    first, second = normalised(first, "a"), normalised(second, "b")
    plan = solve_grid(first, second, spacing=spacing, threads=threads).sparse_plan()
    start, end = (np.array(np.unravel_index(cells, first.shape)) for cells in plan.coords)
    frames = np.zeros((times.size, *first.shape), np.float64)
    for frame, time in zip(frames, times.flat, strict=True):
        _deposit(start + time * (end - start), plan.data, frame)
    return given.out(frames.reshape(*times.shape, *first.shape))


def _read_times(t: ArrayLike) -> Floats:
    times = Given(t=t)["t"]
    flat = np.atleast_1d(times)
    _checks.refuse(flat, (flat < 0) | (flat > 1), "t", "must lie between 0 and 1")
    return times


def _deposit(positions: Floats, masses: Floats, frame: Floats) -> None:
    """Add each mass to the corners of the cell that holds it; `positions` has a row per axis."""
    below = positions.astype(np.intp)
    shares = 1 - (positions - below), positions - below
    for corner in itertools.product(*(range(min(size, 2)) for size in frame.shape)):
        share = np.prod([shares[side][axis] for axis, side in enumerate(corner)], axis=0)
        # A corner past the edge has no share.
        cells = np.ravel_multi_index(tuple((below.T + corner).T), frame.shape, mode="clip")
        frame += np.bincount(cells, masses * share, frame.size).reshape(frame.shape)
