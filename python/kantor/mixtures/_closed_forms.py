"""f-divergences between Gaussians, as sums of terms that are never negative."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Floats

_BLOCK_ENTRIES = 2**15
_FEW_ENTRIES = 2**11


@dataclass(frozen=True)
class Normals:
    """Gaussians with block-diagonal covariances: one full block, or a block for each coordinate.

    Means have the shape ``(..., k, blocks, size, 1)``, and the matrices ``(..., k, blocks, size,
    size)``. The factors are Cholesky's.
    """

    means: Floats
    covariances: Floats
    factors: Floats

    def pick(self, *index: slice | None) -> Normals:
        """Index the axis of the components."""
        parts = self.means, self.covariances, self.factors
        return Normals(*(part[(..., *index, *[slice(None)] * 3)] for part in parts))

    def gather(self, batch: tuple[int, ...], *index: NDArray[np.intp]) -> Normals:
        """Index the axes of a batch that these broadcast to, and that of the components."""
        parts = self.means, self.covariances, self.factors
        return Normals(*(np.broadcast_to(part, batch + part.shape[-4:])[index] for part in parts))


def all_pairs(
    formula: Callable[[Normals, Normals], Floats], first: Normals, second: Normals
) -> Floats:
    """Return the matrix of a formula, a few columns at a time to save memory."""
    rows = first.pick(slice(None), None)
    step = 1 + _BLOCK_ENTRIES // max(first.factors.size, 1)
    with np.errstate(over="ignore"):
        blocks = [
            formula(rows, second.pick(None, slice(start, start + step)))
            for start in range(0, second.means.shape[-4], step)
        ]
    return np.concatenate(blocks, axis=-1)


def kl(first: Normals, second: Normals) -> Floats:
    """Return KL(first | second)."""
    whitener = np.linalg.inv(second.factors)
    shift = _squared_norm(whitener @ (first.means - second.means))
    return (shift + _mismatch(first.factors, second.factors, whitener)) / 2


def kl_matrix(first: Normals, second: Normals) -> Floats:
    """Return `kl` for all pairs, without a matrix product for each.

    The textbook formula does that, but cancels. Where it loses four digits, `kl` is used.
    """
    if first.factors.size * second.means.shape[-4] <= _FEW_ENTRIES:
        return all_pairs(kl, first, second)
    whitener = np.linalg.inv(second.factors)
    dims = math.prod(first.means.shape[-3:])
    rows, cols = (
        2 * _flat(np.log(np.linalg.diagonal(s.factors))[..., None]) for s in (first, second)
    )
    with np.errstate(over="ignore", invalid="ignore"):
        result = _traces(first.factors, whitener) - dims + _shifts(first, second, whitener)
        result += cols.sum(axis=-1)[..., None, :] - rows.sum(axis=-1)[..., None]
        size = _traces(np.abs(first.factors), np.abs(whitener)) + dims
        size += np.abs(cols).sum(axis=-1)[..., None, :] + np.abs(rows).sum(axis=-1)[..., None]
        doubtful = np.argwhere(~(result > 1e-4 * size))
        result /= 2
        step = 1 + _BLOCK_ENTRIES // math.prod(first.factors.shape[-3:])
        for start in range(0, len(doubtful), step):
            *problems, i, j = doubtful[start : start + step].T
            pairs = (
                side.gather(result.shape[:-2], *problems, k)
                for side, k in ((first, i), (second, j))
            )
            result[(*problems, i, j)] = kl(*pairs)
    return np.asarray(result)


def _flat(blocks: Floats) -> Floats:
    return blocks.reshape(*blocks.shape[:-3], math.prod(blocks.shape[-3:]))


def _traces(factors: Floats, whitener: Floats) -> Floats:
    """Return ``|whitener[j] @ factors[i]| ** 2`` for all pairs."""
    return _flat(factors @ factors.mT) @ _flat(whitener.mT @ whitener).mT


def _shifts(first: Normals, second: Normals, whitener: Floats) -> Floats:
    """Return the squared Mahalanobis distances between the means of all pairs."""
    columns = np.moveaxis(first.means[..., None, :, :, :, 0], -3, -1).copy()
    step = 1 + _BLOCK_ENTRIES // max(columns.size, 1)
    parts = []
    for start in range(0, second.means.shape[-4], step):
        part: tuple[Any, ...] = (..., slice(start, start + step), *[slice(None)] * 3)
        whitened = whitener[part] @ (columns - second.means[part])
        parts.append(np.einsum("...jbki,...jbki->...ij", whitened, whitened))
    return np.concatenate(parts, axis=-1)


def hellinger(first: Normals, second: Normals) -> Floats:
    """Return the squared Hellinger distance.

    Bhattacharyya's distance is the mean KL divergence of the two Gaussians from the one with the
    mean of their parameters. Computed so, it has no difference of log determinants.
    """
    middle = np.linalg.cholesky(first.covariances / 2 + second.covariances / 2)
    whitener = np.linalg.inv(middle)
    shift = _squared_norm(whitener @ (first.means - second.means))
    mismatch = sum(_mismatch(side.factors, middle, whitener) for side in (first, second))
    return np.asarray(-np.expm1(-shift / 8 - mismatch / 4))


def separation(first: Normals, second: Normals) -> Floats:
    """Return the Mahalanobis distance where the covariances are equal, and NaN elsewhere."""
    whitener = np.linalg.inv(second.factors)
    shift = _squared_norm(whitener @ (first.means - second.means))
    are_equal = _mismatch(first.factors, second.factors, whitener) < 1e-26
    return np.where(are_equal, np.sqrt(shift), np.nan)


def total_variation(shift: Floats, ratio: Floats | float) -> Floats:
    """Return the total variation between ``N(0, ratio**2)`` and ``N(shift, 1)``.

    The ratio is at most 1 and the shift at least 0. The narrow density is the greater between the
    two points where they cross, and the result is the mass that it has there in excess.
    """
    from scipy.special import erf, ndtr

    # Beyond these bounds the result is 1 to rounding.
    shift, ratio = np.minimum(shift, 100), np.maximum(ratio, 1e-100)
    log_ratio, narrowing = np.log(ratio), (1 - ratio) * (1 + ratio)
    reach = ratio * shift + np.sqrt(shift**2 - 2 * log_ratio * narrowing)
    with np.errstate(divide="ignore", invalid="ignore"):
        lower, upper = -reach / narrowing, (shift**2 - 2 * log_ratio) / reach
    below_lower, below_upper = (ndtr(z) - ndtr(ratio * z - shift) for z in (lower, upper))
    excess = (below_upper - below_lower).clip(0, 1)
    return np.asarray(np.where(ratio == 1, erf(shift / np.sqrt(8)), excess))


def _mismatch(factors: Floats, reference: Floats, whitener: Floats) -> Floats:
    """Return ``tr(W W') - d - log det(W W')`` for the triangular ``W = whitener @ factors``."""
    log_ratios = 2 * np.log(np.linalg.diagonal(factors) / np.linalg.diagonal(reference))
    on_diagonal = np.einsum("...ij->...", np.expm1(log_ratios) - log_ratios)
    return np.asarray(on_diagonal + _squared_norm(np.tril(whitener @ (factors - reference), -1)))


def _squared_norm(blocks: Floats) -> Floats:
    return np.asarray(np.einsum("...ijk,...ijk->...", blocks, blocks))
