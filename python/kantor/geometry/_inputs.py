"""The arguments of functions that work on the host, in doubles, and have no gradient."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from kantor import _arrays, _checks, _native
from kantor._arrays import Array, ArrayLike, Floats
from kantor._libraries import Inputs, library_of
from kantor._problem import Problem


class Given:
    """Reads the arrays of one call, and returns results in their library and float width."""

    def __init__(self, **arguments: ArrayLike | None) -> None:
        self.inputs = Inputs(**arguments)

    def __getitem__(self, name: str) -> Floats:
        """Return an argument as finite doubles, which may be the caller's own memory."""
        array = self.inputs.arrays[name]
        if array is None:
            raise TypeError(f"{name} must be an array of real numbers, got None")
        if getattr(array, "requires_grad", False) and sys.modules["torch"].is_grad_enabled():
            raise TypeError(f"this function has no gradient in {name}; pass {name}.detach()")
        result: Floats = _arrays.as_float64(library_of(array).to_numpy(array))
        if not np.isfinite(result).all():
            _checks.finite(result, name)
        return result

    def cloud(self, name: str) -> Floats:
        """Return one cloud, of shape ``(n, d)``."""
        points = self[name]
        if points.ndim not in (1, 2):
            raise ValueError(f"{name} must have shape (n,) or (n, d), got {points.shape}")
        return points.reshape(_checks.cloud_shape(points, name))

    def clouds(self) -> tuple[Floats, Floats]:
        """Return ``x`` and ``y``, which lie in one space."""
        x, y = self.cloud("x"), self.cloud("y")
        if x.shape[1] != y.shape[1]:
            raise ValueError(f"x has {x.shape[1]} coordinates per point and y has {y.shape[1]}")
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
    _checks.refuse(masses, masses < 0, name, "has a negative weight")
    axes = tuple(range(stacked, masses.ndim))
    peaks = masses.max(axis=axes, keepdims=True, initial=0)
    if not peaks.all():
        where = f"[{peaks.argmin()}]" if stacked else ""
        raise ValueError(f"{name}{where} must have a positive total, got 0")
    scaled: Floats = masses / peaks
    scaled /= scaled.sum(axis=axes, keepdims=True)
    return scaled


def read_measures(
    clouds: Sequence[ArrayLike], masses: Sequence[ArrayLike] | None, **others: ArrayLike | None
) -> tuple[Given, list[Floats], list[Floats]]:
    """Read clouds of any sizes in one space, with their masses scaled to total 1."""
    if not hasattr(clouds, "__len__") or len(clouds) == 0:
        raise ValueError(f"clouds must be a sequence of one or more clouds, got {clouds!r}")
    masses = [None] * len(clouds) if masses is None else masses
    if not hasattr(masses, "__len__") or len(masses) != len(clouds):
        raise ValueError(f"masses must hold an array for each of the {len(clouds)} clouds")
    named = {f"clouds[{s}]": cloud for s, cloud in enumerate(clouds)}
    given = Given(**named, **{f"masses[{s}]": mass for s, mass in enumerate(masses)}, **others)
    points = [given.cloud(name) for name in named]
    if len(dims := {cloud.shape[1] for cloud in points}) > 1:
        raise ValueError(f"clouds must have one number of coordinates, got {sorted(dims)}")
    shares = [
        given.shares(f"masses[{s}]", len(cloud), f"samples of clouds[{s}]")
        for s, cloud in enumerate(points)
    ]
    return given, points, shares


def unit_of(points: Floats) -> float:
    """Return a power of two near a cloud's extent, in which squared distances stay in range."""
    return float(np.ldexp(1.0, np.frexp(np.ptp(points, axis=0).max())[1]))


def native_call(threads: int | None) -> _native.Call:
    """Return the arguments of a native function that takes no weights."""
    problem = Problem((), 1, 1, 0.0)
    problem.set_options(None, threads, False)
    return problem.native_call((), {"a": None, "b": None})


def generator(rng: Any) -> np.random.Generator:
    """Return the generator for a seed."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise TypeError(f"rng must be a seed or a numpy.random.Generator, got {rng!r}") from None


def choice(value: object, name: str, known: Sequence[str]) -> str:
    """Return one of the known words."""
    if not isinstance(value, str) or value not in known:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, known))}, got {value!r}")
    return value
