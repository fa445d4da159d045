"""Exact nearest neighbours under transport distances. Needs scikit-learn."""

from __future__ import annotations

from typing import Any

from kantor._arrays import ArrayLike
from kantor._extras import optional_imports
from kantor._pairwise.collection import Collection, Reader
from kantor._pairwise.measure import Measure, Neighbours

with optional_imports():
    from sklearn.base import TransformerMixin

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
    support, p, metric, normalise, threads, progress
        As for `kantor.pairwise`.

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
        p: float = 2,
        metric: str = "euclidean",
        normalise: bool = True,
        threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.support = support
        self.p = p
        self.metric = metric
        self.normalise = normalise
        self.threads = threads
        self.progress = progress

    def fit(self, X: Any, y: Any = None, *, weights: Any = None) -> WassersteinNeighbors:
        """Keep a copy of the collection to search.

        ``X`` and ``weights`` are as ``xs`` and ``a`` of `kantor.pairwise`; ``y`` is ignored.
        """
        self._keep(self._read(X, weights))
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

    def _measure(self) -> Measure:
        return Measure.read(self.p, self.metric, self.normalise, self.threads, self.progress)

    def _read(self, items: Any, weights: Any) -> Collection:
        return Reader().collection(items, weights, self.support, ("X", "weights"))
