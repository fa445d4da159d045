"""Adaptation by the optimal map between two Gaussians."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from sklearn.covariance import ledoit_wolf_shrinkage

from kantor import _checks
from kantor._arrays import ArrayLike, Floats, magnitude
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
        unit = 1.0
        if not (_is_in_range(first) and _is_in_range(second)):
            unit = _common_unit(source, target)
            source, target = source / unit, target / unit
            (start, first), (end, second) = moments(source), moments(target)
            for points, covariance in ((source, first), (target, second)):
                if not _is_in_range(covariance) and (points != points[0]).any():
                    raise ValueError("X and X_target span more than float64 can hold; rescale them")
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
            # The shrinkage takes fourth powers, and does not depend on their unit.
            scaled = (points - mean) / (covariance.max() ** 0.5 or 1.0)
            share = float(np.clip(ledoit_wolf_shrinkage(scaled, assume_centered=True), 0, 1))
        else:
            share = 0.0
        if not share:
            return covariance
        mean_variance = covariance.trace() / features
        return np.asarray((1 - share) * covariance + share * mean_variance * np.eye(features))


def _is_in_range(covariance: Floats) -> bool:
    return bool(1e-250 < covariance.max() < 1e250)


def _common_unit(source: Floats, target: Floats) -> float:
    """Return a power of two midway between their sizes. The matrix does not depend on it."""
    low, high = sorted(math.frexp(magnitude(points))[1] for points in (source, target))
    return math.ldexp(0.5, max((low + high) // 2, high - 1000))
