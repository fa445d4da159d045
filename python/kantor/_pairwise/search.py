"""What the estimators that search a collection share."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from kantor import _checks
from kantor._pairwise import cluster
from kantor._pairwise.collection import Collection
from kantor._pairwise.measure import Measure, Neighbours, check_dimensions


def without_self(found: Neighbours) -> Neighbours:
    """Drop each item from its own neighbours, in a search of a collection for itself."""
    distances, indices = found
    # Among many duplicates, an item may not be one of its own nearest.
    is_dropped = indices == np.arange(len(indices))[:, None]
    is_dropped[:, -1] |= ~is_dropped.any(axis=1)
    shape = len(indices), indices.shape[1] - 1
    return distances[~is_dropped].reshape(shape), indices[~is_dropped].reshape(shape)


class Search(BaseEstimator):
    """An estimator whose ``fit`` keeps a collection."""

    n_neighbors: int

    def __sklearn_clone__(self) -> Any:
        # A table of vectors can take gigabytes and is never changed, so clones share it.
        return type(self)(**self.get_params(deep=False))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _measure(self) -> Measure:
        raise NotImplementedError

    def _keep(self, items: Collection, measure: Measure | None = None) -> None:
        _checks.count(self.n_neighbors, "n_neighbors")
        (measure or self._measure()).prepare(items, "X")
        # They are kept unprepared, since the metric may be set again before a search.
        self._items = items
        self.n_samples_fit_ = len(items)

    def _search(self, queries: Collection | None, count: int | None, client: Any) -> Neighbours:
        """Without queries, find each fitted item's neighbours among the others."""
        check_is_fitted(self)
        count = _checks.count(self.n_neighbors if count is None else count, "n_neighbors")
        most = len(self._items) - (queries is None)
        if count > most:
            raise ValueError(f"n_neighbors is {count}, but there are only {most} items to search")
        if queries is not None:
            return self._nearest(queries, count, client)
        return without_self(self._nearest(self._items, count + 1, client))

    def _nearest(self, queries: Collection, count: int, client: Any) -> Neighbours:
        measure = self._measure()
        queries, items = measure.prepare(queries, "X"), measure.prepare(self._items, "the fitted X")
        check_dimensions(queries, items, ("X", "the fitted collection"))
        with measure.progress(len(queries) * len(items)) as report:
            if client is None:
                distances, indices = measure.nearest(queries, items, count, report)
            else:
                distances, indices = cluster.nearest(client, measure, queries, items, count, report)
        if distances.max() == np.inf:
            query = distances[:, -1].argmax()
            raise OverflowError(f"a distance from X[{query}] is too large; {measure.remedy}")
        return distances, indices

    def _graph(self, queries: Collection) -> Any:
        """Return one neighbour more than asked, since in training an item finds itself."""
        check_is_fitted(self)
        count = min(_checks.count(self.n_neighbors, "n_neighbors") + 1, len(self._items))
        distances, indices = self._search(queries, count, None)
        starts = np.arange(0, distances.size + 1, count)
        shape = len(queries), len(self._items)
        return sparse.csr_matrix((distances.ravel(), indices.ravel(), starts), shape)
