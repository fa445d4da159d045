"""The Bures geometry of covariances, through their factors.

For ``A = F F'`` and ``B = G G'`` the distance is the least ``|F - G Q|`` over orthogonal Q. Unlike
``tr A + tr B - 2 tr sqrt(AB)`` that does not cancel, and it needs no inverse and no eigenvector.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kantor import _arrays, _checks, _native
from kantor._arrays import Floats
from kantor._gaussian import alignment

#: The most matrix entries that are gathered at a time for the native kernel.
_CHUNK = 2**19


def variances(covariances: NDArray[Any], name: str) -> Floats:
    """Check a stack whose last axis is 1, and return it without that axis."""
    result: Floats = _arrays.as_float64(covariances[..., 0])
    if result.size and not 0 <= result.min() <= result.max() < np.inf:
        _checks.finite(result, name)
        _checks.refuse(result, result < 0, name, "has a negative variance")
    return result


def tolerance(dims: int, precision: float) -> float:
    """Return the error allowed in an entry of a covariance, as a share of its greatest variance."""
    return min(1e-13 + 8 * dims * precision, 0.05)


def factors(
    covariances: NDArray[Any], dims: int, precision: float, name: str, call: _native.Call
) -> Floats:
    """Check a stack and return square factors, whose columns past the rank are zero."""
    if covariances.shape[-1] == 1:
        covariances = variances(covariances, name)[..., None] * np.eye(dims)
    matrices = _arrays.as_float64(covariances)
    result, are_valid = _native.factor_covariances(matrices, tolerance(dims, precision), call)
    if not are_valid:
        _checks.finite(covariances, name)
        index = np.argwhere(np.isnan(result[..., 0, 0]))[0]
        matrix = matrices[tuple(index)]
        with np.errstate(over="ignore"):
            asymmetry = np.abs(matrix - matrix.T).max()
        where = f"{name}{index.tolist()}" if result.size > dims * dims else name
        raise ValueError(
            f"{name} must be symmetric and positive semidefinite: {where} differs from its "
            f"transpose by {asymmetry:.3g}, and its least eigenvalue is "
            f"{np.linalg.eigvalsh(matrix / 2 + matrix.T / 2)[0]:.3g}"
        )
    return result


def distances(f: Floats, g: Floats, call: _native.Call) -> Floats:
    """Return the distances between all pairs from two stacks of factors, as ``(..., n, m)``."""
    return alignment.distances(f[..., :, None, :, :], g[..., None, :, :, :], call)


def some_distances(f: Floats, g: Floats, wanted: NDArray[np.bool_], call: _native.Call) -> Floats:
    """Return the entries of `distances` that a mask selects."""
    result, measure = np.empty(wanted.shape), partial(alignment.distances, call=call)
    alignment.fill(result, wanted, measure, f[..., :, None, :, :], g[..., None, :, :, :], _CHUNK)
    return result[wanted]


def deviations(f: Floats) -> Floats:
    """Return the standard deviation of each coordinate."""
    return np.asarray(np.sqrt(np.einsum("...ij,...ij->...i", f, f)))


def lower_bounds(f: Floats, g: Floats, call: _native.Call) -> Floats:
    """Bound `distances` from below, in the time of one matrix root for each factor.

    By Hoelder's inequality, ``tr sqrt(AB) <= sqrt(tr(sqrt(A) sqrt(B)))`` where the traces are 1.
    """
    sizes, roots = [], []
    for side in (f, g):
        size, flat = _arrays.polar(side.reshape(*side.shape[:-2], -1))
        stack = flat.reshape(-1, *side.shape[-2:])
        # The symmetric root is the factor that lies nearest to the identity.
        rotations = alignment.rotations(np.eye(side.shape[-1]), stack, call)
        roots.append((stack @ rotations).reshape(flat.shape))
        sizes.append(size)
    # The margin covers rounding in the roots.
    overlap = np.sqrt(np.abs(roots[0] @ roots[1].mT) + 1e-7).clip(0, 1)
    first, second = sizes[0], sizes[1].mT
    return np.asarray(np.hypot(first - second, np.sqrt(2 - 2 * overlap) * first**0.5 * second**0.5))


def covariance_gradient(f: Floats, gradient: Floats, call: _native.Call) -> Floats:
    """Turn a gradient in F into the symmetric S, with ``2 S F = gradient``, in ``F F'``.

    A change that raises the rank has an infinite slope, and is given none.
    """
    if f.shape[-1] <= _native.MOST_ITERATED_DIMS:
        result, are_regular = _native.divide_by_factors(gradient, f, call)
        if are_regular:
            return result / 2
    is_used = f.any(axis=-2, keepdims=True)
    if is_used.all():
        result = np.linalg.solve(f.mT, gradient.mT)
    else:
        basis, triangle = np.linalg.qr(f)
        basis *= is_used
        identity = np.eye(f.shape[-1])
        on_range = gradient @ np.linalg.solve(triangle + identity * ~is_used, basis.mT)
        result = on_range + on_range.mT @ (identity - basis @ basis.mT)
    return np.asarray((result + result.mT) / 4)
