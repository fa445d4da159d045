"""Histograms on a regular grid, posed as weights on the grid's cells."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from kantor import _checks
from kantor._arrays import Floats
from kantor._libraries import Inputs
from kantor._operation import Shape
from kantor._problem import Problem, weight_precision


def grid_problem(
    inputs: Inputs, p: object, metric: object, spacing: object, ndim: object
) -> Problem:
    """Read the shape of a problem on ``a`` and ``b``; flatten them, and add the cells as points."""
    arrays = inputs.arrays
    shape = _spatial_shape(arrays["a"], arrays["b"], ndim)
    cells = _checks.size(math.prod(shape), "a", "cells")
    if not isinstance(metric, str) or metric not in ("euclidean", "cityblock"):
        raise ValueError(f"metric must be 'euclidean' or 'cityblock' on a grid, got {metric!r}")
    power = _checks.number(p, "p", least=1.0)
    batches = {}
    for name in "ab":
        batches[name] = tuple(arrays[name].shape)[: -len(shape)]
        arrays[name] = arrays[name].reshape(*batches[name], cells)
    batch = _checks.broadcast(**batches)
    centres = _kept_centres if cells <= _MOST_KEPT_CELLS else _centres
    arrays["x"] = arrays["y"] = centres(shape, tuple(_steps(spacing, shape)))
    return Problem(batch, cells, cells, weight_precision(inputs), metric, power, grid=shape)


def _spatial_shape(a: Any, b: Any, ndim: object) -> Shape:
    for name, array in (("a", a), ("b", b)):
        if array is None or array.ndim == 0:
            raise ValueError(f"{name} must be an array with a mass for each cell, got {array!r}")
    axes = max(a.ndim, b.ndim) if ndim is None else _checks.count(ndim, "ndim")
    if ndim is not None and axes > min(a.ndim, b.ndim):
        raise ValueError(f"ndim is {axes}, but {_shapes(a, b)}")
    shape = tuple(a.shape)[-axes:]
    if shape != tuple(b.shape)[-axes:]:
        advice = "; pass ndim if leading axes are a batch" if ndim is None else ""
        raise ValueError(f"a and b must lie on the same grid, but {_shapes(a, b)}{advice}")
    return shape


def _shapes(a: Any, b: Any) -> str:
    return f"a has shape {tuple(a.shape)} and b has shape {tuple(b.shape)}"


def _steps(spacing: Any, shape: Shape) -> list[float]:
    is_sequence = isinstance(spacing, tuple | list) or getattr(spacing, "ndim", 0) > 0
    given = list(spacing) if is_sequence else [spacing] * len(shape)
    if len(given) != len(shape):
        raise ValueError(
            f"spacing must be one number, or one for each of the {len(shape)} spatial axes, "
            f"got {spacing!r}"
        )
    steps = []
    for axis, step in enumerate(given):
        steps.append(_checks.number(step, "spacing", strict=True))
        if steps[axis] * (shape[axis] - 1) == math.inf:
            raise ValueError(
                f"spacing is too large for the grid's extent to be finite: {spacing!r}"
            )
    return steps


def _centres(shape: Shape, steps: tuple[float, ...]) -> Floats:
    """Return the cells' coordinates along the axes that have more than one."""
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    if not axes:
        return np.zeros((1, 1))
    sizes = [shape[axis] for axis in axes]
    centres = np.empty((*sizes, len(axes)))
    for dim, axis in enumerate(axes):
        centres[..., dim].swapaxes(dim, -1)[...] = np.arange(shape[axis]) * steps[axis]
    return centres.reshape(-1, len(axes))


# Building a small grid takes a third of the time of its solve. No caller sees or changes the array.
_kept_centres = functools.lru_cache(maxsize=16)(_centres)
_MOST_KEPT_CELLS = 1024
