"""Statistics of many splits of one pooled sample.

Each class is called with a boolean matrix, whose rows mark the points of the first sample.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kantor import _arrays
from kantor._arrays import Floats
from kantor._distances import sinkhorn_divergence, sliced_wasserstein, wasserstein
from kantor._exact import ExactDistance
from kantor._problem import Problem

Splits: TypeAlias = NDArray[np.bool_]

#: About the most numbers that a batch of splits, or a block of distances, holds.
CHUNK = 2**22

# Past this many pooled points no matrix is stored, and the solver works from the points.
_MOST_STORED = 2048


def sides(pooled: Floats, splits: Splits) -> tuple[Floats, Floats]:
    """Return the two samples of each split, as batches of clouds."""
    first, second = (mask.nonzero()[1].reshape(len(splits), -1) for mask in (splits, ~splits))
    return pooled.take(first, axis=0), pooled.take(second, axis=0)


class Wasserstein:
    """The exact distance. A split is a pair of weights, half of them zero, on one cost matrix."""

    def __init__(self, pooled: Floats, p: float, threads: int | None) -> None:
        from scipy.spatial.distance import cdist

        self.pooled, self.p, self.threads = pooled, p, threads
        self.cost = None
        # High powers would leave the range of doubles.
        if pooled.shape[1] > 1 and len(pooled) <= _MOST_STORED and p <= 4:
            self.cost = cdist(pooled, pooled, "sqeuclidean") ** (p / 2)

    def __call__(self, splits: Splits) -> Floats:
        if self.cost is None:
            clouds = sides(self.pooled, splits)
            return np.asarray(wasserstein(*clouds, p=self.p, threads=self.threads))
        problem = Problem((len(splits),), len(self.cost), len(self.cost), 0.0, normalise=True)
        problem.set_options(None, self.threads, False)
        arrays = {"cost": self.cost, "a": splits, "b": ~splits}
        (costs,), _ = ExactDistance(problem, _arrays.FLOAT64).evaluate(arrays)
        return np.asarray(costs ** (1 / self.p))


class Sliced:
    """The sliced distance, along the same directions for every split."""

    def __init__(self, pooled: Floats, p: float, directions: Floats, threads: int | None) -> None:
        self.pooled, self.p, self.directions, self.threads = pooled, p, directions, threads

    def __call__(self, splits: Splits) -> Floats:
        # A few splits at a time keep their projections in the cache.
        step = max(CHUNK // 16 // (len(self.pooled) * len(self.directions)), 1)
        parts = [
            sliced_wasserstein(
                *sides(self.pooled, splits[start : start + step]),
                p=self.p,
                projections=self.directions,
                threads=self.threads,
            )
            for start in range(0, len(splits), step)
        ]
        return np.concatenate(parts)


class Sinkhorn:
    """The Sinkhorn divergence."""

    def __init__(self, pooled: Floats, p: float, epsilon: float, threads: int | None) -> None:
        self.pooled, self.p, self.epsilon, self.threads = pooled, p, epsilon, threads

    def __call__(self, splits: Splits) -> Floats:
        x, y = sides(self.pooled, splits)
        return np.asarray(
            sinkhorn_divergence(x, y, epsilon=self.epsilon, p=self.p, threads=self.threads)
        )


class Energy:
    """``2 E|X - Y| - E|X - X'| - E|Y - Y'|``, a quadratic form in the difference of the weights."""

    def __init__(self, pooled: Floats) -> None:
        self.pooled = pooled

    def __call__(self, splits: Splits) -> Floats:
        from scipy.spatial.distance import cdist

        pooled, count = self.pooled, np.count_nonzero(splits[0])
        signed = np.where(splits, 1 / count, -1 / (len(pooled) - count))
        if pooled.shape[1] == 1:
            order = np.argsort(pooled[:, 0])
            gaps = np.cumsum(signed[:, order[:-1]], axis=1)
            return np.asarray(2 * np.square(gaps) @ np.diff(pooled[order, 0]))
        total = np.zeros(len(splits))
        step = max(CHUNK // len(pooled), 1)
        for start in range(0, len(pooled), step):
            block = slice(start, start + step)
            total -= np.vecdot(signed @ cdist(pooled, pooled[block]), signed[:, block])
        return total.clip(0)


class Ramdas:
    """``n m / (n + m)`` times the integral of ``(G(F^-1(t)) - t)^2``, a function of the ranks.

    The curve crosses tied values in a straight line, as a ROC curve does. A step there would put
    it off the diagonal for equal samples, and blind the test to a shift in one direction.
    """

    def __init__(self, pooled: Floats) -> None:
        self.order = np.argsort(pooled[:, 0])
        #: How many pooled points are at most each distinct value.
        self.ends = np.cumsum(np.unique(pooled, return_counts=True)[1])

    def __call__(self, splits: Splits) -> Floats:
        n = np.count_nonzero(splits[0])
        m = splits.shape[1] - n
        counts = np.cumsum(splits[:, self.order], axis=1)[:, self.ends - 1]
        # The gap G - F, times n m, is linear in t between distinct values. It is 0 at both ends.
        after = (self.ends * n - counts * (n + m)).astype(np.float64)
        before = np.roll(after, 1, axis=1)
        squares = before * (before + after) + after * after
        total = np.vecdot(np.diff(counts, axis=1, prepend=0), squares)
        return np.asarray(total / (3.0 * n * n * m * (n + m)))
