"""Adaptation by the optimal map between two Gaussians."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.covariance import ledoit_wolf_shrinkage

from kantor import _checks
from kantor._arrays import ArrayLike, Floats
from kantor._clouds import refuse_large
from kantor._gaussian.map import Affine, gaussian_map_matrix, moments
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
        source, target = _inputs.read_domains(self, X, X_target, copy=False)
        refuse_large(source.shape[1], source.shape[1], "X", "use fewer features")
        (start, first), (end, second) = moments(source), moments(target)
        # The matrix does not depend on a common unit, and the shrinkage takes fourth powers.
        if not all(1e-60 < each.max() < 1e60 for each in (first, second)):
            unit = np.ldexp(1.0, np.frexp(max(np.abs(source).max(), np.abs(target).max()))[1] - 1)
            source, target = source / unit, target / unit
            (start, first), (end, second) = moments(source), moments(target)
        else:
            unit = 1.0
        self._covariances = self._shrunk(first, source, start), self._shrunk(second, target, end)
        self.matrix_ = gaussian_map_matrix(*self._covariances)
        self._forward = self._affine = Affine(start * unit, self.matrix_, end * unit)
        return self

    @property
    def offset_(self) -> Floats:
        """The image of the origin."""
        return self._affine.offset

    def inverse_transform(self, X: ArrayLike) -> Any:
        """Move target points into the source domain, by the same rule with the roles swapped."""
        points = _inputs.read_new_points(self, X)
        inverse = gaussian_map_matrix(*self._covariances[::-1])
        moved = Affine(self._affine.end, inverse, self._affine.start)(points)
        return _inputs.shaped_like(X, moved.astype(points.dtype, copy=False))

    def _shrunk(self, covariance: Floats, points: Floats, mean: Floats) -> Floats:
        count, features = points.shape
        if not _inputs.is_auto(self.shrinkage):
            share = _checks.fraction(self.shrinkage, "shrinkage")
        elif 1 < count < _POINTS_PER_FEATURE * features:
            share = float(np.clip(ledoit_wolf_shrinkage(points - mean, assume_centered=True), 0, 1))
        else:
            share = 0.0
        if not share:
            return covariance
        mean_variance = covariance.trace() / features
        return np.asarray((1 - share) * covariance + share * mean_variance * np.eye(features))
