"""What the estimators that predict on the target have in common."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from kantor._arrays import ArrayLike, Floats
from kantor.adapt import _inputs
from kantor.adapt._base import TwoDomains


class Predictor(TwoDomains):
    """Wraps an `estimator`, whose fitted clone `estimator_` takes target points as they are."""

    estimator: Any
    estimator_: Any

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Predict on target points."""
        return self._call("predict", X)

    def _call(self, method: str, X: ArrayLike) -> NDArray[Any]:
        points = _inputs.read_new_points(self, X)
        return np.asarray(getattr(self.estimator_, method)(self._lent(points)))

    def _lent(self, points: Floats) -> Any:
        """Return points that the estimator may overwrite, as one with ``copy=False`` does.

        They have the columns of the fit, which it may select by name.
        """
        if self.estimator is None:
            return points
        pandas = sys.modules.get("pandas")
        if pandas is None or not hasattr(self, "feature_names_in_"):
            return points.copy(order="K")
        return pandas.DataFrame(points, columns=self.feature_names_in_, copy=True)


class ScoresFolds:
    """Comes before scikit-learn's mixin, so that a search does not take its folds for targets."""

    __metadata_request__score = {"X_target": True}  # noqa: RUF012
    _to_target: Callable[[ArrayLike], Any]

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_target: ArrayLike | None = None,
    ) -> float:
        """Return the accuracy, or the R², on target points.

        Given `X_target`, as a search with metadata routing does, `X` is source points as it is in
        `fit`, and is moved first.
        """
        if X_target is not None:
            check_is_fitted(self)
            X = self._to_target(X)
        return float(super().score(X, y, sample_weight))  # type: ignore[misc]


def if_estimator_has(
    method: str, *, by_default: bool, or_regresses: bool = False
) -> Callable[[Any], Any]:
    """Offer a method only where the inner estimator does or, if allowed, is no classifier."""

    def is_offered(self: Predictor) -> bool:
        if self.estimator is None:
            return by_default
        if or_regresses and not is_classifier(self.estimator):
            return True
        return hasattr(getattr(self, "estimator_", self.estimator), method)

    decorator: Callable[[Any], Any] = available_if(is_offered)
    return decorator
