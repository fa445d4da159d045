"""The map that moves any point as its nearest fitted point is moved."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from kantor._arrays import Floats
from kantor.adapt._costs import extent, squared_norms

# A k-d tree stops pruning above about this many dimensions.
_MOST_TREE_DIMENSIONS = 5
# Points are taken in blocks whose scores, of about this many entries, stay in the cache.
_BLOCK_ENTRIES = 2**20


class Displacement:
    """Moves `points` to their `images`, and any other point by the shift of the nearest of them.

    Coincident points share their mean image, so that this is a function. Points of no mass have
    no image of their own, and count as other points.
    """

    def __init__(self, points: Floats, images: Floats, masses: Floats, threads: int | None) -> None:
        self.points = points
        self.threads = threads
        self.are_all_served = bool(masses.all())
        self.shifts, self.is_anchor = pool_coincident(points, images - points, masses)

    @functools.cached_property
    def search(self) -> Callable[[Floats], NDArray[np.intp]]:
        """The search among the anchors, which is built when a new point first comes."""
        return searcher(self.points[self.is_anchor], self.threads)

    def __call__(self, points: Floats) -> Floats:
        # Each fitted point is its own nearest.
        if self.are_all_served and np.array_equal(points, self.points):
            return (self.points + self.shifts).astype(points.dtype, copy=False)
        rows = np.flatnonzero(self.is_anchor)[self.search(points)]
        moved = np.empty(points.shape, points.dtype)
        step = max(_BLOCK_ENTRIES // 16 // points.shape[1], 1)
        for start in range(0, len(points), step):
            block = slice(start, start + step)
            np.add(points[block], self.shifts[rows[block]], out=moved[block], casting="same_kind")
        return moved


def pool_coincident(
    points: Floats, values: Floats, masses: Floats
) -> tuple[Floats, NDArray[np.bool_]]:
    """Give coincident points their mean row of `values`, and mark one of each that has mass."""
    is_anchor = masses > 0
    rows, leaders = _coincident(points, np.flatnonzero(masses))
    if len(rows):
        shares = masses[rows] / np.bincount(leaders, masses[rows])[leaders]
        mean = sparse.csr_array((shares, (leaders, np.arange(len(rows)))))
        values = values.copy()
        values[rows] = (mean @ values[rows])[leaders]
        is_anchor[rows] = leaders == np.arange(len(rows))
    return values, is_anchor


def _coincident(points: Floats, rows: NDArray[np.intp]) -> tuple[NDArray[np.intp], ...]:
    """Return those `rows` that may have a twin, and the place among them of each one's first."""
    # A checksum that is blind to signs, so that -0.0 passes for 0.0, clears most points.
    checksums = points.view(np.uint64).sum(axis=1)[rows] << np.uint64(1)
    _, group, sizes = np.unique(checksums, return_inverse=True, return_counts=True)
    rows = rows[sizes[group] > 1]
    as_bytes = (points[rows] + 0.0).view(f"V{points[0].nbytes}").ravel()
    _, first, group = np.unique(as_bytes, return_index=True, return_inverse=True)
    return rows, first[group]


def searcher(anchors: Floats, threads: int | None) -> Callable[[Floats], NDArray[np.intp]]:
    """Return a function that finds the index of each point's nearest anchor, exactly."""
    is_low = anchors.shape[1] <= _MOST_TREE_DIMENSIONS
    return _Tree(anchors, threads) if is_low else _Screen(anchors)


class _Tree:
    """Searches a k-d tree."""

    def __init__(self, anchors: Floats, threads: int | None) -> None:
        self.tree = KDTree(anchors)
        self.workers = threads or -1

    def __call__(self, points: Floats) -> NDArray[np.intp]:
        distances, found = self.tree.query(points, workers=self.workers if len(points) > 999 else 1)
        if np.isinf(distances).any():
            raise OverflowError("squared distances from X overflow float64; rescale it")
        return np.asarray(found)


class _Screen:
    """Ranks anchors by one single-precision product, and settles the close calls in doubles."""

    def __init__(self, anchors: Floats) -> None:
        self.anchors = anchors
        self.centre = extent(anchors).centre
        centred = anchors - self.centre
        size = float(np.abs(centred).max())
        self.unit = 1.0 if 1e-8 < size < 1e8 else size or 1.0
        centred /= self.unit
        # A score errs by at most `error * (|x|^2 + |y|^2)`. The anchor's part is taken off it.
        self.error = (anchors.shape[1] + 8) * float(np.finfo(np.float32).eps)
        self.norms = squared_norms(centred)
        self.factor = np.vstack([-2 * centred.T, (1 - self.error) * self.norms]).astype(np.float32)

    def __call__(self, points: Floats) -> NDArray[np.intp]:
        step = max(_BLOCK_ENTRIES // max(self.anchors.shape), 64)
        blocks = (points[start : start + step] for start in range(0, len(points), step))
        return np.concatenate([self.nearest(block) for block in blocks])

    def nearest(self, points: Floats) -> NDArray[np.intp]:
        lifted = np.empty((len(points), len(self.factor)), np.float32)
        lifted[:, -1] = 1
        scaled = lifted[:, :-1]
        # A point too far for single precision gets NaN, and so has every anchor for a rival.
        with np.errstate(over="ignore", invalid="ignore"):
            if self.unit == 1:
                np.subtract(points, self.centre, out=scaled, casting="same_kind")
            else:
                scaled[:] = (points - self.centre) / self.unit
            scores = lifted @ self.factor
            everyone = np.arange(len(points))
            best = scores.argmin(axis=1)
            margin = 2 * self.error * (squared_norms(scaled) + self.norms[best])
            limit = scores[everyone, best] + margin + np.finfo(np.float32).tiny
            scores[everyone, best] = np.inf
            # NumPy's argmin is several times as fast as its min.
            close = np.flatnonzero(~(scores[everyone, scores.argmin(axis=1)] > limit))
        scores[close, best[close]] = -np.inf
        # A few points at a time, so that each meets few rivals besides its own.
        for start in range(0, len(close), 8):
            some = close[start : start + 8]
            rivals = np.flatnonzero(~(scores[some] > limit[some, None]).all(axis=0))
            best[some] = rivals[cdist(points[some], self.anchors[rivals], "sqeuclidean").argmin(1)]
        return np.asarray(best)
