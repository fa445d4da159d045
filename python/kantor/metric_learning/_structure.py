"""What the learner asks of a family of metrics."""

from __future__ import annotations

import dataclasses
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Floats
from kantor._pairwise.collection import Collection
from kantor._pairwise.cost_matrix import CostMatrix
from kantor._pairwise.matrix import distance_matrix
from kantor._pairwise.measure import Measure, Neighbours

Indices: TypeAlias = NDArray[np.integer[Any]]

#: No parameter falls below about this share of a typical one, so distinct bins stay apart.
FLOOR = 1e-3

#: The most bins of a structure that holds a cost for every pair.
MOST_BINS = 4096


class Structure:
    """A metric on bins that is concave and homogeneous in its parameters. It never changes.

    A subclass with a matrix of costs gives that and its derivative, and inherits the transport.
    """

    #: The number of bins.
    n_bins: int
    _parameters: Floats

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.n_bins:,} bins>"

    def __sklearn_clone__(self) -> Structure:
        return self

    def matrix(self) -> Floats:
        """Return the distances between the bins, of shape ``(bins, bins)``."""
        return self._costs(None).copy()

    def _ground(self, threads: int | None) -> Any:
        """Return the metric as `kantor.pairwise` and the Wasserstein loss take it."""
        return self._costs(threads).copy()

    def _near(self, parameters: Floats, threads: int | None) -> Structure:
        """Return the member of the family that is nearest to any parameters, rescaled.

        Its parameters have the norm of this one's. The loss could otherwise shrink them to zero.
        """
        raise NotImplementedError

    def _costs(self, threads: int | None) -> Floats:
        """Return the contiguous matrix, which the caller must not change."""
        raise NotImplementedError

    def _pull_back(self, plan: Floats, threads: int | None) -> Floats:
        """Return a supergradient of ``<plan, costs>`` in the parameters. The plan has any signs."""
        raise NotImplementedError

    def _distances(self, xs: Collection, ys: Collection | None, threads: int | None) -> Floats:
        return distance_matrix(self._measure(threads), xs, ys, ("X", "the fitted X"))

    def _nearest(
        self, queries: Collection, items: Collection, count: int, threads: int | None
    ) -> Neighbours:
        distances, indices = self._measure(threads).nearest(queries, items, count)
        if distances.max(initial=0) == np.inf:
            raise OverflowError("the distances under structure are too large; rescale it")
        return distances, indices

    def _plans(self, items: Collection, others: Indices, threads: int | None) -> Plans:
        """Solve from each item ``i`` to each of ``others[i]``."""
        return _MatrixPlans(self._measure(threads).moves(items, others), threads)

    def _measure(self, threads: int | None) -> Measure:
        measure = Measure.read(1, "euclidean", True, threads, False)
        return dataclasses.replace(measure, cost=CostMatrix.of_metric(self._costs(threads)))


class Plans(Protocol):
    """A fixed plan for each of many pairs, which any member of the family can price."""

    def costs(self, metric: Structure) -> Floats:
        """Return each plan's cost: at least the distance, and equal where it was solved."""

    def gradient(self, metric: Structure, weights: Floats) -> Floats:
        """Return a supergradient of ``weights @ costs(metric)`` in the parameters."""


@dataclasses.dataclass(frozen=True)
class _MatrixPlans:
    #: A sparse row for each pair.
    moves: Any
    threads: int | None

    def costs(self, metric: Structure) -> Floats:
        costs: Floats = self.moves @ metric._costs(self.threads).ravel()
        return costs

    def gradient(self, metric: Structure, weights: Floats) -> Floats:
        plan = (weights @ self.moves).reshape(metric.n_bins, metric.n_bins)
        return metric._pull_back(plan, self.threads)


def with_norm_of(model: Floats, values: Floats) -> Floats:
    """Scale positive values to the Euclidean norm of others, at any scale."""
    unit = model.max()
    scaled: Floats = values / values.max()
    scaled *= np.sqrt(np.sum((model / unit) ** 2) / np.sum(scaled**2)) * unit
    return scaled


def check_bins(count: int, name: str, noun: str, most: int = MOST_BINS) -> int:
    """Return a number of bins that is within the limit."""
    if not 2 <= count <= most:
        raise ValueError(f"{name} must have from 2 to {most:,} {noun}, got {count:,}")
    return count
