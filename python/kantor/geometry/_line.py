"""The W2 barycenter of measures on a line."""

from __future__ import annotations

from collections.abc import Sequence

from kantor import _native
from kantor._arrays import Array, ArrayLike
from kantor._host import native_call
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
    given, points, sides = read_measures(clouds, masses, weights=weights)
    if points[0].shape[1] != 1:
        raise ValueError(f"clouds must lie on a line, got {points[0].shape[1]} coordinates")
    weights = given.shares("weights", len(points), "clouds")
    measures = [
        (cloud[:, 0], side, weight)
        for cloud, side, weight in zip(points, sides, weights.tolist(), strict=True)
        if weight > 0
    ]
    positions, widths = _native.line_barycenter(measures, native_call(None))
    return given.out(positions), given.out(widths)
