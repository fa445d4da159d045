"""The optimal map between two Gaussians."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from kantor._arrays import Floats


class Affine:
    """The map ``x -> end + (x - start) @ matrix``."""

    def __init__(self, start: Floats, matrix: Floats, end: Floats) -> None:
        self.start = start
        self.matrix = matrix
        self.end = end

    @property
    def offset(self) -> Floats:
        """The image of the origin."""
        return self.end - self.start @ self.matrix

    def __call__(self, points: Floats) -> Floats:
        moved = (points - self.start) @ self.matrix
        moved += self.end
        return moved


def gaussian_map_matrix(first: Floats, second: Floats) -> Floats:
    """Return the symmetric A for which ``x -> m2 + A (x - m1)`` is optimal between two Gaussians.

    For covariances S and T it is ``S^-1/2 (S^1/2 T S^1/2)^1/2 S^-1/2``, so that ``A S A = T``.
    A direction in which S does not vary is left as it is, and the rest is mapped to the projection
    of T on the range of S.
    """
    matrix = _well_conditioned(first, second)
    return _of_any_rank(first, second) if matrix is None else matrix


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
