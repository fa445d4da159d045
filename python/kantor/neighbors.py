"""Exact nearest neighbours under transport distances. Needs scikit-learn."""

from __future__ import annotations

import dataclasses
from typing import Any

from kantor._arrays import ArrayLike
from kantor._extras import optional_imports
from kantor._pairwise.collection import Collection, Reader
from kantor._pairwise.cost_matrix import CostMatrix, check_bin_names
from kantor._pairwise.measure import Measure, Neighbours, default_power

with optional_imports():
    from sklearn.base import TransformerMixin
    from sklearn.utils.validation import check_is_fitted

    from kantor._pairwise.search import Search

__all__ = ["WassersteinNeighbors"]


class WassersteinNeighbors(TransformerMixin, Search):
    """Find the nearest point sets or histograms, exactly and with few solves.

    Lower bounds rule out most items, and a solve is abandoned once it cannot matter. The result is
    that of sorting a row of `kantor.pairwise`, with ties in order of index.

    Parameters
    ----------
    n_neighbors
        How many neighbours to find by default.
    support, cost, p, metric, normalise, threads, progress
        As for `kantor.pairwise`. The rows of ``cost`` are the bins of the queries; ``fit`` keeps a
        copy of it, raised to the power ``p``.

    Examples
    --------
    >>> from kantor.neighbors import WassersteinNeighbors
    >>> search = WassersteinNeighbors(p=1).fit([[0, 2], [1], [4, 5, 6]])
    >>> search.kneighbors([[4]], 2)
    (array([[1., 3.]]), array([[2, 0]]))
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        support: ArrayLike | None = None,
        cost: Any = None,
        p: float | None = None,
        metric: str = "euclidean",
        normalise: bool = True,
        threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.support = support
        self.cost = cost
        self.p = p
        self.metric = metric
        self.normalise = normalise
        self.threads = threads
        self.progress = progress

    def fit(self, X: Any, y: Any = None, *, weights: Any = None) -> WassersteinNeighbors:
        """Keep a copy of the collection to search.

        ``X`` and ``weights`` are as ``xs`` and ``a`` of `kantor.pairwise`; ``y`` is ignored.
        """
        measure = self._options()
        if self.cost is not None:
            cost = CostMatrix.read(self.cost, measure.problem, Reader())
            measure = dataclasses.replace(measure, cost=cost)
        self._keep(self._collect(X, weights, measure), measure)
        self._fitted = measure
        return self

    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        *,
        weights: Any = None,
        client: Any = None,
    ) -> Neighbours:
        """Return the distances and the indices of the nearest fitted items, nearest first.

        Without ``X``, each fitted item is a query and is not its own neighbour. With a Dask
        ``client``, blocks of queries are searched on its workers.
        """
        if X is None and weights is not None:
            raise ValueError("weights needs X; those of the fitted items were given to fit")
        return self._search(None if X is None else self._read(X, weights), n_neighbors, client)

    def transform(self, X: Any, *, weights: Any = None) -> Any:
        """Return the sparse graph of neighbours that ``metric="precomputed"`` estimators take."""
        return self._graph(self._read(X, weights))

    def fit_transform(self, X: Any, y: Any = None, *, weights: Any = None) -> Any:
        """Fit, and return the graph of the fitted items."""
        return self._graph(self.fit(X, weights=weights)._items)

    def _options(self) -> Measure:
        p = default_power(self.p, self.cost)
        return Measure.read(p, self.metric, self.normalise, self.threads, self.progress)

    def _measure(self) -> Measure:
        measure, fitted = self._options(), self._fitted
        if fitted.cost is None and self.cost is None:
            return measure
        is_same = (measure.problem.p, measure.problem.metric) == (fitted.problem.p, "euclidean")
        if fitted.cost is None or self.cost is None or not is_same:
            raise ValueError("cost, or p or metric with it, has changed; call fit again")
        return dataclasses.replace(measure, cost=fitted.cost)

    def _read(self, items: Any, weights: Any) -> Collection:
        check_is_fitted(self)
        return self._collect(items, weights, self._fitted)

    def _collect(self, items: Any, weights: Any, measure: Measure) -> Collection:
        check_bin_names(self.cost, items, "X")
        return Reader().collection(items, weights, self.support, ("X", "weights"), measure.bins)
