"""Adaptation by the optimal map between two Gaussians."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.covariance import ledoit_wolf_shrinkage

from kantor import _checks
from kantor._arrays import ArrayLike, Floats
from kantor._clouds import refuse_large
from kantor._gaussian.map import Affine, gaussian_map_matrix
from kantor.adapt import _inputs
from kantor.adapt._base import Adapter, all_or_nothing

# With fewer points than this for each feature, the small eigenvalues of a covariance are noise.
_POINTS_PER_FEATURE = 10


class GaussianAdapter(Adapter):
    """Match the mean and the covariance of the target, by the affine map that moves points least.

    It is in closed form, and takes time linear in the numbers of points.

    Parameters
    ----------
    shrinkage
        The share of each covariance, from 0 to 1, that is replaced by a multiple of the identity.
        By default 0 for a domain with ten points for each feature, and else Ledoit and Wolf's.

    Attributes
    ----------
    matrix_, offset_ : ndarray
        The map is ``X @ matrix_ + offset_``, and the matrix is symmetric.

    Examples
    --------
    >>> from kantor import adapt
    >>> adapter = adapt.GaussianAdapter().fit([[-1], [1]], X_target=[[7], [13]])
    >>> adapter.transform([[2]]).round(6)
    array([[16.]])
    """

    __module__ = "kantor.adapt"

    def __init__(self, *, shrinkage: float | str = "auto") -> None:
        self.shrinkage = shrinkage

    @all_or_nothing
    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, *, X_target: ArrayLike = None
    ) -> GaussianAdapter:
        """Estimate the map from the source `X` to `X_target`. `y` is not used."""
        source, target = _inputs.read_domains(self, X, X_target)
        refuse_large(source.shape[1], source.shape[1], "X", "use fewer features")
        start, end = _centre(source), _centre(target)
        # The matrix does not depend on a common unit, and the shrinkage takes fourth powers.
        size = max(source.max(), -source.min(), target.max(), -target.min())
        if size and not 1e-30 < size < 1e30:
            source, target = source / size, target / size
        self._covariances = [self._covariance(points) for points in (source, target)]
        self.matrix_ = gaussian_map_matrix(*self._covariances)
        self._forward = self._affine = Affine(start, self.matrix_, end)
        self.offset_ = self._affine.offset
        return self

    def inverse_transform(self, X: ArrayLike) -> Any:
        """Move target points into the source domain, by the same rule with the roles swapped."""
        points = _inputs.read_new_points(self, X)
        inverse = gaussian_map_matrix(*self._covariances[::-1])
        moved = Affine(self._affine.end, inverse, self._affine.start)(points)
        return _inputs.shaped_like(X, moved.astype(points.dtype, copy=False))

    def _covariance(self, centred: Floats) -> Floats:
        count, features = centred.shape
        if not _inputs.is_auto(self.shrinkage):
            share = _checks.fraction(self.shrinkage, "shrinkage")
        elif 1 < count < _POINTS_PER_FEATURE * features:
            share = float(np.clip(ledoit_wolf_shrinkage(centred, assume_centered=True), 0, 1))
        else:
            share = 0.0
        covariance = centred.T @ centred / count
        mean_variance = covariance.trace() / features
        return np.asarray((1 - share) * covariance + share * mean_variance * np.eye(features))


def _centre(points: Floats) -> Floats:
    """Subtract the mean in place, and return it."""
    mean = np.full(len(points), 1 / len(points)) @ points
    # The rounding of a constant feature's mean would pass for variance.
    for feature in np.flatnonzero(points[0] == points[-1]):
        if (points[:, feature] == points[0, feature]).all():
            mean[feature] = points[0, feature]
    points -= mean
    return np.asarray(mean)
