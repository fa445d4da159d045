"""Regressions on fixed points, which JDOT refits to new values in each round."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags

from kantor._arrays import Floats
from kantor._clouds import mean_of
from kantor.adapt._ridge import ridge_on

# A ridge this far below the sum of the squared features would be blurred by their rounding.
_LEAST_RIDGE = 1e-8


class Refits:
    """Fits a clone of any regressor each time, on a new copy that `points` makes."""

    def __init__(self, estimator: Any, points: Callable[[], Any]) -> None:
        self.estimator = estimator
        self.points = points

    def refit(self, values: Floats) -> Floats:
        """Fit to `values`, and predict at the points."""
        self.latest = self.fit(values)
        return np.asarray(self.latest.predict(self.points()))

    def fitted(self) -> Any:
        """Return the estimator for the last values."""
        return self.latest

    def fit(self, values: Floats) -> Any:
        """Return a new estimator, or one for each column if it takes no more."""
        estimator = clone(self.estimator)
        if values.ndim > 1 and not get_tags(estimator).target_tags.multi_output:
            estimator = MultiOutputRegressor(estimator)
        return estimator.fit(self.points(), values.copy())


class RidgeRefits(Refits):
    """A ``Ridge`` predicts by one linear map of the values, so only the last needs a fit."""

    def __init__(self, estimator: Ridge, points: Callable[[], Any], residual: Any) -> None:
        super().__init__(estimator, points)
        self.residual = residual

    def refit(self, values: Floats) -> Floats:
        self.values = values
        level = mean_of(values) if self.estimator.fit_intercept else 0
        return np.asarray(values - self.residual @ (values - level))

    def fitted(self) -> Any:
        return self.fit(self.values)


def refits_of(estimator: Any, target: Floats, points: Callable[[], Any]) -> Refits:
    """Choose the way to refit a regressor, which takes the `target` as ``points()``."""
    is_closed_form = (
        type(estimator) is Ridge
        and estimator.solver in ("auto", "cholesky", "svd")
        and not estimator.positive
        and isinstance(estimator.alpha, int | float)
    )
    if is_closed_form:
        intercept = bool(estimator.fit_intercept)
        features = target - mean_of(target) if intercept else target
        if _LEAST_RIDGE * np.einsum("ij,ij", features, features) + 1e-100 < estimator.alpha < 1e100:
            residual = ridge_on(features, estimator.alpha, intercept=intercept).residual
            return RidgeRefits(estimator, points, residual)
    return Refits(estimator, points)
