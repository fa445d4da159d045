"""The word mover's distance."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import TransformerMixin

from kantor import _arrays
from kantor._arrays import Floats
from kantor._pairwise.matrix import distance_matrix
from kantor._pairwise.measure import Measure, Neighbours
from kantor._pairwise.search import Search
from kantor._solve import solve_points
from kantor.text._documents import Documents, Lexicon, labels_of


class WordFlow(NamedTuple):
    """A share of one document that moves from one of its words to a word of the other.

    Examples
    --------
    >>> from kantor.text import WordMover
    >>> (flow,) = WordMover({"cat": [0, 0], "car": [4, 3]}).flows(["cat"], ["car"])
    >>> flow.target, flow.mass * flow.distance
    ('car', 5.0)
    """

    #: Words, or columns if there is no vocabulary.
    source: Any
    target: Any
    mass: float
    #: Between the two vectors.
    distance: float


class DocumentSearch(Search):
    """Distances, neighbours and flows between documents, for the plain and the learnt metric."""

    vectors: Any
    vocabulary: Any
    threads: int | None
    progress: bool

    #: The power of the distance between words that is the cost.
    _power = 1

    def pairwise(self, A: Any, B: Any = None, *, client: Any = None) -> Floats:
        """Return the distance from each document of ``A`` to each of ``B``.

        Without ``B``, each pair within ``A`` is solved once. With a Dask ``client``, the matrix is
        computed on its workers.
        """
        first, second = self._read(A, "A").items, None if B is None else self._read(B, "B").items
        return distance_matrix(self._measure(), first, second, ("A", "B"), client)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, *, client: Any = None
    ) -> Neighbours:
        """Return the distances and the indices of the nearest fitted documents, nearest first.

        The search is exact, with ties in order of index. Without ``X``, each fitted document is a
        query and is not its own neighbour. With a Dask ``client``, its workers search.
        """
        return self._search(None if X is None else self._read(X, "X").items, n_neighbors, client)

    def flows(self, first: Any, second: Any) -> list[WordFlow]:
        """Return which words of one document move to which of another, greatest mass first.

        Each document is one token list or one count row. The masses sum to 1.
        """
        (x, sources), (y, targets) = (
            self._read_one(first, "first"),
            self._read_one(second, "second"),
        )
        points = x.points[x.ids], y.points[y.ids]
        transport = solve_points(*points, x.shares, y.shares, p=self._power, threads=self.threads)
        plan = transport.sparse_plan()
        lengths = _arrays.polar(points[0][plan.row] - points[1][plan.col])[0][:, 0]
        order = np.lexsort((lengths, -plan.data))
        order = order[plan.data[order] > 1e-14]  # Less than this is the rounding of the shares.
        fields = x.ids[plan.row], y.ids[plan.col], plan.data, lengths
        return [
            WordFlow(sources[source], targets[target], mass, length)
            for source, target, mass, length in zip(
                *(f[order].tolist() for f in fields), strict=True
            )
        ]

    def _measure(self) -> Measure:
        return Measure.read(self._power, "euclidean", True, self.threads, self.progress)

    def _read(self, documents: Any, name: str) -> Documents:
        return Lexicon(self.vectors, self.vocabulary, self).read(documents, name)

    def _read_one(self, document: Any, name: str) -> Documents:
        is_row = getattr(getattr(document, "dtype", None), "kind", "O") in "fiub"
        if is_row and labels_of(document, "index") is not None:
            document = document.to_frame().T
        is_matrix = getattr(document, "ndim", None) == 2
        documents = self._read(document if is_matrix else [document], name)
        if len(documents.items) != 1:
            raise ValueError(f"{name} must be one document, got {len(documents.items)}")
        return documents


class WordMover(TransformerMixin, DocumentSearch):
    """The word mover's distance (Kusner, Sun, Kolkin and Weinberger 2015).

    It is the least cost of moving one document's words onto another's, where each document's
    weights are scaled to total 1 and a move costs the Euclidean distance between the vectors.

    Documents are count rows, dense or sparse, as from ``CountVectorizer`` or ``TfidfVectorizer``;
    or lists of tokens. Words without a vector are dropped, and a document left empty is an error.

    Parameters
    ----------
    vectors
        A table with a row for each column of the counts, or any mapping of words to vectors, such
        as a dict, gensim's ``KeyedVectors`` or a DataFrame indexed by word. They are used as given,
        not scaled to unit length.
    vocabulary
        The word of each column, as a sequence or as a mapping of words to columns. It is needed
        for count rows with a mapping, and for token lists with a table. A DataFrame of counts whose
        columns are words needs none.
    n_neighbors
        How many neighbours to find by default.
    threads, progress
        As for `kantor.solve`.

    Examples
    --------
    >>> from kantor.text import WordMover
    >>> mover = WordMover({"cat": [0, 0], "kitten": [0, 1], "car": [4, 3]})
    >>> mover.pairwise([["the", "cat"]], [["kitten"], ["car", "cat"]])
    array([[1. , 2.5]])
    >>> mover.fit([["car"], ["kitten"]]).kneighbors([["cat"]], 1)
    (array([[1.]]), array([[1]]))
    >>> mover.flows(["cat"], ["a", "kitten"])
    [WordFlow(source='cat', target='kitten', mass=1.0, distance=1.0)]
    """

    def __init__(
        self,
        vectors: Any,
        *,
        vocabulary: Any = None,
        n_neighbors: int = 5,
        threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self.vectors = vectors
        self.vocabulary = vocabulary
        self.n_neighbors = n_neighbors
        self.threads = threads
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> WordMover:
        """Keep a copy of the documents to search; ``y`` is ignored."""
        self._keep(self._read(X, "X").items)
        return self

    def transform(self, X: Any) -> Any:
        """Return the sparse graph of neighbours that ``metric="precomputed"`` estimators take."""
        return self._graph(self._read(X, "X").items)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the graph of the fitted documents."""
        return self._graph(self.fit(X)._items)
