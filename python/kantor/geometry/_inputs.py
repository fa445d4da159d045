"""The kinds of argument that several functions of this layer take."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kantor._arrays import ArrayLike, Floats
from kantor._gaussian import bures
from kantor._host import Given, native_call, normalised


def read_measures(
    clouds: Sequence[ArrayLike], masses: Sequence[ArrayLike] | None, **others: ArrayLike | None
) -> tuple[Given, list[Floats], list[Floats]]:
    """Read clouds of any sizes in one space, and masses that have positive totals."""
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
    return given, points, [_masses(given, s, len(cloud)) for s, cloud in enumerate(points)]


def _masses(given: Given, index: int, length: int) -> Floats:
    name = f"masses[{index}]"
    if given.inputs.arrays[name] is not None and (masses := given[name]).shape == (length,):
        least, most = masses.item(masses.argmin()), masses.item(masses.argmax())
        if least >= 0 and most > 0:
            return masses
    # This gives the default, or words the error.
    return given.shares(name, length, f"samples of clouds[{index}]")


def read_factors(given: Given, name: str, leading: tuple[int, ...], dims: int) -> Floats:
    """Check covariance matrices, or variances on a line, and return square factors."""
    matrices, shape = given[name], (*leading, dims, dims)
    if matrices.shape != shape and not (dims == 1 and matrices.shape == leading):
        raise ValueError(f"{name} must have shape {shape}, got {matrices.shape}")
    precision = given.inputs.precisions[name]
    return bures.factors(matrices.reshape(shape), dims, precision, name, native_call(None))


def read_rows(given: Given, dims: int) -> Floats:
    """Return ``points`` as a matrix with a row for each."""
    points = given["points"]
    if dims > 1 and points.shape[-1:] != (dims,):
        raise ValueError(f"points must have shape (..., {dims}), got {points.shape}")
    return np.ascontiguousarray(points.reshape(-1, dims))


def read_stack(given: Given, name: str) -> Floats:
    """Return histograms along the first axis, each scaled to total 1."""
    stack = given[name]
    if stack.ndim < 2 or stack.size == 0:
        raise ValueError(f"{name} must be a non-empty stack, of shape (k, ...), got {stack.shape}")
    return normalised(stack, name, stacked=True)
