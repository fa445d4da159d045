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


def even_basis(
    X: Any, shares: Floats, alpha: float, n_labels: int, has_intercept: bool
) -> tuple[Floats, Any]:
    """Return the centre of the features, and the matrix that takes unknowns to weights.

    Very many features are only scaled; the matrix is then a sparse diagonal.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        if sparse.issparse(X):
            mean, variance = mean_variance_axis(X, axis=0, weights=shares)
            centre = mean * has_intercept
            squares = np.maximum(variance, 0) + (mean - centre) ** 2
        else:
            centre = shares @ X * has_intercept
            deviations = X - centre
            deviations *= np.sqrt(shares)[:, None]
            squares = np.einsum("ij,ij->j", deviations, deviations)
    if not np.isfinite(squares).all():
        raise OverflowError("the squares of X are too large for float64; rescale it")

    # About the curvature along each weight, where that of a logit is 1 / n_labels.
    scales = np.sqrt(squares + alpha * n_labels)
    if not _is_constant(X[:, np.flatnonzero(scales == 0)]).all():
        raise ValueError("the squares of X are too small for float64; rescale it, or set alpha")
    scales[scales == 0] = 1
    if has_intercept:
        # A constant feature keeps the weight 0, which the rounding of its mean would upset.
        narrow = np.flatnonzero(np.sqrt(squares) <= _ROUNDING * abs(centre))
        scales[narrow[_is_constant(X[:, narrow])]] = np.inf
    inverse = sparse.diags_array(1 / scales, format="csr")
    if X.shape[1] > min(_MOST_WHITENED * n_labels, X.shape[0] / 2):
        return centre, inverse

    if sparse.issparse(X):
        scaled = sparse.diags_array(np.sqrt(shares)) @ X @ inverse
        moments = (scaled.T @ scaled).toarray()
        correlations = (moments - np.outer(centre / scales, centre / scales)).clip(-1, 1)
    else:
        deviations /= scales
        correlations = deviations.T @ deviations
    np.fill_diagonal(correlations, 1)
    variances, directions = np.linalg.eigh(correlations)
    return centre, directions / np.sqrt(np.maximum(variances, _LEAST_VARIANCE)) / scales[:, None]


def _is_constant(X: Any) -> NDArray[np.bool_]:
    if not X.shape[1]:
        return np.zeros(0, bool)
    low, high = min_max_axis(X, axis=0) if sparse.issparse(X) else (X.min(axis=0), X.max(axis=0))
    return np.asarray(low == high)
