"""Statistics of many splits of one pooled sample.

Each class is called with a boolean matrix, whose rows mark the points of the first sample. On a
line, the pooled points are in increasing order.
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


def members(splits: Splits) -> NDArray[np.intp]:
    """Return the indices that each row marks."""
    places = np.flatnonzero(splits).reshape(len(splits), -1)
    places -= np.arange(0, splits.size, splits.shape[1])[:, None]
    return places


def sides(pooled: Floats, splits: Splits) -> tuple[Floats, Floats]:
    """Return the two samples of each split, as batches of clouds."""
    return pooled.take(members(splits), axis=0), pooled.take(members(~splits), axis=0)


class LineWasserstein:
    """The exact distance on a line, where every split has the same plan between ranks."""

    def __init__(self, pooled: Floats, count: int, p: float) -> None:
        self.pooled, self.p = pooled[:, 0], p
        other = len(pooled) - count
        # The steps of both quantile functions, in units of `1 / (count * other)`.
        starts = np.union1d(np.arange(count) * other, np.arange(other) * count)
        self.rows, self.cols = starts // other, starts // count
        self.masses = np.diff(starts, append=count * other) / (count * other)

    def __call__(self, splits: Splits) -> Floats:
        x, y = sides(self.pooled, splits)
        steps = x.take(self.rows, axis=1)
        steps -= y.take(self.cols, axis=1)
        np.abs(steps, out=steps)
        longest = steps.max(axis=1)
        if self.p == np.inf:
            return np.asarray(longest)
        steps /= np.where(longest > 0, longest, 1)[:, None]
        steps **= self.p
        return np.asarray(longest * np.vecdot(steps, self.masses) ** (1 / self.p))


class Wasserstein:
    """The exact distance. A split is a pair of weights, half of them zero, on one cost matrix."""

    def __init__(self, pooled: Floats, p: float, threads: int | None) -> None:
        from scipy.spatial.distance import cdist

        self.pooled, self.p, self.threads = pooled, p, threads
        self.cost = None
        # High powers would leave the range of doubles.
        if len(pooled) <= _MOST_STORED and p <= 4:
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
            gaps = np.cumsum(signed[:, :-1], axis=1)
            return np.asarray(2 * np.square(gaps) @ np.diff(pooled[:, 0]))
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
        #: How many pooled points are at most each distinct value.
        self.ends = np.cumsum(np.unique(pooled, return_counts=True)[1])

    def __call__(self, splits: Splits) -> Floats:
        n = np.count_nonzero(splits[0])
        m = splits.shape[1] - n
        if len(self.ends) == n + m:
            # Without ties the curve is flat on each step of t; this is its gap at their middles.
            gaps = members(splits) / m - (np.arange(n) * (n + m) / m + 0.5) / n
            return np.asarray((np.vecdot(gaps, gaps) + 1 / (12 * n)) * m / (n + m))
        counts = np.cumsum(splits, axis=1)[:, self.ends - 1]
        # The gap G - F, times n m, is linear in t between distinct values. It is 0 at both ends.
        after = (self.ends * n - counts * (n + m)).astype(np.float64)
        before = np.roll(after, 1, axis=1)
        squares = before * (before + after) + after * after
        total = np.vecdot(np.diff(counts, axis=1, prepend=0), squares)
        return np.asarray(total / (3.0 * n * n * m * (n + m)))
