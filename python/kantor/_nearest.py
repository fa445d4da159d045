"""The exact nearest neighbour among fixed points."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from kantor._arrays import Floats
from kantor._clouds import extent, squared_norms

# A k-d tree stops pruning above about this many dimensions.
_MOST_TREE_DIMENSIONS = 5
# Points are taken in blocks whose scores, of about this many entries, stay in the cache.
_BLOCK_ENTRIES = 2**20


def searcher(anchors: Floats, threads: int | None) -> Callable[[Floats], NDArray[np.intp]]:
    """Return a function that finds the index of each point's nearest anchor, exactly."""
    if len(anchors) <= 64 and anchors.size <= 512:
        return functools.partial(_among_few, anchors)
    is_low = anchors.shape[1] <= _MOST_TREE_DIMENSIONS
    return _Tree(anchors, threads) if is_low else _Screen(anchors)


def _among_few(anchors: Floats, points: Floats) -> NDArray[np.intp]:
    found = np.empty(len(points), np.intp)
    for start in range(0, len(points), 1024):
        squares = cdist(points[start : start + 1024], anchors, "sqeuclidean")
        best = squares.argmin(axis=1, out=found[start : start + 1024])
        if np.isinf(squares[np.arange(len(best)), best]).any():
            raise OverflowError("squared distances overflow float64; rescale the points")
    return found


class _Tree:
    """Searches a k-d tree."""

    def __init__(self, anchors: Floats, threads: int | None) -> None:
        self.tree = KDTree(anchors)
        self.workers = threads or -1

    def __call__(self, points: Floats) -> NDArray[np.intp]:
        distances, found = self.tree.query(points, workers=self.workers if len(points) > 999 else 1)
        if np.isinf(distances).any():
            raise OverflowError("squared distances overflow float64; rescale the points")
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
