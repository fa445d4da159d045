"""Sets of quadratic forms: the projection on each, and its derivative."""

from __future__ import annotations

from typing import Protocol

import numpy as np
from scipy.linalg import eigh, qr

from kantor._arrays import Floats
from kantor.robust._bundle import Move, Moves
from kantor.robust._displacements import Displacements

# An eigenvalue this near to 0 or 1 is there but for rounding.
_EDGE = 1e-14
# The unused eigenvectors that are followed too, and the share of all dimensions up to which
# following is faster than finding them all.
_SPARE_VECTORS, _MOST_FOLLOWED = 6, 0.6


class Form(Move, Protocol):
    """The nearest form of a set to a symmetric matrix."""

    def root(self) -> Floats:
        """Return R such that ``R @ R.T`` is the form, less any negative eigenvalues."""

    def squares(self, moves: Displacements) -> Floats:
        """Return the form's value at each displacement."""

    def follow(self, matrix: Floats) -> Form:
        """Return a form that is about the nearest to a matrix, which is close to this one's."""


class Forms(Moves, Protocol):
    """A convex set of positive semi-definite matrices."""

    def project(self, array: Floats) -> Form:
        """Return the nearest of them."""


class FrobeniusBall:
    """The forms of Frobenius norm at most 1."""

    def project(self, array: Floats) -> Form:
        return _Rescaled(array)

    def worst_case(self, moment: Floats) -> float:
        return float(np.linalg.norm(moment))


class _Rescaled:
    """Moments are positive semi-definite, so the best of the whole ball is so too."""

    def __init__(self, matrix: Floats) -> None:
        self.norm = max(float(np.linalg.norm(matrix)), 1.0)
        self.array = matrix / self.norm

    def root(self) -> Floats:
        values, vectors = np.linalg.eigh(self.array)
        return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))

    def squares(self, moves: Displacements) -> Floats:
        return moves.squares(self.array)

    def follow(self, matrix: Floats) -> Form:
        return _Rescaled(matrix)

    def curvature(self, moments: Floats, weights: Floats) -> Floats:
        flat = moments.reshape(len(moments), -1)
        flat = flat - weights @ flat
        radial = flat @ self.array.ravel()
        return np.asarray((flat @ flat.T - np.outer(radial, radial)) / self.norm)


class Fantope:
    """The convex hull of the projections of one rank: eigenvalues in [0, 1] that add up to it."""

    def __init__(self, rank: int) -> None:
        self.rank = rank

    def project(self, array: Floats) -> Form:
        return _Clipped(array, self.rank)

    def worst_case(self, moment: Floats) -> float:
        return float(np.linalg.eigvalsh(moment)[-self.rank :].sum())


class _Clipped:
    """The eigenvalues are shifted, then clipped to [0, 1].

    With an orthonormal `basis`, the matrix is taken within its span.
    """

    def __init__(self, matrix: Floats, rank: int, basis: Floats | None = None) -> None:
        within = matrix if basis is None else basis.T @ (matrix @ basis)
        # NumPy's would work in double precision for a matrix in single.
        values, vectors = eigh(within, driver="evd", check_finite=False)
        self.rank, self.vectors = rank, vectors if basis is None else basis @ vectors
        self.values = values.astype(np.float64) - values[-rank]
        self.clipped = clip_to_total(self.values, rank)
        self.used = slice(np.count_nonzero(self.clipped == 0), None)
        root = self.root()
        self.array: Floats = root @ root.T

    def root(self) -> Floats:
        scales = np.sqrt(self.clipped[self.used], dtype=self.vectors.dtype)
        return np.asarray(self.vectors[:, self.used] * scales)

    def squares(self, moves: Displacements) -> Floats:
        projected = moves.times(self.root())
        return np.asarray(np.einsum("ij,ij->i", projected, projected))

    def follow(self, matrix: Floats) -> Form:
        # One step of a block Krylov method keeps up with the leading eigenvectors.
        width = round(1.1 * np.count_nonzero(self.clipped)) + _SPARE_VECTORS
        if 2 * width > _MOST_FOLLOWED * len(matrix):
            return _Clipped(matrix, self.rank)
        leading = self.vectors[:, -width:]
        span = np.hstack([leading, matrix @ leading])
        return _Clipped(matrix, self.rank, qr(span, mode="economic", check_finite=False)[0])

    def curvature(self, moments: Floats, weights: Floats) -> Floats:
        # In the eigenvectors' basis, J multiplies each entry by a divided difference of the
        # clipping. That is zero between two unused vectors, so only the used columns are formed.
        used, count, dims = self.used, len(moments), len(self.values)
        columns = (moments.reshape(-1, dims) @ self.vectors[:, used]).reshape(count, dims, -1)
        turned = self.vectors.T @ (columns - np.tensordot(weights, columns, 1))
        is_free = (self.clipped > 0) & (self.clipped < 1 - _EDGE)
        apart = self.values[:, None] - self.values[used]
        slopes = np.outer(is_free, is_free[used]).astype(float)
        rise = self.clipped[:, None] - self.clipped[used]
        np.divide(rise, apart, out=slopes, where=np.abs(apart) > 1e-9)
        slopes[: used.start] *= 2
        flat = (turned * np.sqrt(slopes.clip(0))).reshape(count, -1)
        # The shift takes out the mean of the free eigenvalues.
        traces = turned[:, used].diagonal(axis1=1, axis2=2) @ is_free[used]
        return np.asarray(flat @ flat.T - np.outer(traces, traces) / max(is_free.sum(), 1))


def clip_to_total(values: Floats, total: int) -> Floats:
    """Shift values and clip them to [0, 1], so that they add up to a total.

    They must be measured from the `total`-th greatest, which the shift is within 1 of.
    """
    near = values.clip(-2, 2)
    # The sum is piecewise linear in the shift, and its slope changes by 1 at each knot.
    knots = np.concatenate([near, near - 1])
    order = np.argsort(-knots)
    slopes = np.where(order < len(near), 1, -1).cumsum()
    sums = np.append(0, np.cumsum(slopes[:-1] * -np.diff(knots[order])))
    clipped = (near - np.interp(total, sums, knots[order])).clip(0, 1)
    return np.where(clipped < _EDGE, 0, clipped)


def second_moment(vectors: Floats, weights: Floats) -> Floats:
    """Add up the outer products of the rows, by weights that are not negative."""
    scaled = vectors * np.sqrt(weights)[:, None]
    return scaled.T @ scaled
