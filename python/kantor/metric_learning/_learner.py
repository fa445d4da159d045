"""The scikit-learn estimator."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_non_negative, check_X_y, validate_data
from tqdm.auto import tqdm

from kantor import _checks
from kantor._arrays import Floats
from kantor._pairwise.collection import Collection, Reader
from kantor.metric_learning._descent import Descent
from kantor.metric_learning._losses import LOSSES
from kantor.metric_learning._matrix import MOST_FREE_BINS, MatrixMetric
from kantor.metric_learning._structure import Indices, Structure

_ARRAYS: dict[str, Any] = {
    "accept_sparse": ["csr", "csc", "coo"],
    "dtype": [np.float64, np.float32],
}


class GroundMetricLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learn the ground metric under which histograms lie near their own class.

    The method is that of Cuturi and Avis (2014). ``X`` is a dense or sparse matrix with a histogram
    in each row, which is scaled to total 1. ``transform`` gives the exact W1 distances to the
    training rows, as ``metric="precomputed"`` estimators take them. Nothing is random.

    Parameters
    ----------
    structure
        The family of metrics and the member to start from: a `MatrixMetric`, `TreeMetric`,
        `GraphMetric` or `EditMetric`. By default any metric, starting with all bins at distance 1.
    n_neighbors
        With how many neighbours in its class, and how many outside it, each histogram is compared.
    loss
        ``"softmax"``: minus the log of the chance that one of those, drawn by nearness, has the
        class. ``"difference"``: the mean distance within classes less that between them.
    max_iter
        The rounds. Each finds the neighbours again and then takes ``steps`` steps.
    steps
        The steps in a round.
    learning_rate
        The length of the first step, as a share of the parameters' norm. Step ``t`` is shorter by
        ``sqrt(t)``.
    threads, progress
        As for `kantor.solve`. The result does not depend on ``threads``.

    Attributes
    ----------
    cost_
        The metric, for ``cost`` in `kantor.pairwise` and `kantor.nn.WassersteinLoss`: a matrix, or
        for a tree a `kantor.losses.LabelTree`. It is that of the round with the least loss.
    structure_
        The same as a structure, which has the learnt parameters and can start another fit.
    loss_curve_
        The loss at the start and after each round.
    n_iter_
        The rounds begun. It is less than ``max_iter`` only if the loss was flat.
    classes_
        The labels, sorted.

    Examples
    --------
    The first two bins are interchangeable, and so are the last two.

    >>> from kantor.metric_learning import GroundMetricLearner
    >>> X = [[3, 1, 0, 0], [1, 3, 0, 0], [0, 0, 3, 1], [0, 0, 1, 3]]
    >>> model = GroundMetricLearner().fit(X, ["left", "left", "right", "right"])
    >>> kantor.pairwise(X, cost=model.cost_)[0].round(1)
    array([0. , 0. , 1.2, 1.2])
    """

    def __init__(
        self,
        structure: Structure | None = None,
        *,
        n_neighbors: int = 3,
        loss: str = "softmax",
        max_iter: int = 8,
        steps: int = 4,
        learning_rate: float = 0.3,
        threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self.structure = structure
        self.n_neighbors = n_neighbors
        self.loss = loss
        self.max_iter = max_iter
        self.steps = steps
        self.learning_rate = learning_rate
        self.threads = threads
        self.progress = progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any) -> GroundMetricLearner:
        """Learn the metric, and keep a copy of the histograms."""
        loss = LOSSES[_checks.choice(self.loss, "loss", tuple(LOSSES))]
        rounds = range(_checks.count(self.max_iter, "max_iter"))
        # A fit that fails leaves the last one whole, so the columns are noted only at the end.
        rows, y = check_X_y(X, y, estimator=self, ensure_min_features=2, **_ARRAYS)
        classes, labels = _read_labels(y)
        start = self._start(rows.shape[1])
        items = self._read(rows, start)
        descent = Descent(
            _rounded(items),
            labels,
            min(_checks.count(self.n_neighbors, "n_neighbors"), len(items) - 1),
            loss,
            _checks.count(self.steps, "steps"),
            _checks.number(self.learning_rate, "learning_rate", strict=True),
            _checks.threads(self.threads),
        )
        shown = tqdm(rounds, desc="kantor", unit=" rounds") if self.progress else rounds
        best, losses = descent.run(start, shown)

        validate_data(self, X, skip_check_array=True, y=y)
        self.structure_, self.cost_ = best, best._ground(descent.threads)
        self.loss_curve_, self.n_iter_ = losses, min(len(losses), len(rounds))
        self.classes_, self._items, self._n_features_out = classes, items, len(items)
        return self

    def transform(self, X: Any) -> Floats:
        """Return the distances from each histogram to each training one."""
        check_is_fitted(self)
        items = self._read(validate_data(self, X, reset=False, **_ARRAYS), self.structure_)
        return self.structure_._distances(items, self._items, _checks.threads(self.threads))

    def fit_transform(self, X: Any, y: Any) -> Floats:
        """Fit, and return the distances between the training histograms."""
        self.fit(X, y)
        return self.structure_._distances(self._items, None, _checks.threads(self.threads))

    def _start(self, bins: int) -> Structure:
        if self.structure is None:
            if bins > MOST_FREE_BINS:
                raise ValueError(
                    f"X has {bins:,} bins, and a free metric at most {MOST_FREE_BINS:,}; pass a "
                    "tree or a graph as structure"
                )
            return MatrixMetric(bins)
        if not isinstance(self.structure, Structure):
            raise TypeError(
                "structure must be a MatrixMetric, TreeMetric, GraphMetric or EditMetric, got "
                f"{type(self.structure).__name__}"
            )
        return self.structure

    def _read(self, rows: Any, structure: Structure) -> Collection:
        check_non_negative(rows, f"X in {type(self).__name__}")
        bins = np.arange(structure.n_bins)[:, None]
        return Reader().histograms(rows, "X", bins, "bins of structure")


def _read_labels(y: Any) -> tuple[Any, Indices]:
    check_classification_targets(y)
    classes, labels = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y must have at least 2 classes, got 1 class: {classes[0]!r}")
    if len(classes) == len(y):
        raise ValueError("y must have a class of at least 2 histograms, got 1 in each")
    return classes, labels


def _rounded(items: Collection) -> Collection:
    """Round each share to 24 bits.

    Many plans tie, and the last bit of a weight can choose among them. Counts and proportions
    differ in that bit, and would set out on different paths.
    """
    fractions, exponents = np.frexp(items.shares.clip(1e-300))
    weights = np.ldexp(fractions.astype(np.float32).astype(np.float64), exponents)
    return dataclasses.replace(items, weights=weights, precision=0.0)
