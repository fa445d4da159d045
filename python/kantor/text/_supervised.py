"""The supervised word mover's distance, as a classifier."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d
from tqdm.auto import tqdm

from kantor import _checks
from kantor._arrays import Floats
from kantor._pairwise.collection import Collection
from kantor.text._documents import Documents
from kantor.text._learning import Metric, Objective, descend
from kantor.text._mover import DocumentSearch

# The scale of the map is set on this many documents.
_SAMPLE = 128


class SupervisedWordMover(ClassifierMixin, DocumentSearch):
    """A word mover's distance learnt from labels (Huang et al. 2016), and its k-NN classifier.

    It learns a linear map of the vectors and a weight per word, so that a document's nearest
    neighbours have its class: first the map alone on centroids, then both on exact transport.
    The distance is the 2-Wasserstein distance between the mapped, reweighted documents.
    After ``fit``, ``pairwise``, ``kneighbors`` and ``flows`` are those of `WordMover` in it.

    Parameters
    ----------
    vectors, vocabulary, threads, progress
        As for `WordMover`.
    n_neighbors
        How many neighbours vote. A tie goes to the first of ``classes_``.
    n_components
        The dimension that vectors are mapped to; by default their own.
    steps, batch_size
        The steps of each of the two phases, and the documents in a step.
    candidates
        With how many others, the nearest by centroid, each of those is compared.
    learning_rate
        The relative change of the map in the first step, under 1. It falls linearly to zero.
    rng
        A seed or a ``numpy.random.Generator``, for the batches.

    Attributes
    ----------
    components_
        The map, of shape ``(n_components, d)``.
    word_weights_
        A dict of a weight from 0.01 to 10 for each training word, or column. Others weigh 1.
    loss_curve_
        The loss of each batch of the second phase.
    classes_
        The labels, sorted.

    Examples
    --------
    >>> from kantor.text import SupervisedWordMover
    >>> vectors = {"good": [1, 0], "bad": [-1, 0], "film": [0, 9], "meal": [0, -9]}
    >>> documents = [["good", "film"], ["good", "meal"], ["bad", "film"], ["bad", "meal"]]
    >>> model = SupervisedWordMover(vectors, n_neighbors=1, rng=0).fit(documents, [1, 1, 0, 0])
    >>> model.kneighbors()[1].ravel().tolist()
    [1, 0, 3, 2]
    """

    _power = 2

    def __init__(
        self,
        vectors: Any,
        *,
        vocabulary: Any = None,
        n_neighbors: int = 5,
        n_components: int | None = None,
        steps: int = 100,
        batch_size: int = 32,
        candidates: int = 50,
        learning_rate: float = 0.03,
        rng: Any = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self.vectors = vectors
        self.vocabulary = vocabulary
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.steps = steps
        self.batch_size = batch_size
        self.candidates = candidates
        self.learning_rate = learning_rate
        self.rng = rng
        self.threads = threads
        self.progress = progress

    def fit(self, X: Any, y: Any) -> SupervisedWordMover:
        """Learn the map and the weights, and keep the documents to search."""
        for name in ("n_neighbors", "steps", "batch_size", "candidates"):
            _checks.count(getattr(self, name), name)
        rate = _checks.fraction(self.learning_rate, "learning_rate", strict=True)
        items, words = super()._read(X, "X")
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        if len(y) != len(items):
            raise ValueError(f"y has {len(y)} labels and X has {len(items)} documents")
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"y must have at least 2 classes, got only {classes[0]!r}")

        generator = _checks.generator(self.rng)

        def draw(size: int) -> Any:
            return generator.choice(len(items), min(size, len(items)), replace=False)

        # In this unit no square overflows or vanishes. A power of two changes no digit.
        exponent = np.frexp(np.ptp(items.points / 2, axis=0).max())[1] + 1
        if abs(exponent) > 1000:
            raise ValueError("vectors are too large or too small to learn a map of; rescale them")
        unit = np.ldexp(1.0, exponent)
        scaled = items.at(items.points / unit)
        objective = Objective(scaled, labels, min(self.candidates, len(items) - 1), self._measure())
        sample, batches = draw(_SAMPLE), [draw(self.batch_size) for _ in range(self.steps)]
        start = descend(objective.on_centroids(), self._first_map(scaled), batches, rate, sample)[0]
        shown = tqdm(batches, desc="kantor", unit=" steps") if self.progress else batches
        metric, self.loss_curve_ = descend(objective, start.matrix, shown, rate, sample)

        self.classes_, self._labels = classes, labels
        self.components_ = metric.matrix / unit
        self.word_weights_ = dict(zip(words, np.exp(metric.log_weights).tolist(), strict=True))
        self._keep(metric.apply(scaled))
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return the share of each document's neighbours that is in each class."""
        indices = self._search(self._read(X, "X").items, None, None)[1]
        votes = np.zeros((len(indices), len(self.classes_)))
        np.add.at(votes, (np.arange(len(indices))[:, None], self._labels[indices]), 1)
        return votes / self.n_neighbors

    def predict(self, X: Any) -> Any:
        """Return the commonest class among each document's neighbours."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def _first_map(self, items: Collection) -> Floats:
        """Keep the directions along which the words vary most."""
        dims = items.points.shape[1]
        if self.n_components is None:
            return np.eye(dims)
        if _checks.count(self.n_components, "n_components") > dims:
            raise ValueError(
                f"n_components must be at most the vectors' {dims}, got {self.n_components}"
            )
        centred = items.points - items.points.mean(axis=0)
        return np.linalg.eigh(centred.T @ centred)[1].T[::-1][: self.n_components]

    def _read(self, documents: Any, name: str) -> Documents:
        check_is_fitted(self)
        items, words = super()._read(documents, name)
        log_weights = np.log([self.word_weights_.get(word, 1.0) for word in words])
        return Documents(Metric(self.components_, log_weights).apply(items), words)
