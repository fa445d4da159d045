"""The sliced Wasserstein distance as an operation."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from kantor import _arrays, _checks, _failures, _matched_lines
from kantor._arrays import Array, Floats
from kantor._exact import ExactDistance
from kantor._matched_lines import p_mean, p_mean_slopes
from kantor._operation import Arrays, Operation, Spec, Values, sum_to
from kantor._problem import Problem

# Projections are taken a few at a time, so that about this many numbers are held at once.
_CHUNK = 2**22

# The origin is the median of this many points.
_SAMPLE = 15


def read_directions(projections: Any, dims: int, rng: Any) -> Array:
    """Draw a number of directions, or check the given ones."""
    if isinstance(projections, numbers.Number):
        return random_directions(_checks.count(projections, "projections"), dims, rng)
    return given_directions(_arrays.as_numbers(projections, "projections"), dims)


def random_directions(count: int, dims: int, rng: Any) -> Array:
    """Draw directions uniformly from the unit sphere."""
    try:
        generator = np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise TypeError(f"rng must be a seed or a numpy.random.Generator, got {rng!r}") from None
    return _arrays.polar(generator.normal(size=(count, dims)))[1]


def given_directions(directions: Any, dims: int) -> Array:
    """Check the caller's directions, and scale them to unit length."""
    if directions.ndim != 2 or directions.shape[1] != dims or len(directions) == 0:
        raise ValueError(
            f"projections must be a count or have shape (k, {dims}), got {directions.shape}"
        )
    _checks.finite(directions, "projections")
    length, unit = _arrays.polar(_arrays.as_float64(directions))
    _checks.refuse(length[:, 0], length[:, 0] == 0, "projections", "has a direction of length zero")
    return unit


def _typical_point(x: Floats, weights: Floats | None) -> Floats:
    """Return an origin that keeps the digits of a far-off cloud, and is no outlier or padding."""
    count = min(_SAMPLE, x.shape[-2])
    sample = x[..., :count, :]
    if weights is not None:
        heavy = np.argpartition(weights, -count)[..., -count:]
        is_padding = np.take_along_axis(weights, heavy, axis=-1) == 0
        heavy = np.where(is_padding, weights.argmax(axis=-1, keepdims=True), heavy)[..., None]
        ndim = max(x.ndim, heavy.ndim)
        x = np.array(x, copy=None, ndmin=ndim)
        sample = np.take_along_axis(x, np.array(heavy, ndmin=ndim), axis=-2)
    return np.sort(sample, axis=-2)[..., count // 2, None, :]


class SlicedDistance(Operation):
    """The p-mean of the distances between projections on lines."""

    differentiable = ("x", "y", "a", "b")
    differentiable_values = 1

    def __init__(self, problem: Problem, dtype: np.dtype[Any], directions: Floats) -> None:
        self.problem = problem
        self.batch = problem.batch
        self.dtype = dtype
        self.directions = directions

    def slices(self, arrays: Arrays) -> Iterator[tuple[slice, ExactDistance, Arrays]]:
        """Yield batches of problems on lines, with the directions as their last batch axis."""
        x, y = self.problem.clouds(arrays)[:2]
        centre = _typical_point(x, arrays["a"])
        x, y = (np.swapaxes(cloud - centre, -1, -2) for cloud in (x, y))
        weights = {
            side: arrays[side] if arrays[side] is None else arrays[side][..., None, :]
            for side in "ab"
        }
        step = max(2, _CHUNK // (max(math.prod(self.batch), 1) * (x.shape[-1] + y.shape[-1])))
        for start in range(0, len(self.directions), step):
            part = slice(start, start + step)
            directions = self.directions[part]
            lines = dataclasses.replace(self.problem, batch=(*self.batch, len(directions)))
            projected = {"x": (directions @ x)[..., None], "y": (directions @ y)[..., None]}
            yield part, ExactDistance(lines, _arrays.FLOAT64), projected | weights

    def forward(self, arrays: Arrays) -> tuple[Values, Arrays]:
        # Errors must name the caller's entries, not their projections.
        _failures.check_entries(self.problem, arrays)
        for side in "ab":
            if arrays[side] is not None and not arrays[side].any(axis=-1).all():
                raise ValueError(f"{side} must have a positive, finite total, got 0")
        p, is_matching = self.problem.p, self.is_matching(arrays)
        parts = [
            _matched_lines.distances(lines, p) if is_matching else solver.evaluate(lines)[0][0]
            for _, solver, lines in self.slices(arrays)
        ]
        distances = np.concatenate(parts, axis=-1)
        return [_arrays.narrow_exactly(p_mean(distances, p), self.dtype, "the distance")], {
            "distances": distances
        }

    def is_matching(self, arrays: Arrays) -> bool:
        """Tell whether every plan pairs the points one to one."""
        is_uniform = arrays["a"] is None and arrays["b"] is None
        return is_uniform and self.problem.rows == self.problem.cols

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        distances, p = arrays["distances"], self.problem.p
        slopes = p_mean_slopes(distances, p_mean(distances, p), p)
        seeds = np.asarray(cotangents[0])[..., None] * slopes

        # The plans are found again, since keeping them would take memory for every projection.
        gradients = {name: np.zeros(arrays[name].shape) for name in wanted}
        for part, solver, lines in self.slices(arrays):
            if self.is_matching(arrays):
                on_lines = _matched_lines.gradients(lines, p, seeds[..., part], wanted)
            else:
                state = lines | solver.forward(lines)[1]
                on_lines = solver.backward(state, [seeds[..., part]], wanted)
            for name in wanted:
                if name in "ab":
                    gradients[name] += on_lines[name][..., 0, :]
                else:
                    pulls = np.swapaxes(on_lines[name][..., 0], -1, -2) @ self.directions[part]
                    gradients[name] += sum_to(pulls, arrays[name].shape)
        return gradients

    def value_specs(self) -> Sequence[Spec]:
        return [Spec((), self.dtype)]

    def state_specs(self) -> dict[str, Spec]:
        return {"distances": Spec((len(self.directions),), np.float64)}
