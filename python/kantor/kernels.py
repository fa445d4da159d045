"""Positive definite kernels between distributions. Needs scikit-learn."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from kantor import _checks
from kantor._arrays import Array, ArrayLike
from kantor._extras import optional_imports
from kantor._pairwise.collection import Collection, Reader
from kantor._pairwise.matrix import distance_matrix
from kantor._pairwise.measure import Measure
from kantor._sliced import read_directions

with optional_imports():
    from sklearn.base import BaseEstimator, TransformerMixin
    from sklearn.utils.validation import check_is_fitted

__all__ = ["SlicedKernel"]

_KERNELS = ("rbf", "laplacian", "linear", "poly")

# The default width comes from the pairs among this many items.
_SAMPLE = 128


class SlicedKernel(TransformerMixin, BaseEstimator):
    """Sliced Wasserstein kernels (Kolouri, Zou and Rohde 2016), for ``kernel="precomputed"``.

    ``fit`` draws the directions and keeps the training items; ``transform`` gives the kernel to
    those along the same directions. The quantile functions of an item's projections are a point
    of a Hilbert space in which the sliced 2-Wasserstein distance ``d`` is the norm, so every kernel
    here is positive semi-definite, which ``exp(-gamma * wasserstein**2)`` is not.

    Parameters
    ----------
    kernel
        ``"rbf"``, ``exp(-gamma * d**2)``; ``"laplacian"``, ``exp(-gamma * d)``; ``"linear"``,
        ``gamma`` times the inner product in that space, with its origin at a unit mass on the mean
        of the training items; or ``"poly"``, ``(linear + coef0) ** degree``.
    gamma
        By default one over the median ``d**2``, or ``d`` for ``"laplacian"``, between distinct
        training items.
    degree, coef0
        Of the polynomial kernel.
    projections, rng, support, threads, progress
        As for `kantor.pairwise`.

    Attributes
    ----------
    directions_
        Unit vectors, of shape ``(projections, d)``.
    gamma_
        The ``gamma`` in use.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.svm import SVC
    >>> from kantor.kernels import SlicedKernel
    >>> model = make_pipeline(SlicedKernel(rng=0), SVC(kernel="precomputed"))
    >>> samples = [[-1, 0, 1], [-1, 1], [-5, 0, 5], [-6, 6]]
    >>> model.fit(samples, ["narrow", "narrow", "wide", "wide"]).predict([[-4, -5, 5, 4]]).tolist()
    ['wide']
    """

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        projections: int | ArrayLike = 128,
        rng: Any = None,
        support: ArrayLike | None = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.projections = projections
        self.rng = rng
        self.support = support
        self.threads = threads
        self.progress = progress

    def fit(self, X: Any, y: Any = None, *, weights: Any = None) -> SlicedKernel:
        """Fix the directions, and keep a copy of the training items.

        ``X`` and ``weights`` are as ``xs`` and ``a`` of `kantor.pairwise`; ``y`` is ignored.
        """
        _checks.choice(self.kernel, "kernel", _KERNELS)
        _checks.count(self.degree, "degree")
        _checks.number(self.coef0, "coef0")
        gamma = None if self.gamma is None else _checks.number(self.gamma, "gamma", strict=True)
        measure = Measure.read(2, "euclidean", True, self.threads, self.progress)
        items = Reader().collection(X, weights, self.support, ("X", "weights"))

        self.directions_ = read_directions(self.projections, items.points.shape[1], self.rng)
        self._measure = dataclasses.replace(measure, directions=self.directions_)
        self._items = items
        # Distances are divided by the width before any is squared, so their scale does not matter.
        power = 1 if self.kernel == "laplacian" else 2
        with np.errstate(over="ignore"):
            self._width = np.float64(gamma) ** (-1 / power) if gamma else self._median_distance()
            self.gamma_ = gamma or float(self._width**-power)
        return self

    def transform(self, X: Any, *, weights: Any = None) -> Array:
        """Return the kernel between these items, as rows, and the training items."""
        check_is_fitted(self)
        return self._gram(Reader().collection(X, weights, self.support, ("X", "weights")))

    def fit_transform(self, X: Any, y: Any = None, *, weights: Any = None) -> Array:
        """Fit, and return the Gram matrix of the training items, measuring each pair once."""
        return self.fit(X, weights=weights)._gram(None)

    def _median_distance(self) -> np.float64:
        items = self._items
        chosen = np.random.default_rng(0).permutation(len(items))[:_SAMPLE]
        distances = self._measure.matrix(items.take(chosen), None)
        return np.float64(np.median(distances[distances > 0]) if distances.any() else 1)

    def _gram(self, queries: Collection | None) -> Array:
        items = self._items
        first, second = (items, None) if queries is None else (queries, items)
        distances = distance_matrix(self._measure, first, second, ("X", "the training items"))
        with np.errstate(over="ignore", invalid="ignore"):
            distances /= self._width
            if self.kernel in ("rbf", "laplacian"):
                distances *= -distances if self.kernel == "rbf" else -1
                return np.exp(distances, out=distances)
            rows, cols = self._squared_norms(first), self._squared_norms(items)
            linear = (rows[:, None] + cols - distances**2) / 2
            gram = linear if self.kernel == "linear" else (linear + self.coef0) ** self.degree
        if not np.isfinite(gram).all():
            raise OverflowError(f"the {self.kernel} kernel is too large; lower gamma or degree")
        return gram

    def _squared_norms(self, items: Collection) -> Array:
        mean = self._items.means().mean(axis=0, keepdims=True)
        origin = Collection(mean, np.arange(2), np.zeros(1, np.int32), np.ones(1))
        return (self._measure.matrix(origin, items)[0] / self._width) ** 2
