"""Displacement interpolation (McCann 1997): each piece of mass moves straight, at one speed."""

from __future__ import annotations

import numpy as np

from kantor import _checks
from kantor._arrays import Array, ArrayLike, Floats
from kantor._grid import grid_problem
from kantor._host import Given, normalised
from kantor._libraries import Inputs, untraced
from kantor.geometry._plan import exact_entries, read_pair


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
    problem, arrays = read_pair(given, p, threads)
    rows, cols, masses = exact_entries(problem, arrays)
    points = (1 - times) * arrays["x"].take(rows, axis=0) + times * arrays["y"].take(cols, axis=0)
    is_flat = given.inputs.arrays["x"].ndim == 1
    return given.out(points[..., 0] if is_flat else points), given.out(masses)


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
    inputs = Inputs(a=normalised(first, "a"), b=normalised(second, "b"))
    problem = grid_problem(inputs, 2, "euclidean", spacing, None)
    problem.set_options(None, threads, False)
    *ends, masses = exact_entries(problem, inputs.arrays)
    start, end = (np.array(np.unravel_index(cells, first.shape))[:, None] for cells in ends)
    frames = np.zeros((times.size, *first.shape))
    # A few frames at a time, so that their positions stay in the cache.
    step = 1 + 2**13 // len(masses)
    for k in range(0, times.size, step):
        positions: Floats = times.reshape(-1, 1)[k : k + step] * (end - start)
        _deposit(positions + start, masses, frames[k : k + step])
    return given.out(frames.reshape(*times.shape, *first.shape))


def _read_times(t: ArrayLike) -> Floats:
    times = Given(t=t)["t"]
    flat = times.reshape(1) if times.ndim == 0 else times
    _checks.refuse(flat, (flat < 0) | (flat > 1), "t", "must lie between 0 and 1")
    return times


def _deposit(positions: Floats, masses: Floats, frames: Floats) -> None:
    """Add each mass to the corners of its cell. `positions` has the shape (axes, frames, k)."""
    cells, shares = np.arange(len(frames))[None, :, None], masses[None, None]
    for along, size in zip(positions, frames.shape[1:], strict=True):
        if size > 1:
            below = np.minimum(along.astype(np.intp), size - 2)
            rest, cells = along - below, cells * size + below
            cells = np.concatenate([cells, cells + 1])
            shares = np.concatenate([shares * (1 - rest), shares * rest])
    if cells.shape != shares.shape:  # no axis has two cells
        cells, shares = np.broadcast_arrays(cells, shares)
    frames += np.bincount(cells.ravel(), shares.ravel(), frames.size).reshape(frames.shape)
