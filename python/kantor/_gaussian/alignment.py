"""The orthogonal Q that brings one covariance factor nearest to another: ``min |F - G Q|``.

Q is the polar factor of ``G'F``. Arguments are stacks of shape ``(n, d, d)``, from Cholesky's
method with pivoting.
"""

from __future__ import annotations

import math

import numpy as np

from kantor._arrays import Floats

#: In these dimensions, thirty matrix products take less time than one decomposition.
_ITERATED_DIMS = range(17, 96)

#: So many matrix entries at a time keep the temporaries in the cache.
CHUNK = 2**15
_FEW_ENTRIES = 2**9


def distances(f: Floats, g: Floats) -> Floats:
    """Return the least ``|F - G Q|`` of each pair."""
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
        squares[close] = _squared_norm(f[close] - g[close] @ rotations(f[close], g[close]))
    return np.asarray(unit[:, 0, 0] * np.sqrt(squares))


def rotations(f: Floats, g: Floats) -> Floats:
    """Return the Q of each pair."""
    # For so few entries, the checks of a quicker method take longer than it saves.
    if f.size <= _FEW_ENTRIES:
        return Alignment(f, g).rotation
    result = np.empty(f.shape)
    step = 1 + CHUNK // f.shape[-1] ** 2
    for start in range(0, len(f), step):
        part = slice(start, start + step)
        result[part] = _quick_rotations(f[part], g[part])
    return result


def _quick_rotations(f: Floats, g: Floats) -> Floats:
    unit = _unit(f, g)
    f, g = f / unit, g / unit
    dims, least, product = f.shape[-1], _inverse_condition(f, g), g.mT @ f
    if dims in _ITERATED_DIMS:
        failed = least <= 1e-5
        product[failed] = np.eye(dims)
        result = _polar(product, least[~failed].min(initial=1) / dims)
        failed |= _squared_norm(result.mT @ result - np.eye(dims)) > 1e-26
    else:
        failed = least <= 1e-3
        product[failed] = np.eye(dims)
        squares, axes = np.linalg.eigh(product.mT @ product)
        floor = 1e-8 * squares[:, -1:]
        failed |= squares[:, 0] <= floor[:, 0]
        result = product @ axes / np.sqrt(np.maximum(squares, floor))[:, None] @ axes.mT
        # One step of Newton and Schulz restores the orthogonality that the square has lost.
        result = result @ (1.5 * np.eye(dims) - result.mT @ result / 2)
    # Both are a few digits less precise, which would show in a very small difference.
    traces = _squared_norm(f) + _squared_norm(g)
    failed |= traces - 2 * np.einsum("kij,kij->k", product, result) <= 1e-8 * traces
    if failed.any():
        result[failed] = Alignment(f[failed], g[failed]).rotation
    return result


def _polar(matrices: Floats, least: float) -> Floats:
    """Drive singular values above `least` times the greatest to 1, by products alone.

    This is the scaled Newton-Schulz iteration of Chen and Chow.
    """
    dims = matrices.shape[-1]
    result = matrices / np.sqrt(_squared_norm(matrices))[:, None, None]
    while least < 1 - 1e-15:
        scale = math.sqrt(3 / (1 + least + least**2))
        least *= scale * (3 - (scale * least) ** 2) / 2
        step = (result.mT * (-(scale**3) / 2)) @ result
        step.reshape(-1, dims * dims)[:, :: dims + 1] += 1.5 * scale
        result = result @ step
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
