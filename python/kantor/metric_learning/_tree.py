"""The lengths of a tree's edges, in which W1 is linear."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import manhattan_distances

from kantor._arrays import Floats
from kantor._pairwise.collection import Collection
from kantor._pairwise.measure import Neighbours
from kantor.losses import LabelTree
from kantor.metric_learning._structure import FLOOR, Indices, Plans, Structure, with_norm_of

# The most distances that a search holds at once.
_BLOCK = 2**22

# Rows with a greater share of entries than this are compared as dense ones.
_DENSE = 0.1


class TreeMetric(Structure):
    """Path lengths on a tree, with a parameter for each edge.

    No transport is solved and no matrix is formed: W1 is the sum over the edges of the length times
    the mass that crosses. What is learnt is a factor on each length, so an edge of length zero
    keeps it.

    Parameters
    ----------
    tree
        A `kantor.losses.LabelTree` whose labels are the bins, with the lengths to start from.

    Attributes
    ----------
    tree
        The same; in a learnt structure, with the learnt lengths as its ``weights``.

    Examples
    --------
    >>> from kantor.losses import LabelTree
    >>> from kantor.metric_learning import TreeMetric
    >>> TreeMetric(LabelTree([3, 3, 4, 4, -1])).matrix()[0]
    array([0., 2., 3.])
    """

    def __init__(self, tree: LabelTree) -> None:
        if not isinstance(tree, LabelTree):
            raise TypeError(f"tree must be a kantor.losses.LabelTree, got {type(tree).__name__}")
        if not tree.weights.any():
            raise ValueError("tree must have an edge of positive length")
        self.n_bins = tree.n_labels
        self._start = tree
        self._edges = np.flatnonzero(tree.weights)
        self._parameters = np.ones(len(self._edges))

    @property
    def tree(self) -> LabelTree:
        weights = self._start.weights.copy()
        weights[self._edges] *= self._parameters
        return LabelTree(self._start.parents, weights, self._start.labels)

    def _ground(self, threads: int | None) -> LabelTree:
        return self.tree

    def _near(self, parameters: Floats, threads: int | None) -> TreeMetric:
        moved = copy.copy(self)
        moved._parameters = with_norm_of(self._parameters, parameters.clip(FLOOR))
        return moved

    def _costs(self, threads: int | None) -> Floats:
        lengths = self.tree.matrix()
        costs: Floats = np.minimum(lengths, lengths.T, order="C")
        return costs

    def _distances(self, xs: Collection, ys: Collection | None, threads: int | None) -> Floats:
        first = self._embed(xs)
        return _cityblock(first, first if ys is None else self._embed(ys))

    def _nearest(
        self, queries: Collection, items: Collection, count: int, threads: int | None
    ) -> Neighbours:
        first, second = self._embed(queries), self._embed(items)
        distances = np.empty((len(queries), count))
        indices = np.empty((len(queries), count), np.int64)
        step = max(_BLOCK // len(items), 1)
        for rows in (slice(k, k + step) for k in range(0, len(queries), step)):
            block = _cityblock(first[rows], second)
            indices[rows] = np.argsort(block, kind="stable")[:, :count]
            distances[rows] = np.take_along_axis(block, indices[rows], axis=1)
        return distances, indices

    def _plans(self, items: Collection, others: Indices, threads: int | None) -> Plans:
        below = self._below(items)
        firsts = np.arange(len(items)).repeat(others.shape[1])
        return _Crossings(abs(below[firsts] - below[others.ravel()]))

    def _below(self, items: Collection) -> Any:
        """Return, as CSR, each item's mass below each edge times the edge's first length.

        `LabelTree.subtree_masses` is dense. Here memory follows the edges that an item reaches:
        with A the step to the parent, the sums are ``(I + A)(I + A^2)(I + A^4)...``.
        """
        tree = self._start
        count = len(tree.parents)
        masses = items.rows(items.shares) @ _selector(tree.labels[items.bins], count)
        step = _selector(tree.parents, count)
        while step.nnz:
            masses, step = masses + masses @ step, step @ step
        return masses[:, self._edges] @ sparse.diags_array(tree.weights[self._edges])

    def _embed(self, items: Collection) -> Any:
        """Return rows between which W1 is the cityblock distance."""
        return self._below(items) @ sparse.diags_array(self._parameters)


@dataclasses.dataclass(frozen=True)
class _Crossings:
    #: A sparse row for each pair: the cost on each edge, at its first length.
    rows: Any

    def costs(self, metric: Structure) -> Floats:
        costs: Floats = self.rows @ metric._parameters
        return costs

    def gradient(self, metric: Structure, weights: Floats) -> Floats:
        gradient: Floats = weights @ self.rows
        return gradient


def _selector(columns: Indices, width: int) -> Any:
    """Return a CSR array with a 1 in each row's column, unless that is negative."""
    rows = np.flatnonzero(columns >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, columns[rows])), (len(columns), width))


def _cityblock(first: Any, second: Any) -> Floats:
    """Measure between sparse rows. Merging two of them pays only if they are very sparse."""
    sides = first, second
    if first.nnz + second.nnz > _DENSE * (first.shape[0] + second.shape[0]) * first.shape[1]:
        forms = [side.toarray() for side in sides]
    else:
        forms = [
            sparse.csr_array((side.data, *sparse.safely_cast_index_arrays(side)), side.shape)
            for side in sides
        ]
    distances: Floats = manhattan_distances(*forms)
    return distances
