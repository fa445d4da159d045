"""Joint distribution optimal transport (Courty, Flamary, Habrard and Rakotomamonjy 2017)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from kantor import _checks
from kantor._arrays import ArrayLike, Floats
from kantor._clouds import extent, mean_of, refuse_huge, refuse_large, squared_distances
from kantor._frank_wolfe import Progress, frank_wolfe
from kantor._transport import Transport
from kantor.adapt import _inputs
from kantor.adapt._barycentric import Barycentric
from kantor.adapt._base import all_or_nothing
from kantor.adapt._defaults import KernelRegression
from kantor.adapt._plans import Coupling, Part
from kantor.adapt._predictor import Predictor, ScoresFolds, if_estimator_has
from kantor.adapt._refits import Refits, refits_of
from kantor.adapt._solve import cost_scale

# Bounds the log loss, so that no pair is forbidden.
_LEAST_PROBABILITY = 1e-6


class _Alternation:
    """The joint cost, as a function of the plan with the predictor refitted to it.

    That is a least of linear functions, so it is concave and every step is a full one.
    The features cost the squared distance between `x` and `y`. `refit` takes the
    mean of `labels` that each target point receives, and returns the losses of all pairs.
    """

    def __init__(
        self,
        x: Floats,
        y: Floats,
        labels: Floats,
        refit: Callable[[Floats], Floats],
        *,
        is_exact: bool,
    ) -> None:
        self.is_exact = is_exact
        # The squared lengths add a constant, and would swamp the rest for unequal spreads.
        self.cost = x @ (-2 * y).T
        self.constant = float(np.vdot(x, x)) / len(x) + float(np.vdot(y, y)) / len(y)
        self.labels = labels
        self.range = np.ptp(labels) or 1
        self.refit = refit
        self.losses: Floats = np.zeros_like(self.cost)
        self.received = np.full((len(y), labels.shape[1]), np.inf)

    def linearise(self) -> Floats:
        return self.cost + self.losses

    def step(self, transport: Transport) -> Progress:
        self.latest, plan = transport, transport.plan()
        received = plan.T @ self.labels / plan.sum(axis=0)[:, None]
        change = float(np.abs(received - self.received).max() / self.range)
        value = self.constant + float(transport.objective - np.vdot(plan, self.losses))
        self.received, self.losses = received, self.refit(received)
        return Progress(value + float(np.vdot(plan, self.losses)), change * value, value)

    def plan(self) -> Any:
        return self.latest if self.is_exact else self.latest.plan()


class _JDOT(Predictor):
    def __init__(
        self,
        estimator: Any = None,
        *,
        alpha: float | str = "auto",
        epsilon: float | None = None,
        max_iter: int = 10,
        threads: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.alpha = alpha
        self.epsilon = epsilon
        self.max_iter = max_iter
        self.threads = threads

    def _alternate(
        self,
        source: Floats,
        target: Floats,
        labels: Floats,
        refit: Callable[[Floats], Floats],
        loss_scale: float,
    ) -> None:
        extents = extent(source, "X"), extent(target, "X_target")
        scale = cost_scale(*extents)
        self.alpha_ = _inputs.number_or(loss_scale / scale, self.alpha, "alpha")
        if not (self.alpha_ > 1e-300 and self.alpha_ * scale < 1e300):
            raise OverflowError(f"alpha={self.alpha_:.3g} is out of range; rescale X or y")
        max_iter = _checks.count(self.max_iter, "max_iter")
        start, end = (each.centre for each in extents)
        x, y = (source - start) * self.alpha_**0.5, (target - end) * self.alpha_**0.5
        alternation = _Alternation(x, y, labels, refit, is_exact=self.epsilon is None)
        values = frank_wolfe(
            alternation, tol=None, max_iter=max_iter, epsilon=self.epsilon, threads=self.threads
        )
        whole = Part(np.arange(len(source)), 1.0, alternation.plan())
        self.coupling_ = Coupling((len(source), len(target)), [whole])
        self._forward = Barycentric(self.coupling_, source, target, self.threads)
        gap = mean_of(source) - mean_of(target)
        self.history_ = np.array(values) + self.alpha_ * (start - end) @ (2 * gap - (start - end))
        self.n_iter_ = len(values)

    def _read_domains(self, X: ArrayLike, X_target: ArrayLike) -> tuple[Floats, Floats]:
        source, target = _inputs.read_domains(self, X, X_target)
        refuse_large(len(source), len(target), "JDOT", "fit on a sample")
        return source, target

    def _regression(self, target: Floats) -> KernelRegression | Refits:
        if self.estimator is None:
            return KernelRegression(target, holds_out=is_classifier(self))
        return refits_of(self.estimator, target, lambda: self._lent(target))

    def _to_target(self, X: ArrayLike) -> Any:
        return _inputs.shaped_like(X, self._forward(_inputs.read_new_points(self, X)))


class JDOTRegressor(ScoresFolds, RegressorMixin, _JDOT):
    """Learn a regressor f on the target, together with a coupling that explains its predictions.

    It minimises ``sum(P[i, j] * (alpha * |x[i] - x_target[j]|^2 + |y[i] - f(x_target[j])|^2))``.
    From the plan for the features alone, it refits f and solves for P in turn.

    Parameters
    ----------
    estimator
        Any regressor. By default a ridge regression on a Gaussian kernel with 500 landmarks, whose
        penalty is chosen by leave-one-out in the first round.
    alpha
        The weight of the features. By default they and the labels cost about the same.
    epsilon
        An entropic penalty, in the units of that cost.
    max_iter
        The number of rounds, which ends early if the plan settles.
    threads
        For the solves, as in `kantor.solve`.

    Attributes
    ----------
    estimator_
        The fitted clone.
    coupling_ : Coupling
        The plan that it was fitted to.
    alpha_ : float
        The value used.
    history_ : ndarray
        The cost after each of the `n_iter_` rounds, without the estimator's own penalty.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from kantor import adapt
    >>> model = adapt.JDOTRegressor(LinearRegression())
    >>> model.fit([[0], [1], [2]], [0, 1, 2], X_target=[[14], [10], [12]]).predict([[13]]).round(6)
    array([1.5])
    """

    __module__ = "kantor.adapt"

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike, *, X_target: ArrayLike = None) -> JDOTRegressor:
        """Learn from the source `X` with its values `y`, and the unlabelled `X_target`."""
        _inputs.check_estimator(self.estimator, "regressor")
        source, target = self._read_domains(X, X_target)
        y = _inputs.read_responses(y, "y", len(source), "X")
        self._outputs = y.shape[1:]
        refuse_huge(y, "y")
        centre = mean_of(y)
        centred = (y - centre).reshape(len(y), -1)
        regression = self._regression(target)

        def refit(received: Floats) -> Floats:
            values = received.reshape(len(target), *self._outputs) + centre
            predicted = regression.refit(values).reshape(received.shape)
            return squared_distances(centred, predicted - centre)

        self._alternate(source, target, centred, refit, 2 * extent(centred, "y").spread or 1.0)
        self.estimator_ = regression.fitted()
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Predict on target points."""
        return self._call("predict", X).reshape(-1, *self._outputs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class JDOTClassifier(ScoresFolds, ClassifierMixin, _JDOT):
    """Learn a classifier on the target, together with a coupling that explains its predictions.

    It is `JDOTRegressor` with the loss of the classifier. Each target point is trained on the
    classes that it receives, in their proportions.

    Parameters
    ----------
    estimator
        A classifier, or a regressor to fit to one-hot labels under the squared loss. The default
        is the kernel ridge of `JDOTRegressor`, charged for its leave-one-out predictions so that a
        point cannot confirm its own class. A classifier is charged the log loss if it has
        ``predict_proba``, else the one-against-all squared hinge of its ``decision_function``,
        else 0 or 1. One that takes no ``sample_weight`` is trained on the class that each point
        receives most of.
    alpha, epsilon, max_iter, threads
        As for `JDOTRegressor`. By default the features cost about 1.

    Attributes
    ----------
    estimator_, coupling_, alpha_, history_, n_iter_
        As for `JDOTRegressor`.
    classes_ : ndarray
        The classes of the predictions.

    Examples
    --------
    >>> from kantor import adapt
    >>> X, y = [[0], [1], [8], [9]], [-1, -1, 1, 1]
    >>> adapt.JDOTClassifier().fit(X, y, X_target=[[20], [21], [28], [29]]).predict([[22], [27]])
    array([-1,  1])
    """

    __module__ = "kantor.adapt"

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike, *, X_target: ArrayLike = None) -> JDOTClassifier:
        """Learn from the source `X` with its classes `y`, and the unlabelled `X_target`."""
        _inputs.check_estimator(self.estimator, "classifier", "regressor")
        source, target = self._read_domains(X, X_target)
        classes, codes = _inputs.read_classes(y, len(source), "use JDOTRegressor for numbers")
        self._regresses = self.estimator is None or not is_classifier(self.estimator)
        regression = self._regression(target) if self._regresses else None
        indicators = np.eye(len(classes))

        def refit(received: Floats) -> Floats:
            if regression is not None:
                scores = regression.refit(received).reshape(received.shape)
                return squared_distances(indicators, scores)[codes]
            self.estimator_ = self._fit_classifier(target, received, classes)
            return _losses(self.estimator_, self._lent(target), classes)[codes]

        self._alternate(source, target, indicators[codes], refit, 1.0)
        if regression is not None:
            self.estimator_ = regression.fitted()
        self.classes_ = classes if self._regresses else self.estimator_.classes_
        return self

    def _fit_classifier(self, target: Floats, received: Floats, classes: NDArray[Any]) -> Any:
        estimator = clone(self.estimator)
        if not has_fit_parameter(estimator, "sample_weight"):
            return estimator.fit(self._lent(target), classes[received.argmax(axis=1)])
        rows, codes = np.nonzero(received > 1e-12)
        weights = received[rows, codes]
        return estimator.fit(self._lent(target[rows]), classes[codes], sample_weight=weights)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Predict the classes of target points."""
        predicted = self._call("predict", X)
        if not self._regresses:
            return predicted
        return np.asarray(self.classes_[predicted.reshape(len(predicted), -1).argmax(axis=1)])

    @if_estimator_has("predict_proba", by_default=False)
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the estimator's class probabilities at target points."""
        return self._call("predict_proba", X)

    @if_estimator_has("decision_function", by_default=True, or_regresses=True)
    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the scores of the classes at target points; of two, only the second's."""
        check_is_fitted(self)
        if not self._regresses:
            return self._call("decision_function", X)
        scores = self._call("predict", X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores


def _losses(classifier: Any, points: Any, classes: NDArray[Any]) -> Floats:
    """Return the loss of each class, in rows, at each point."""
    seen = np.searchsorted(classes, classifier.classes_)
    if hasattr(classifier, "predict_proba"):
        probabilities = np.zeros((len(classes), len(points)))
        probabilities[seen] = classifier.predict_proba(points).T
        return np.asarray(-np.log(np.maximum(probabilities, _LEAST_PROBABILITY)))
    if hasattr(classifier, "decision_function"):
        found = classifier.decision_function(points).T
        scores = np.full((len(classes), len(points)), -1.0)
        scores[seen] = [-found, found] if found.ndim == 1 else found
        as_own, as_other = np.maximum(1 - scores, 0) ** 2, np.maximum(1 + scores, 0) ** 2
        return np.asarray(as_own - as_other + as_other.sum(axis=0))
    return np.asarray(classes[:, None] != classifier.predict(points), np.float64)
