"""The arguments of functions that work on the host, in doubles, and have no gradient."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from kantor import _arrays, _checks, _native
from kantor._arrays import Array, ArrayLike, Floats
from kantor._libraries import NUMPY, Inputs, library_of
from kantor._problem import Problem


def finite_numbers(value: ArrayLike, name: str) -> Floats:
    """Read an array of any library as finite doubles, which may be the caller's own memory."""
    if value is None:
        raise TypeError(f"{name} must be an array of real numbers, got None")
    library = library_of(value)
    on_host = value if library is NUMPY else library.to_numpy(value)
    array: Floats = _arrays.as_float64(_arrays.as_numbers(on_host, name))
    _checks.finite(array, name)
    return array


def non_negative(value: ArrayLike, name: str) -> Floats:
    """Likewise, and refuse a negative entry."""
    array = finite_numbers(value, name)
    _checks.refuse(array, array < 0, name, "has a negative entry")
    return array


class Given:
    """Reads the arrays of one call, and returns results in their library and float width."""

    def __init__(self, **arguments: ArrayLike | None) -> None:
        self.inputs = Inputs(**arguments)

    def __getitem__(self, name: str) -> Floats:
        """Return an argument as `finite_numbers`, unless it expects a gradient."""
        array = self.inputs.arrays[name]
        if getattr(array, "requires_grad", False) and sys.modules["torch"].is_grad_enabled():
            raise TypeError(f"this function has no gradient in {name}; pass {name}.detach()")
        return finite_numbers(array, name)

    def cloud(self, name: str) -> Floats:
        """Return one cloud, of shape ``(n, d)``."""
        points = self[name]
        if points.ndim not in (1, 2):
            raise ValueError(f"{name} must have shape (n,) or (n, d), got {points.shape}")
        return points.reshape(_checks.cloud_shape(points, name))

    def clouds(self, first: str = "x", second: str = "y") -> tuple[Floats, Floats]:
        """Return two clouds that lie in one space."""
        x, y = self.cloud(first), self.cloud(second)
        if x.shape[1] != y.shape[1]:
            raise ValueError(
                f"{first} has {x.shape[1]} coordinates per point and {second} has {y.shape[1]}"
            )
        return x, y

    def shares(self, name: str, length: int, of: str) -> Floats:
        """Return weights scaled to total 1; by default equal ones."""
        if self.inputs.arrays[name] is None:
            return np.full(length, 1 / length)
        weights = self[name]
        if weights.shape != (length,):
            raise ValueError(
                f"{name} must have a weight for each of the {length} {of}, "
                f"got shape {weights.shape}"
            )
        return normalised(weights, name)

    def pair(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Return ``x``, ``y``, ``a`` and ``b`` as two probability distributions."""
        x, y = self.clouds()
        a, b = self.shares("a", len(x), "samples of x"), self.shares("b", len(y), "samples of y")
        return x, y, a, b

    def out(self, result: Any) -> Array:
        """Return a result in the caller's library and width."""
        return self.inputs.library.outward(np.asarray(result, self.inputs.dtype))


def normalised(masses: Floats, name: str, *, stacked: bool = False) -> Floats:
    """Scale non-negative masses to total 1: all together or, if `stacked`, each along axis 0."""
    if masses.min(initial=0) < 0:
        _checks.refuse(masses, masses < 0, name, "has a negative weight")
    axes = tuple(range(stacked, masses.ndim))
    peaks = masses.max(axis=axes, keepdims=True, initial=0)
    if not peaks.all():
        where = f"[{peaks.argmin()}]" if stacked else ""
        raise ValueError(f"{name}{where} must have a positive total, got 0")
    scaled: Floats = masses / peaks
    scaled /= scaled.sum(axis=axes, keepdims=True)
    return scaled


def native_call(threads: int | None) -> _native.Call:
    """Return the arguments of a native function that takes no weights."""
    problem = Problem((), 1, 1, 0.0)
    problem.set_options(None, threads, False)
    return problem.weightless_call()
