"""The estimators that are used where none is given. Their inputs have been checked.

They centre the points, which scikit-learn's distances need in many dimensions, and pool coincident
ones, which its neighbours would pick among by their order.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.kernel_approximation import Nystroem
from sklearn.neighbors import KNeighborsRegressor

from kantor._arrays import Floats
from kantor._clouds import extent, refuse_huge
from kantor._displacement import pool_coincident
from kantor._nearest import searcher
from kantor.adapt._plans import one_hot

_NEIGHBOURS = 5
_LANDMARKS = 500
_RIDGES = np.logspace(-3, 2, 6)


def _pooled(points: Floats, values: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Pool points that coincide but for rounding, as those sent to one target point do."""
    centre, spread = extent(points)
    cells = np.round((points - centre) / (1e-8 * spread**0.5 or 1.0))
    return pool_coincident(cells, values, np.ones(len(points)))


class NearestClass(ClassifierMixin, BaseEstimator):
    """The class of the nearest point, or the commonest among those that coincide there."""

    def fit(self, X: Floats, y: NDArray[Any]) -> NearestClass:
        self.classes_, codes = np.unique(y, return_inverse=True)
        shares, is_anchor = _pooled(X, one_hot(codes).toarray())
        self.shares_, self.search_ = shares[is_anchor], searcher(X[is_anchor], None)
        return self

    def predict_proba(self, X: Floats) -> Floats:
        return np.asarray(self.shares_[self.search_(X)])

    def predict(self, X: Floats) -> NDArray[Any]:
        return np.asarray(self.classes_[self.shares_.argmax(axis=1)][self.search_(X)])


class NeighbourMean(RegressorMixin, BaseEstimator):
    """The mean of five neighbours, each with the mean value of the points that coincide there."""

    def fit(self, X: Floats, y: Floats) -> NeighbourMean:
        refuse_huge(y, "y")
        self.centre_ = extent(X).centre
        values, _ = _pooled(X, y)
        self.neighbours_ = KNeighborsRegressor(min(_NEIGHBOURS, len(X)))
        self.neighbours_.fit(X - self.centre_, values)
        return self

    def predict(self, X: Floats) -> Floats:
        refuse_huge(X, "X")
        return np.asarray(self.neighbours_.predict(X - self.centre_))


class KernelRegression:
    """A ridge regression on a Gaussian kernel, factored once for fixed `points`."""

    def __init__(self, points: Floats, *, holds_out: bool) -> None:
        self.holds_out = holds_out
        self.centre, spread = extent(points, "X_target")
        landmarks = min(_LANDMARKS, len(points))
        self.kernel = Nystroem(gamma=1 / (spread or 1.0), n_components=landmarks, random_state=0)
        self.kernel.set_output(transform="default")
        features = self.kernel.fit_transform(points - self.centre)
        self.mean = features.mean(axis=0)
        features -= self.mean
        self.variances, self.axes = np.linalg.eigh(features.T @ features)
        self.scores = features @ self.axes
        self.ridge: float | None = None

    def refit(self, values: Floats) -> Floats:
        """Fit to `values` and predict at the points; if `holds_out`, at each from the others.

        The first call chooses the ridge by leave-one-out.
        """
        self.intercept = values.mean(axis=0)
        centred = (values - self.intercept).reshape(len(values), -1)
        moments = self.scores.T @ centred

        def errors(ridge: float, holds_out: bool = True) -> Floats:
            shrinkage = 1 / (self.variances + ridge)
            residuals: Floats = centred - self.scores @ (shrinkage[:, None] * moments)
            if holds_out and len(values) > 1:
                residuals /= 1 - 1 / len(values) - np.square(self.scores) @ shrinkage[:, None]
            return residuals

        if self.ridge is None:
            self.ridge = min(_RIDGES, key=lambda ridge: np.square(errors(ridge)).sum())
        coefficients = self.axes @ (moments / (self.variances + self.ridge)[:, None])
        self.coefficients = coefficients.reshape(-1, *values.shape[1:])
        return values - errors(self.ridge, self.holds_out).reshape(values.shape)

    def fitted(self) -> KernelRegression:
        """Return the estimator for the last values."""
        return self

    def predict(self, X: Floats) -> Floats:
        """Predict at any points."""
        refuse_huge(X, "X")
        features = self.kernel.transform(X - self.centre)
        return np.asarray((features - self.mean) @ self.coefficients + self.intercept)
