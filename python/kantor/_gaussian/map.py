"""The optimal map between two Gaussians."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from kantor import _arrays, _native
from kantor._arrays import Floats
from kantor._clouds import mean_of
from kantor._host import native_call

_SERIAL = native_call(1)
# Many coordinates are taken in blocks of about this many entries, so that no copy holds them all.
_BLOCK_ENTRIES = 2**18


class Affine:
    """The map ``x -> end + (x - start) @ matrix``."""

    def __init__(self, start: Floats, matrix: Floats, end: Floats) -> None:
        self.start = start
        self.matrix = matrix
        self.end = end

    @property
    def offset(self) -> Floats:
        """The image of the origin."""
        return np.asarray(self(np.zeros((1, len(self.start))))[0])

    def __call__(self, points: Floats) -> Floats:
        if len(self.matrix) <= _native.MOST_MOMENT_DIMS:
            parts = _arrays.as_float64(points), self.start, self.matrix, self.end
            moved, are_finite = _native.move_points(*parts, _SERIAL)
        else:
            moved, are_finite = np.empty(points.shape), True
            with np.errstate(over="ignore", invalid="ignore"):
                for rows in _blocks(points):
                    block = np.matmul(points[rows] - self.start, self.matrix, out=moved[rows])
                    block += self.end
                    are_finite &= bool(np.isfinite(block).all())
        if not are_finite:
            raise OverflowError("the images of the points overflow float64; rescale the points")
        return moved


def moments(points: Floats) -> tuple[Floats, Floats]:
    """Return the mean and the covariance of doubles; what overflows is left infinite or NaN."""
    count, dims = points.shape
    if dims <= _native.MOST_MOMENT_DIMS:
        return _native.point_moments(points, _SERIAL)
    with np.errstate(over="ignore", invalid="ignore"):
        mean = mean_of(points)
        scatter = np.zeros((dims, dims))
        for rows in _blocks(points):
            centred = points[rows] - mean
            scatter += centred.T @ centred
    return mean, scatter / count


def _blocks(points: Floats) -> list[slice]:
    count, dims = points.shape
    step = max(_BLOCK_ENTRIES // dims, 2 * dims)
    return [slice(start, start + step) for start in range(0, count, step)]


def gaussian_map_matrix(first: Floats, second: Floats) -> Floats:
    """Return the symmetric A for which ``x -> m2 + A (x - m1)`` is optimal between two Gaussians.

    For covariances S and T it is ``S^-1/2 (S^1/2 T S^1/2)^1/2 S^-1/2``, so that ``A S A = T``.
    A direction in which S does not vary is left as it is, and the rest is mapped to the projection
    of T on the range of S.
    """
    if len(first) > _native.MOST_ITERATED_DIMS:
        matrix = _well_conditioned(first, second)
    else:
        (f, g), are_valid = _native.factor_covariances(np.array((first, second)), 1e-13, _SERIAL)
        matrix = from_regular_factors(f, g) if are_valid else None
    return _of_any_rank(first, second) if matrix is None else matrix


def from_regular_factors(f: Floats, g: Floats) -> Floats | None:
    """Return that matrix as ``G Q F^-1``, if the native iteration can align the pivoted factors."""
    if len(f) > _native.MOST_ITERATED_DIMS:
        return None
    rotation, is_found = _native.align_factors(f, g, _SERIAL)
    return _native.divide_by_factors(g.dot(rotation), f, _SERIAL)[0] if is_found else None


def _well_conditioned(first: Floats, second: Floats) -> Floats | None:
    """Take the middle root by one eigendecomposition, unless that would lose half the digits."""
    unit = max(first.max(), second.max()) or 1.0
    first, second = first / unit, second / unit
    try:
        factor = np.linalg.cholesky(first)
    except np.linalg.LinAlgError:
        return None
    squares, axes = np.linalg.eigh(factor.T @ second @ factor)
    is_flat = factor.diagonal() ** 2 < 1e-8 * first.diagonal()
    if is_flat.any() or squares[0] <= max(1e-8 * squares[-1], 1e-200):
        return None
    half = np.linalg.solve(factor.T, axes * squares**0.25)
    return np.asarray(half @ half.T)


def _of_any_rank(first: Floats, second: Floats) -> Floats:
    factor, other = _factor(first), _factor(second)
    # Householder's method keeps the digits of small rows if they come last.
    order = np.argsort(-np.diag(first))
    basis, triangle = np.linalg.qr(factor[order])
    basis = basis[np.argsort(order)]
    # The middle root is taken from a factor, since the product would square its condition number.
    product = factor.T @ other
    left, singular, _ = np.linalg.svd(product, full_matrices=False)
    if len(singular) and singular[-1] < 1e-8 * singular[0]:
        # The slower QR iteration keeps the digits of small singular values too.
        left, singular, _ = linalg.svd(product, full_matrices=False, lapack_driver="gesvd")
    half = basis @ linalg.solve_triangular(triangle, left * np.sqrt(singular), trans="T")
    is_singular = len(triangle) < len(first)
    # An `Affine` reports a matrix that has overflowed.
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(half @ half.T + is_singular * (np.eye(len(first)) - basis @ basis.T))


def _factor(covariance: Floats) -> Floats:
    """Return an F of full column rank with ``F F' = covariance``, its largest columns first.

    The rank is that of the correlations, so a feature in small units is not taken for rounding.
    """
    deviations = np.sqrt(np.diag(covariance))
    units = np.where(deviations > 0, deviations, 1)
    variances, axes = np.linalg.eigh(covariance / units / units[:, None])
    varies = variances > len(variances) * np.finfo(np.float64).eps * variances[-1]
    factor = deviations[:, None] * axes[:, varies] * np.sqrt(variances[varies])
    triangle, pivots = linalg.qr(factor.T, mode="r", pivoting=True)
    return np.asarray(triangle.T[np.argsort(pivots)])
