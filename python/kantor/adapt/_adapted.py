"""Any estimator, trained on source points that an adapter has moved."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.utils.validation import has_fit_parameter

from kantor import _checks
from kantor._arrays import ArrayLike, Floats
from kantor._clouds import mean_of, squared_norms
from kantor.adapt import _inputs
from kantor.adapt._base import all_or_nothing
from kantor.adapt._defaults import NearestClass, NeighbourMean
from kantor.adapt._predictor import Predictor, ScoresFolds, if_estimator_has
from kantor.adapt._transport import TransportAdapter

# An estimator has not carried over from points that kept less than this share of the target's
# variance, if it gives less than this share of the target the class of the nearest of them.
_LEAST_VARIANCE = 0.9
_LEAST_AGREEMENT = 0.9


class _Adapted(Predictor):
    """The steps of a fit that do not depend on the kind of label."""

    adapter: Any
    adapter_: Any
    _adapter_defaults: ClassVar[dict[str, Any]] = {}

    def set_params(self, **params: Any) -> Any:
        """Set parameters. Those of the adapter may be set where it is left to the default."""
        is_default = params.get("adapter", self.adapter) is None
        if is_default and any(name.startswith("adapter__") for name in params):
            params["adapter"] = TransportAdapter(**self._adapter_defaults)
        return super().set_params(**params)

    def _new_adapter(self) -> Any:
        if self.adapter is None:
            return TransportAdapter(**self._adapter_defaults)
        if not has_fit_parameter(self.adapter, "X_target"):
            raise TypeError(f"adapter must take X_target in fit, got {self.adapter!r}")
        return clone(self.adapter)

    def _move(
        self, source: Floats, y: ArrayLike | None, target: Floats, **options: Any
    ) -> tuple[Floats, Floats]:
        """Fit `adapter_`, and return the moved source with weights of mean 1."""
        options = {name: value for name, value in options.items() if value is not None}
        for name in options:
            if not has_fit_parameter(self.adapter_, name):
                raise ValueError(f"{name} needs a TransportAdapter, got adapter={self.adapter!r}")
        self.adapter_.fit(source, y, X_target=target, **options)
        own_domains = [options["domains"]] if "domains" in options else []
        moved = np.asarray(self.adapter_.transform(source, *own_domains))
        masses = getattr(self.adapter_, "source_mass_", np.ones(len(source)))
        return moved, masses / masses.mean()

    def _train(self, estimator: Any, points: Floats, y: NDArray[Any], weights: Floats) -> Any:
        """Fit a clone. Labelled target points follow the source, and have no `weights`."""
        estimator = clone(estimator)
        weights = np.append(weights, np.ones(len(points) - len(weights)))
        # An entropic plan meets its marginals only to a tolerance.
        if np.abs(weights - 1).max() <= 0.01:
            return estimator.fit(self._lent(points), y)
        if has_fit_parameter(estimator, "sample_weight"):
            return estimator.fit(self._lent(points), y, sample_weight=weights)
        rows = _resample(weights, y)
        return estimator.fit(self._lent(points[rows]), y[rows])

    def _to_target(self, X: ArrayLike) -> Any:
        moved = self.adapter_.transform(_inputs.read_new_points(self, X))
        return _inputs.shaped_like(X, np.asarray(moved))


def _variance(points: Floats) -> float:
    return float(squared_norms(points - mean_of(points)).mean())


def _resample(weights: Floats, y: NDArray[Any]) -> NDArray[np.intp]:
    """Repeat each index as often as its weight says, carrying the fractions on to the next.

    Taken in the order of the labels, each class keeps its total to within one point.
    """
    ranks = np.unique(y.reshape(len(y), -1)[:, 0], return_inverse=True)[1]
    order = np.lexsort((weights, ranks))
    counts = np.diff(np.floor(np.cumsum(weights[order]) + 0.5), prepend=0).astype(np.intp)
    return np.sort(np.repeat(order, counts))


class AdaptedClassifier(ScoresFolds, ClassifierMixin, _Adapted):
    """A classifier for the target domain, trained on a source that is transported there.

    Only `fit` moves points. `predict` takes target points as they are.

    Parameters
    ----------
    estimator
        Any classifier; by default the nearest neighbour, where coincident points vote.
    adapter
        By default ``TransportAdapter()``.
    train_on
        ``"source"``: the moved source points. ``"target"``: also the target points, each with the
        class of the nearest of those. Moved points are averages, and where those are much
        less spread out than the target, kernel machines and trees learn nothing that carries over.
        ``"auto"`` takes the target if the moved points keep under 90% of its variance, and the
        estimator trained on them then disagrees with over 10% of those classes.

    Attributes
    ----------
    adapter_, estimator_
        The fitted clones.
    trained_on_ : str
        ``"source"`` or ``"target"``.
    classes_ : ndarray
        The classes of the predictions.

    Examples
    --------
    >>> from kantor import adapt
    >>> X, y = [[0], [1], [8], [9]], ["low", "low", "high", "high"]
    >>> model = adapt.AdaptedClassifier().fit(X, y, X_target=[[20], [21], [28], [29]])
    >>> model.predict([[22], [27]]).tolist()
    ['low', 'high']
    """

    __module__ = "kantor.adapt"

    def __init__(
        self, estimator: Any = None, adapter: Any = None, *, train_on: str = "auto"
    ) -> None:
        self.estimator = estimator
        self.adapter = adapter
        self.train_on = train_on

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        X_target: ArrayLike = None,
        y_target: ArrayLike | None = None,
        labelled: ArrayLike | None = None,
        domains: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> AdaptedClassifier:
        """Fit the adapter, move the source, and train the estimator.

        The arguments are those of `TransportAdapter.fit`. Labelled target points join the training
        set. Source points are weighted by their mass in the coupling; for an estimator that takes
        no weights, they are repeated or left out in that proportion.
        """
        _checks.choice(self.train_on, "train_on", ("auto", "source", "target"))
        _inputs.check_estimator(self.estimator, "classifier")
        source, target = _inputs.read_domains(self, X, X_target)
        classes, codes = _inputs.read_classes(y, len(source), "use AdaptedRegressor for numbers")
        known, labels = _inputs.read_target_labels(y_target, labelled, len(target))
        labels = classes[_inputs.codes_among(classes, labels, "y_target", "y")]
        options = {"domains": domains, "sample_weight": sample_weight}
        self.adapter_ = self._new_adapter()
        if has_fit_parameter(self.adapter_, "y_target"):
            options |= {"y_target": y_target, "labelled": labelled}
        moved, weights = self._move(source, classes[codes], target, **options)
        points, y = np.vstack([moved, target[known]]), np.concatenate([classes[codes], labels])

        estimator = NearestClass() if self.estimator is None else self.estimator
        self.trained_on_ = "target" if self.train_on == "target" else "source"
        if self.trained_on_ == "source":
            self.estimator_ = self._train(estimator, points, y, weights)
        is_in_doubt = (
            self.train_on == "auto"
            and self.estimator is not None
            and _variance(moved) < _LEAST_VARIANCE * _variance(target)
        )
        if self.train_on == "target" or is_in_doubt:
            rows = np.r_[_resample(weights, codes), len(source) : len(points)]
            carried = NearestClass().fit(points[rows], y[rows]).predict(target)
            carried[known] = labels
            if self.train_on == "target" or self._has_not_carried_over(target, carried):
                self.trained_on_ = "target"
                # The moved points stay in, so that no class is lost.
                points, y = np.vstack([moved, target]), np.concatenate([classes[codes], carried])
                self.estimator_ = self._train(estimator, points, y, weights)
        self.classes_ = getattr(self.estimator_, "classes_", classes)
        return self

    def _has_not_carried_over(self, target: Floats, carried: NDArray[Any]) -> bool:
        predicted = self.estimator_.predict(self._lent(target))
        return bool(np.mean(predicted == carried) < _LEAST_AGREEMENT)

    @if_estimator_has("predict_proba", by_default=True)
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the estimator's class probabilities at target points."""
        return self._call("predict_proba", X)

    @if_estimator_has("decision_function", by_default=False)
    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the estimator's scores at target points."""
        return self._call("decision_function", X)


class AdaptedRegressor(ScoresFolds, RegressorMixin, _Adapted):
    """A regressor for the target domain, trained on a source that is transported there.

    Only `fit` moves points. `predict` takes target points as they are.

    Parameters
    ----------
    estimator
        Any regressor; by default the mean of five neighbours.
    adapter
        By default ``TransportAdapter(penalty=None, epsilon=None)``. The exact coupling keeps the
        spread of the points, where an entropic one would steepen the fitted function. The adapter
        is not shown `y`.

    Attributes
    ----------
    adapter_, estimator_
        The fitted clones.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from kantor import adapt
    >>> model = adapt.AdaptedRegressor(LinearRegression())
    >>> model.fit([[0], [1], [2]], [0, 1, 2], X_target=[[14], [10], [12]]).predict([[13]]).round(6)
    array([1.5])
    """

    __module__ = "kantor.adapt"
    _adapter_defaults: ClassVar[dict[str, Any]] = {"penalty": None, "epsilon": None}

    def __init__(self, estimator: Any = None, adapter: Any = None) -> None:
        self.estimator = estimator
        self.adapter = adapter

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        X_target: ArrayLike = None,
        y_target: ArrayLike | None = None,
        labelled: ArrayLike | None = None,
        domains: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> AdaptedRegressor:
        """Fit as `AdaptedClassifier.fit` does. `y_target` does not constrain the coupling."""
        _inputs.check_estimator(self.estimator, "regressor")
        source, target = _inputs.read_domains(self, X, X_target)
        y = _inputs.read_responses(y, "y", len(source), "X")
        known, labels = _inputs.read_target_labels(y_target, labelled, len(target))
        if len(known):
            labels = _inputs.read_responses(labels, "y_target", len(known), "labelled")
            if labels.shape[1:] != y.shape[1:]:
                raise ValueError(f"y_target has rows of shape {labels.shape[1:]}, unlike y")
            y = np.concatenate([y, labels])
        self.adapter_ = self._new_adapter()
        moved, weights = self._move(
            source, None, target, domains=domains, sample_weight=sample_weight
        )
        estimator = NeighbourMean() if self.estimator is None else self.estimator
        self.estimator_ = self._train(estimator, np.vstack([moved, target[known]]), y, weights)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
