"""Coordinates for the weights of a linear model in which its objective is about evenly curved."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis, min_max_axis

from kantor._arrays import Floats

# With up to this many features for each label, whitening costs no more than ten iterations.
_MOST_WHITENED = 40

# No direction is stretched as if it had less of a feature's variance than this.
_LEAST_VARIANCE = 1e-3

# The mean of a constant feature is right to well within this share of it.
_ROUNDING = 1e-6

# A basis serves until the scale of a feature is off by this factor.
_MOST_DRIFT = 3


class Spread:
    """The centre and the scale of each feature, over rows that have `shares` of total 1."""

    def __init__(
        self, X: Any, shares: Floats, alpha: float, n_labels: int, has_intercept: bool
    ) -> None:
        self.X, self.shares, self.n_labels = X, shares, n_labels
        with np.errstate(over="ignore", invalid="ignore"):
            if sparse.issparse(X):
                mean, variance = mean_variance_axis(X, axis=0, weights=shares)
                self.centre = mean * has_intercept
                squares = np.maximum(variance, 0) + (mean - self.centre) ** 2
            else:
                self.centre = shares @ X * has_intercept
                deviations = X - self.centre
                squares = shares @ np.square(deviations, out=deviations)
        if not np.isfinite(squares).all():
            raise OverflowError("the squares of X are too large for float64; rescale it")

        # About the curvature along each weight, where that of a logit is 1 / n_labels.
        self.scales = scales = np.sqrt(squares + alpha * n_labels)
        if not _is_constant(X[:, np.flatnonzero(scales == 0)]).all():
            raise ValueError("the squares of X are too small for float64; rescale it, or set alpha")
        scales[scales == 0] = 1
        if has_intercept:
            # A constant feature keeps the weight 0, which the rounding of its mean would upset.
            narrow = np.flatnonzero(np.sqrt(squares) <= _ROUNDING * abs(self.centre))
            scales[narrow[_is_constant(X[:, narrow])]] = np.inf

    def is_like(self, other: Spread) -> bool:
        """Tell whether no feature's scale differs by much."""
        pair = self.scales, other.scales
        return bool((np.maximum(*pair) <= _MOST_DRIFT * np.minimum(*pair)).all())

    def basis(self) -> Any:
        """Return the matrix that takes unknowns to weights.

        Very many features are only scaled; the matrix is then a sparse diagonal.
        """
        X, scales, roots = self.X, self.scales, np.sqrt(self.shares)
        inverse = sparse.diags_array(1 / scales, format="csr")
        if X.shape[1] > min(_MOST_WHITENED * self.n_labels, X.shape[0] / 2):
            return inverse

        if sparse.issparse(X):
            scaled, offsets = sparse.diags_array(roots) @ X @ inverse, self.centre / scales
            correlations = (scaled.T @ scaled).toarray() - np.outer(offsets, offsets)
            # That difference leaves only rounding of a feature that is far from zero.
            is_far = abs(offsets) * _ROUNDING > 1
            correlations[is_far] = correlations[:, is_far] = 0
        else:
            scaled = X - self.centre
            scaled *= roots[:, None]
            scaled /= scales
            correlations = scaled.T @ scaled
        np.fill_diagonal(correlations, 1)
        variances, directions = np.linalg.eigh(correlations)
        return directions / np.sqrt(np.maximum(variances, _LEAST_VARIANCE)) / scales[:, None]


def _is_constant(X: Any) -> NDArray[np.bool_]:
    if not X.shape[1]:
        return np.zeros(0, bool)
    low, high = min_max_axis(X, axis=0) if sparse.issparse(X) else (X.min(axis=0), X.max(axis=0))
    return np.asarray(low == high)
