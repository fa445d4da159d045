"""The map that moves any point as its nearest fitted point is moved."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from kantor._arrays import Floats
from kantor._nearest import searcher

# Points are moved in blocks of about this many entries, which stay in the cache.
_BLOCK_ENTRIES = 2**16


class Displacement:
    """Moves `points` to their `images`, and any other point by the shift of the nearest of them.

    Coincident points share their mean image, so that this is a function. Points of no mass have
    no image of their own, and count as other points.
    """

    def __init__(self, points: Floats, images: Floats, masses: Floats, threads: int | None) -> None:
        self.points = points
        self.threads = threads
        self.are_all_served = bool(masses.all())
        self.images, self.is_anchor = pool_coincident(points, images, masses)

    @functools.cached_property
    def search(self) -> Callable[[Floats], NDArray[np.intp]]:
        """The search among the anchors, which is built when a new point first comes."""
        return searcher(self.points[self.is_anchor], self.threads)

    def __call__(self, points: Floats) -> Floats:
        # Each fitted point is its own nearest.
        if self.are_all_served and np.array_equal(points, self.points):
            return self.images.astype(points.dtype)
        rows = self.is_anchor.nonzero()[0][self.search(points)]
        moved = np.empty(points.shape, points.dtype)
        step = max(_BLOCK_ENTRIES // points.shape[1], 1)
        for start in range(0, len(points), step):
            block = slice(start, start + step)
            # A shift itself would lose the digits of images far smaller than their points.
            offsets = self.points.take(rows[block], axis=0)
            np.subtract(points[block], offsets, out=offsets)
            images = self.images.take(rows[block], axis=0)
            np.add(offsets, images, out=moved[block], casting="same_kind")
        return moved


def pool_coincident(
    points: Floats, values: Floats, masses: Floats
) -> tuple[Floats, NDArray[np.bool_]]:
    """Give coincident points their mean row of `values`, and mark one of each that has mass."""
    is_anchor = masses > 0
    rows, leaders = _coincident(points, is_anchor.nonzero()[0])
    if len(rows):
        shares = masses[rows] / np.bincount(leaders, masses[rows])[leaders]
        mean = sparse.csr_array((shares, (leaders, np.arange(len(rows)))))
        values = values.copy()
        # Averaged as offsets, a coordinate that they share stays as it is.
        own = values[rows]
        values[rows] = own[leaders] + (mean @ (own - own[leaders]))[leaders]
        is_anchor[rows] = leaders == np.arange(len(rows))
    return values, is_anchor


def _coincident(points: Floats, rows: NDArray[np.intp]) -> tuple[NDArray[np.intp], ...]:
    """Return those `rows` that may have a twin, and the place among them of each one's first."""
    # A checksum that is blind to signs, so that -0.0 passes for 0.0, clears most points.
    checksums = points.view(np.uint64).sum(axis=1)[rows] << np.uint64(1)
    ordered = np.sort(checksums)
    if not np.count_nonzero(ordered[1:] == ordered[:-1]):
        return rows[:0], rows[:0]
    _, group, sizes = np.unique(checksums, return_inverse=True, return_counts=True)
    rows = rows[sizes[group] > 1]
    as_bytes = (points[rows] + 0.0).view(f"V{points[0].nbytes}").ravel()
    _, first, group = np.unique(as_bytes, return_index=True, return_inverse=True)
    return rows, first[group]
