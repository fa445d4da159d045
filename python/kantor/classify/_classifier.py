"""A linear classifier for the Wasserstein loss."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from kantor import _checks
from kantor._arrays import ArrayLike, Floats
from kantor._labels.cost import as_ground_cost, label_names
from kantor._labels.settings import Settings
from kantor._labels.targets import Targets
from kantor.classify import _linear
from kantor.losses import GroundCost, LabelTree, OrdinalCost


class WassersteinClassifier(ClassifierMixin, BaseEstimator):
    """A linear softmax model for multi-class or multi-label targets (Frogner et al. 2015).

    It minimises ``mean(W / unit + cross_entropy * CE) + alpha / 2 * sum(coef_ ** 2)``. ``W`` is the
    Wasserstein loss and ``unit`` the typical cost of the cheapest mistake, so the scale of the
    costs does not matter. That is not convex; the search starts from logistic regression.

    Parameters
    ----------
    cost
        A `kantor.losses.GroundCost` or a ``(K, K)`` matrix, in the order of ``classes``. Or
        ``"ordinal"``, for the distance between ranks in that order. By default all mistakes cost 1.
        A DataFrame is matched by its names to ``classes``, or to the columns of a DataFrame ``y``.
    classes
        The labels in the order of ``cost``, which may include some that ``y`` lacks. By default
        the names of a DataFrame ``cost``, the categories of an ordered ``y``, or its sorted labels.
    epsilon
        None for the exact loss, or the entropic penalty, in the units of the cost.
    cross_entropy
        The weight of cross-entropy. Without it, single-label probabilities are not calibrated: they
        tend to 1 on the label of least expected cost.
    alpha
        The weight of the penalty.
    fit_intercept
        Whether each logit has an intercept, which is not penalised.
    threshold
        A multi-label prediction has the labels with at least this share of the greatest mass.
    max_iter, tol
        L-BFGS stops when three iterations together lower the objective by less than ``tol``, and
        warns if that takes more than ``max_iter``.
    threads
        As for `kantor.solve`.

    Attributes
    ----------
    classes_
        The labels, sorted. For multi-label targets, the numbers of the columns.
    cost_
        The `kantor.losses.GroundCost` in use, in its own order.
    coef_, intercept_
        Of shapes ``(K, n_features)`` and ``(K,)``.
    n_iter_
        The iterations taken, with those of the start.

    Examples
    --------
    >>> from kantor import classify
    >>> X, y = [[1], [2], [5], [6], [9], [10]], ["cold", "cold", "mild", "mild", "hot", "hot"]
    >>> model = classify.WassersteinClassifier("ordinal", classes=["cold", "mild", "hot"])
    >>> model.fit(X, y).predict([[0], [5.5], [11]]).tolist()
    ['cold', 'mild', 'hot']
    """

    def __init__(
        self,
        cost: GroundCost | ArrayLike | str | None = None,
        *,
        classes: ArrayLike | None = None,
        epsilon: float | None = None,
        cross_entropy: float = 0.0,
        alpha: float = 1e-4,
        fit_intercept: bool = True,
        threshold: float = 0.5,
        max_iter: int = 1000,
        tol: float = 1e-6,
        threads: int | None = None,
    ) -> None:
        self.cost = cost
        self.classes = classes
        self.epsilon = epsilon
        self.cross_entropy = cross_entropy
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.threshold = threshold
        self.max_iter = max_iter
        self.tol = tol
        self.threads = threads

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> WassersteinClassifier:
        """Fit to a label for each row, or to multi-hot rows; one with no label is left out."""
        settings = Settings.read(self.epsilon, threads=self.threads)
        blend = _checks.number(self.cross_entropy, "cross_entropy")
        self._threshold()
        cost, order = self._given_cost(y)
        X, y = _linear.read_features(self, X, y, multi_output=True)
        is_multilabel = y.ndim == 2 and y.shape[1] > 1
        classes, targets = self._read_tags(y) if is_multilabel else _read_classes(y, order, cost)
        if cost is None:
            cost = self._named_cost(len(classes))
        elif cost.n_labels != len(classes):
            raise ValueError(
                f"cost has {cost.n_labels} labels, and there are {len(classes)} classes; if y "
                "lacks some, pass classes= with all of them in the order of cost"
            )

        fit = _linear.LinearFit(self, X, targets, len(classes), sample_weight)
        fit.start()
        _, has_settled = fit.minimise(_linear.transport_loss(cost, settings, _unit(cost), blend))
        ranks = classes.argsort()
        fit.weights, fit.intercepts = fit.weights[:, ranks], fit.intercepts[ranks]
        self.classes_, self.cost_ = classes[ranks], cost
        self._multilabel_dtype = y.dtype if is_multilabel else None
        fit.finish(self, has_settled)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the predicted distributions. Rows sum to 1, for multi-label targets too."""
        return _linear.predicted_masses(self, X)

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return scores that are positive for predicted tags; logits, for single labels.

        For two classes it is one number a row, positive for the second.
        """
        logits = _linear.predicted_logits(self, X)
        if self._multilabel_dtype is not None:
            cutoff = logits.max(axis=1, keepdims=True) + np.log(self._threshold())
            return np.asarray(logits - cutoff)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the likeliest label of each row, or multi-hot rows."""
        scores = self.decision_function(X)
        if self._multilabel_dtype is not None:
            return (scores >= 0).astype(self._multilabel_dtype)
        return np.asarray(self.classes_[1 * (scores > 0) if scores.ndim == 1 else scores.argmax(1)])

    def _threshold(self) -> float:
        return _checks.fraction(
            _checks.number(self.threshold, "threshold", strict=True), "threshold"
        )

    def _named_cost(self, count: int) -> GroundCost:
        if self.cost is None:
            return LabelTree(np.append(np.full(count, count), -1), np.full(count + 1, 0.5))
        _checks.choice(self.cost, "cost", ("ordinal",))
        return OrdinalCost(count)

    def _read_tags(self, y: Any) -> tuple[NDArray[Any], Targets]:
        if self.classes is not None:
            raise ValueError("classes is for a 1-D y; multi-hot columns are in the order of cost")
        if y.dtype.kind not in "fiub" or ((targets := _linear.read_rows(y)).masses != 1).any():
            raise ValueError(
                "Unknown label type: a 2-D y must hold only 0 and 1. For distributions, use "
                "LabelDistributionLearner"
            )
        return np.arange(y.shape[1]), targets

    def _given_cost(self, y: ArrayLike) -> tuple[GroundCost | None, ArrayLike | None]:
        """Return the cost if it is given in numbers, and its labels if anything states them."""
        cost: Any = self.cost
        order = self.classes
        if (names := label_names(cost)) is not None:
            # The cost follows any other list of names, as a DataFrame would be aligned.
            columns = list(getattr(y, "columns", []))
            if order is not None:
                cost = _aligned(cost, names, np.ravel(order).tolist(), "classes")
            elif len(columns) > 1 and columns != list(range(len(columns))):
                cost = _aligned(cost, names, columns, "y")
            else:
                order = names
        dtype: Any = getattr(y, "dtype", None)
        if order is None and getattr(dtype, "ordered", False):
            order = list(dtype.categories)
        return None if cost is None or isinstance(cost, str) else as_ground_cost(cost), order

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_label = True
        return tags


def _aligned(cost: ArrayLike, names: list[Any], wanted: list[Any], source: str) -> NDArray[Any]:
    """Return the costs between the wanted labels, in their order."""
    places = {name: k for k, name in enumerate(names)}
    if unknown := [name for name in wanted if name not in places]:
        raise ValueError(f"{source} has the label {unknown[0]!r}, which cost does not name")
    chosen = [places[name] for name in wanted]
    return as_ground_cost(cost).columns(chosen)[chosen]


def _read_classes(
    y: Any, order: ArrayLike | None, cost: GroundCost | None
) -> tuple[NDArray[Any], Targets]:
    """Return the classes in the order of the cost, and each row's place among them."""
    y = column_or_1d(y.toarray() if sparse.issparse(y) else y, warn=True)
    check_classification_targets(y)
    classes, labels = np.unique(y, return_inverse=True)
    if order is not None:
        seen, classes = classes.tolist(), np.asarray(order)
        places = {name: k for k, name in enumerate(classes.ravel().tolist())}
        if classes.shape != (len(places),):
            raise ValueError(f"classes must be a list of distinct labels, got {order!r}")
        if unknown := [name for name in seen if name not in places]:
            raise ValueError(f"y has the label {unknown[0]!r}, which is not in classes")
        labels = np.array([places[name] for name in seen])[labels]
    elif cost and y.dtype.kind in "iu" and classes[0] == 0 and classes[-1] < cost.n_labels:
        # Labels that count from 0 are indices, even if a fold lacks some of them.
        classes, labels = np.arange(cost.n_labels), y.astype(np.int64)
    return classes, Targets.from_labels(labels[:, None], len(classes))


def _unit(cost: GroundCost) -> float:
    """Return the median price of the cheapest mistake, over up to 64 evenly spaced labels.

    In a larger unit the penalty would outweigh telling neighbours apart, and classes would vanish.
    """
    columns = cost.columns(np.linspace(0, cost.n_labels - 1, min(cost.n_labels, 64)).round())
    extras = columns - columns.min(axis=0)
    cheapest = extras.min(axis=0, where=extras > 0, initial=np.inf)
    cheapest = cheapest[cheapest < np.inf]
    return float(np.median(cheapest)) if len(cheapest) else 1.0
