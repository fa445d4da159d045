"""Ridge regressions from fixed source points to images that are yet to be chosen."""

from __future__ import annotations

from typing import Any

import numpy as np

from kantor._arrays import Floats
from kantor._clouds import mean_of, refuse_huge, squared_distances
from kantor._gaussian.map import Affine

_BLOCK_ENTRIES = 2**18


class PrimalRidge:
    """A regression on `features`, which are few beside the points, and centred if `intercept`.

    For values D, the least objective is ``<D, residual @ D>``.
    """

    def __init__(self, features: Floats, ridge: float, *, intercept: bool) -> None:
        self.intercept = intercept
        self.whitening = _inverse_root(features.T @ features, ridge).T
        self.whitened = features @ self.whitening
        constant = np.full((len(features), int(intercept)), len(features) ** -0.5)
        self.residual: Any = _Complement(np.hstack([self.whitened, constant]))

    def solve(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the coefficients of the features, and the constant term."""
        constant = mean_of(values) * self.intercept
        return self.whitening @ (self.whitened.T @ (values - constant)), constant


class DualRidge:
    """The same on a kernel matrix, which is overwritten."""

    def __init__(self, gram: Floats, ridge: float, *, intercept: bool) -> None:
        self.ridge = ridge
        root = _inverse_root(gram, ridge)
        self.residual: Any = root.T @ root
        self.residual *= ridge
        #: The weights of the values in the constant term.
        self.averaging = np.zeros(len(gram))
        if intercept:
            sums = self.residual.sum(axis=1)
            self.averaging = sums / sums.sum()
            self.residual -= np.outer(sums, self.averaging)

    def solve(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the coefficients of the kernel's columns, and the constant term."""
        constant = self.averaging @ values
        coefficients = self.residual @ (values - constant)
        coefficients /= self.ridge
        return coefficients, constant


def ridge_on(features: Floats, ridge: float, *, intercept: bool) -> PrimalRidge | DualRidge:
    """Return the form that suits the shape of the `features`, which are centred if `intercept`."""
    if 2 * features.shape[1] < len(features):
        return PrimalRidge(features, ridge, intercept=intercept)
    return DualRidge(features @ features.T, ridge, intercept=intercept)


class _Complement:
    """The matrix ``I - F F'``, without forming it."""

    def __init__(self, factor: Floats) -> None:
        self.factor = factor
        self.shape = (len(factor), len(factor))

    def astype(self, dtype: Any) -> _Complement:
        return _Complement(self.factor.astype(dtype))

    def __matmul__(self, matrix: Floats) -> Floats:
        return matrix - self.factor @ (self.factor.T @ matrix)


def _inverse_root(gram: Floats, ridge: float) -> Floats:
    """Return the inverse of the Cholesky factor of ``gram + ridge * I``, overwriting `gram`."""
    gram.flat[:: len(gram) + 1] += ridge
    try:
        _invert_root(gram)
    except np.linalg.LinAlgError:
        raise ValueError(f"ridge={ridge:g} is lost in rounding for these points") from None
    return gram


def _invert_root(matrix: Floats) -> None:
    """Do so in place, by halves.

    NumPy has no triangular routines, and SciPy's run on a second BLAS, whose threads contend with
    the first's for longer than this takes.
    """
    if len(matrix) <= 64:
        matrix[:] = np.linalg.inv(np.linalg.cholesky(matrix))
        return
    half = len(matrix) // 2
    first, second = matrix[:half, :half], matrix[half:, half:]
    _invert_root(first)
    below = matrix[half:, :half] @ first.T
    second -= below @ below.T
    _invert_root(second)
    matrix[half:, :half] = -second @ (below @ first)
    matrix[:half, half:] = 0


class LinearMaps:
    """Affine maps of the `source`, drawn towards the identity."""

    def __init__(self, source: Floats, ridge: float, *, intercept: bool) -> None:
        self.start = mean_of(source) * intercept
        #: The images of the source under the map that is not penalised.
        self.prior = source - self.start
        self.regression = ridge_on(self.prior, ridge, intercept=intercept)

    def fit(self, images: Floats) -> Affine:
        """Return the best map for the given images of the source."""
        change, end = self.regression.solve(images - self.prior)
        if isinstance(self.regression, DualRidge):
            change = self.prior.T @ change
        return Affine(self.start, np.eye(len(change)) + change, end)


class KernelMaps:
    """Sums of Gaussian bumps around the `source` points."""

    def __init__(self, source: Floats, ridge: float, gamma: float, *, intercept: bool) -> None:
        self.bumps = _Bumps(source, gamma)
        self.prior = np.zeros(source.shape[1])
        self.regression = DualRidge(self.bumps(), ridge, intercept=intercept)

    def fit(self, images: Floats) -> KernelMap:
        """Return the best map for the given images of the source."""
        matrix, offset = self.regression.solve(images)
        # The residuals of a ridge regression are its dual coefficients times the ridge.
        return KernelMap(self.bumps, matrix, offset, images - self.regression.ridge * matrix)


class _Bumps:
    """The Gaussian kernel against the `source`; by default that of the source itself."""

    def __init__(self, source: Floats, gamma: float) -> None:
        self.source = source
        self.centre = mean_of(source)
        self.centred = source - self.centre
        self.gamma = gamma

    def __call__(self, points: Floats | None = None) -> Floats:
        # NumPy halves the work of a product of an array with itself.
        centred = self.centred if points is None else points - self.centre
        exponents = squared_distances(centred, self.centred)
        exponents *= -self.gamma
        # Subnormal values would slow every later product.
        return np.asarray(np.exp(exponents.clip(-300, 0, out=exponents), out=exponents))


class KernelMap:
    """The map ``x -> kernel(x, source) @ matrix + offset``, which takes the source to `images`."""

    def __init__(self, bumps: _Bumps, matrix: Floats, offset: Floats, images: Floats) -> None:
        self.bumps = bumps
        self.matrix = matrix
        self.offset = offset
        self.images = images

    def __call__(self, points: Floats) -> Floats:
        if np.array_equal(points, self.bumps.source):
            return self.images.copy()
        refuse_huge(points, "X")
        moved = np.empty(points.shape)
        step = max(_BLOCK_ENTRIES // len(self.matrix), 2 * points.shape[1])
        for start in range(0, len(points), step):
            block = slice(start, start + step)
            moved[block] = self.bumps(points[block]) @ self.matrix + self.offset
        return moved
