"""The orthogonal Q that brings one covariance factor nearest to another: ``min |F - G Q|``.

Q is the polar factor of ``G'F``. Arguments are stacks of square factors from Cholesky's method with
pivoting, whose leading axes broadcast. A native iteration takes the pairs that are small and well
conditioned, and leaves the others to LAPACK.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from kantor import _native
from kantor._arrays import Floats
from kantor._operation import owners

# Above this, eigenvalues alone take less time than the iteration.
_MOST_ITERATED_DISTANCE_DIMS = 80

# So many matrix entries at a time keep the temporaries in the cache.
_CHUNK = 2**15


def distances(f: Floats, g: Floats, call: _native.Call) -> Floats:
    """Return the least ``|F - G Q|`` of each pair."""
    if f.shape[-1] > _MOST_ITERATED_DISTANCE_DIMS:
        result, are_found = np.full(np.broadcast_shapes(f.shape, g.shape)[:-2], np.nan), False
    else:
        result, are_found = _native.bures_distances(f, g, call)
    if not are_found:
        fill(result, np.isnan(result), lambda f, g: _decomposed_distances(f, g, call), f, g)
    return result


def rotations(f: Floats, g: Floats, call: _native.Call) -> Floats:
    """Return the Q of each pair."""
    if f.shape[-1] > _native.MOST_ITERATED_DIMS:
        result = np.empty(np.broadcast_shapes(f.shape, g.shape))
        fill(result, np.ones(result.shape[:-2], bool), _rotations_by_square, f, g)
        return result
    result, are_found = _native.align_factors(f, g, call)
    if not are_found:
        fill(result, np.isnan(result[..., 0, 0]), lambda f, g: Alignment(f, g).rotation, f, g)
    return result


def fill(
    result: Floats,
    wanted: NDArray[np.bool_],
    function: Callable[[Floats, Floats], Floats],
    f: Floats,
    g: Floats,
    chunk: int = _CHUNK,
) -> None:
    """Write a function of the pairs that a mask selects, a few at a time, to a contiguous array."""
    dims, places = f.shape[-1], np.flatnonzero(wanted)
    rows, cols = (owners(side.shape[:-2], wanted.shape)[wanted] for side in (f, g))
    f, g = f.reshape(-1, dims, dims), g.reshape(-1, dims, dims)
    flat = result.reshape(wanted.size, *result.shape[wanted.ndim :])
    step = 1 + chunk // dims**2
    for start in range(0, len(places), step):
        part = slice(start, start + step)
        flat[places[part]] = function(f[rows[part]], g[cols[part]])


def _decomposed_distances(f: Floats, g: Floats, call: _native.Call) -> Floats:
    unit = _unit(f, g)
    f, g = f / unit, g / unit
    product = g.mT @ f
    is_regular = _inverse_condition(f, g) > 1e-4
    # The eigenvalues of the square take the least time, but blur small singular values.
    regular = product[is_regular]
    values = np.empty(product.shape[:2])
    values[is_regular] = np.sqrt(np.abs(np.linalg.eigvalsh(regular.mT @ regular)))
    values[~is_regular] = np.linalg.svdvals(product[~is_regular])
    blur = is_regular * values[:, -1] ** 2 / (values[:, 0] + 1e-100)

    traces = _squared_norm(f) + _squared_norm(g)
    squares = traces - 2 * values.sum(axis=-1)
    # Where that loses four digits, the difference itself is measured.
    if (close := squares < 1e-4 * (traces + blur)).any():
        f, g = f[close], g[close]
        squares[close] = _squared_norm(f - g @ rotations(f, g, call))
    return np.asarray(unit[:, 0, 0] * np.sqrt(squares))


def _rotations_by_square(f: Floats, g: Floats) -> Floats:
    unit = _unit(f, g)
    f, g = f / unit, g / unit
    identity, product = np.eye(f.shape[-1]), g.mT @ f
    failed = _inverse_condition(f, g) <= 1e-3
    product[failed] = identity
    squares, axes = np.linalg.eigh(product.mT @ product)
    floor = 1e-8 * squares[:, -1:]
    failed |= squares[:, 0] <= floor[:, 0]
    result: Floats = product @ axes / np.sqrt(np.maximum(squares, floor))[:, None] @ axes.mT
    # One step of Newton and Schulz restores the orthogonality that the square has lost.
    result = result @ (1.5 * identity - result.mT @ result / 2)
    # It is a few digits less precise, which would show in a very small difference.
    traces = _squared_norm(f) + _squared_norm(g)
    failed |= traces - 2 * np.einsum("kij,kij->k", product, result) <= 1e-8 * traces
    if failed.any():
        result[failed] = Alignment(f[failed], g[failed]).rotation
    return result


def _inverse_condition(f: Floats, g: Floats) -> Floats:
    """Estimate the least singular value of ``G'F`` over the greatest, from the pivoted columns."""
    firsts, lasts = (
        np.sqrt(np.vecdot(f[..., k], f[..., k]) * np.vecdot(g[..., k], g[..., k])) for k in (0, -1)
    )
    return np.asarray(lasts / (firsts + 1e-50))


def _unit(f: Floats, g: Floats) -> Floats:
    """Return a power of two for each pair, in which products of its factors stay in range."""
    # Pivoting leaves the greatest entry in the first column.
    size = np.maximum(np.abs(f[..., :1]), np.abs(g[..., :1])).max(axis=1, keepdims=True)
    return np.asarray(np.ldexp(1.0, np.frexp(size)[1]))


def _squared_norm(matrices: Floats) -> Floats:
    return np.asarray(np.einsum("kij,kij->k", matrices, matrices))


class Alignment:
    """The rotations Q by a singular value decomposition, which also gives their derivative."""

    def __init__(self, f: Floats, g: Floats) -> None:
        unit = _unit(f, g)
        self._f, self._g = f / unit, g / unit
        self._u, self._singular_values, self._vt = np.linalg.svd(self._g.mT @ self._f)
        self.rotation: Floats = self._u @ self._vt
        self.rotation[(f == g).all(axis=(1, 2))] = np.eye(f.shape[-1])

    def pull_back(self, gradient: Floats) -> tuple[Floats, Floats]:
        """Turn a gradient in ``G Q`` into gradients in F and G.

        The derivative of Q divides by sums of singular values, so repeated ones do no harm.
        """
        sums = self._singular_values[:, :, None] + self._singular_values[:, None, :]
        inner = self._u.mT @ self._g.mT @ gradient @ self._vt.mT
        spin = np.divide(inner - inner.mT, sums, out=np.zeros_like(sums), where=sums > 0)
        in_product = self._u @ spin @ self._vt
        return self._g @ in_product, gradient @ self.rotation.mT + self._f @ in_product.mT
