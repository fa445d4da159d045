"""Measures on a line, where sorting finds the plan."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kantor._arrays import Array, ArrayLike, Floats
from kantor._libraries import untraced
from kantor.geometry._inputs import read_measures


@untraced
def line_barycenter(
    clouds: Sequence[ArrayLike],
    masses: Sequence[ArrayLike] | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """Find the exact W2 barycenter of measures on a line, by averaging their quantiles.

    Parameters
    ----------
    clouds
        One array of positions for each measure, of any lengths.
    masses
        The masses at those positions, equal by default. Each array is scaled to total 1.
    weights
        Of the measures, equal by default.

    Returns
    -------
    points, masses
        The atoms in increasing order, and their masses with total 1.

    Examples
    --------
    >>> from kantor import geometry
    >>> geometry.line_barycenter([[0, 2], [10]])
    (array([5., 6.]), array([0.5, 0.5]))
    """
    given, points, shares = read_measures(clouds, masses, weights=weights)
    if points[0].shape[1] != 1:
        raise ValueError(f"clouds must lie on a line, got {points[0].shape[1]} coordinates")
    quantiles = []
    for cloud, share, weight in zip(
        points, shares, given.shares("weights", len(points), "clouds"), strict=True
    ):
        if weight > 0:
            order = np.argsort(cloud[:, 0])
            quantiles.append((_cumulative_shares(share[order])[1:], weight * cloud[order, 0]))
    levels, positions = _add_steps(quantiles)
    widths = np.diff(levels, prepend=0)
    return given.out(positions[widths > 0]), given.out(widths[widths > 0])


def _add_steps(functions: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """Add step functions, each given as the ends of its steps and its values on them.

    Adding by halves keeps the time near linear in the number of steps, however many there are.
    """
    if len(functions) == 1:
        return functions[0]
    halves = _add_steps(functions[::2]), _add_steps(functions[1::2])
    levels = np.union1d(halves[0][0], halves[1][0])
    first, second = (values[np.searchsorted(ends, levels)] for ends, values in halves)
    return levels, first + second


def _cumulative_shares(weights: Floats) -> Floats:
    """Return the running total over the whole, from 0 to exactly 1, with no drift from rounding."""
    sums = np.cumsum(np.append(0, weights), dtype=np.longdouble)
    return np.asarray(sums / sums[-1], np.float64)
