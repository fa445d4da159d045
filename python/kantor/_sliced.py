"""The sliced Wasserstein distance as an operation."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from kantor import _arrays, _checks, _failures
from kantor._arrays import Array, Floats
from kantor._exact import ExactDistance
from kantor._libraries import Inputs
from kantor._operation import Arrays, Operation, Spec, Values, sum_to
from kantor._problem import Problem
from kantor._solver import through_total

# Projections are taken a few at a time, so that about this many numbers are held at once.
_CHUNK = 2**22


def read_directions(projections: Any, dims: int, rng: Any) -> Array:
    """Draw a number of directions, or check the given ones."""
    if isinstance(projections, numbers.Number):
        return random_directions(_checks.count(projections, "projections"), dims, rng)
    return given_directions(_arrays.as_numbers(projections, "projections"), dims)


def random_directions(count: int, dims: int, rng: Any) -> Array:
    """Draw directions uniformly from the unit sphere."""
    return _arrays.polar(_checks.generator(rng).normal(size=(count, dims)))[1]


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


def _origin(clouds: Sequence[Floats], weights: Sequence[Floats | None]) -> Floats:
    """Return the point nearest to zero in the box around all points that have weight.

    Measured from there, a far-off cloud keeps its digits, and no coordinate grows.
    """
    lows, highs = [], []
    for cloud, side in zip(clouds, weights, strict=True):
        if side is not None and not side.all():
            cloud = np.where(side[..., None] > 0, cloud, np.nan)
        lows.append(np.fmin.reduce(cloud, axis=-2, keepdims=True))
        highs.append(np.fmax.reduce(cloud, axis=-2, keepdims=True))
    return np.maximum(np.minimum(*lows), np.minimum(np.maximum(*highs), 0))


def sliced_operation(problem: Problem, inputs: Inputs, directions: Floats) -> Operation:
    """Return the fastest operation that gives the sliced distance of this problem."""
    is_uniform = inputs.arrays["a"] is None and inputs.arrays["b"] is None
    kind = _MatchedSlices if is_uniform and problem.rows == problem.cols else _SolvedSlices
    return kind(problem, inputs.dtype, directions)


class _Slices(Operation):
    """The p-mean of the distances between projections on lines.

    The arguments are checked first, so that errors name their entries and not the projections.
    """

    differentiable = ("x", "y", "a", "b")
    differentiable_values = 1

    def __init__(self, problem: Problem, dtype: np.dtype[Any], directions: Floats) -> None:
        self.problem = problem
        self.batch = problem.batch
        self.dtype = dtype
        self.directions = directions

    def projections(self, arrays: Arrays) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield some of the directions at a time, and the clouds along them, a line to a row."""
        clouds = self.problem.clouds(arrays)[:2]
        origin = _origin(clouds, (arrays["a"], arrays["b"]))
        x, y = ((cloud - origin).mT for cloud in clouds)
        step = max(2, _CHUNK // (max(math.prod(self.batch), 1) * (x.shape[-1] + y.shape[-1])))
        for start in range(0, len(self.directions), step):
            part = slice(start, start + step)
            yield part, self.directions[part] @ x, self.directions[part] @ y

    def values(self, distances: Floats) -> Values:
        """Average the distances on the lines."""
        mean = _p_mean(distances, self.problem.p)
        return [_arrays.narrow_exactly(mean, self.dtype, "the distance")]

    def value_specs(self) -> Sequence[Spec]:
        return [Spec((), self.dtype)]


class _MatchedSlices(_Slices):
    """Between equally many points of equal weight, which are paired by rank.

    A vectorised sort is then all the work, and is cheaper to repeat than to keep.
    """

    def forward(self, arrays: Arrays) -> tuple[Values, Arrays]:
        _failures.check_distributions(self.problem, arrays)
        parts = [
            _p_mean(np.abs(np.sort(x) - np.sort(y)), self.problem.p)
            for _, x, y in self.projections(arrays)
        ]
        distances = np.concatenate(parts, axis=-1)
        return self.values(distances), {"distances": distances}

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        p = self.problem.p
        mean = _p_mean(arrays["distances"], p)[..., None, None]
        seed = np.asarray(cotangents[0])[..., None, None] / len(self.directions) / self.problem.rows
        gradients = {name: np.zeros(arrays[name].shape) for name in wanted}
        for part, x, y in self.projections(arrays):
            gaps = np.sort(x) - np.sort(y)
            pulls = _relative_power(np.abs(gaps), mean, p - 1) * np.sign(gaps)
            for name, lines, sign in (("x", x, 1), ("y", y, -1)):
                if name in wanted:
                    order = np.broadcast_to(np.argsort(lines), pulls.shape)
                    unsorted = np.empty(pulls.shape)
                    np.put_along_axis(unsorted, order, pulls, axis=-1)
                    gradient = sign * seed * (unsorted.mT @ self.directions[part])
                    gradients[name] += sum_to(gradient, arrays[name].shape)
        return gradients

    def state_specs(self) -> dict[str, Spec]:
        return {"distances": Spec((len(self.directions),), np.float64)}


class _SolvedSlices(_Slices):
    """With any weights, by the solver for lines.

    Keeping the plans would take memory for every line, so the gradients are summed as they go by.
    """

    def solvers(self, arrays: Arrays) -> Iterator[tuple[slice, ExactDistance, Arrays]]:
        """Yield batches of problems on lines, with the directions as their last batch axis."""
        _failures.check_distributions(self.problem, arrays)
        weights = {
            side: arrays[side] if arrays[side] is None else arrays[side][..., None, :]
            for side in "ab"
        }
        for part, x, y in self.projections(arrays):
            lines = dataclasses.replace(self.problem, batch=(*self.batch, x.shape[-2]))
            projected = {"x": x[..., None], "y": y[..., None]}
            yield part, ExactDistance(lines, _arrays.FLOAT64), projected | weights

    def evaluate(self, arrays: Arrays) -> tuple[Values, Arrays]:
        parts = [solver.evaluate(lines)[0][0] for _, solver, lines in self.solvers(arrays)]
        return self.values(np.concatenate(parts, axis=-1)), {}

    @np.errstate(over="ignore")  # the slope in the weight of far-off padding may be infinite
    def forward(self, arrays: Arrays) -> tuple[Values, Arrays]:
        # Each line counts as `(distance / longest) ** (p - 1)`, for the longest so far.
        power = self.problem.p - 1
        sums = {name: np.zeros((*self.batch, *spec.shape)) for name, spec in self.slopes().items()}
        longest, parts = np.zeros((*self.batch, 1)), []
        for part, solver, lines in self.solvers(arrays):
            (distances,), state = solver.forward(lines)
            parts.append(distances)
            before, longest = longest, np.maximum(longest, distances.max(axis=-1, keepdims=True))
            slope = _relative_power(distances, longest, power) * solver.value_slope(state)
            on_x, on_y = solver.pull_on_points(lines | state, slope)
            by_weight = (slope * state["unit"])[..., None]
            added = {
                "x": on_x[..., 0].mT @ self.directions[part],
                "y": on_y[..., 0].mT @ self.directions[part],
                "a": state["f"].mT @ by_weight,
                "b": state["g"].mT @ by_weight,
            }
            shrink = _relative_power(before, longest, power)[..., None]
            sums = {name: shrink * total + added[name] for name, total in sums.items()}

        distances = np.concatenate(parts, axis=-1)
        mean = _p_mean(distances, self.problem.p)[..., None]
        scale = _relative_power(longest, mean, power)[..., None] / len(self.directions)
        return self.values(distances), {f"slope in {name}": scale * sums[name] for name in sums}

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        seed = np.asarray(cotangents[0])[..., None, None]
        slopes = {name: seed * arrays[f"slope in {name}"] for name in wanted}
        return {
            name: through_total(slope[..., 0], arrays[name])
            if name in "ab"
            else sum_to(slope, arrays[name].shape)
            for name, slope in slopes.items()
        }

    def slopes(self) -> dict[str, Spec]:
        """Describe the gradients; those in the weights are columns."""
        rows, cols, dims = self.problem.rows, self.problem.cols, self.directions.shape[1]
        shapes = {"x": (rows, dims), "y": (cols, dims), "a": (rows, 1), "b": (cols, 1)}
        return {name: Spec(shape, np.float64) for name, shape in shapes.items()}

    def state_specs(self) -> dict[str, Spec]:
        return {f"slope in {name}": spec for name, spec in self.slopes().items()}


def _relative_power(lengths: Floats, unit: Floats, power: float) -> Floats:
    """Return ``(lengths / unit) ** power``; where the unit is zero, so are the lengths."""
    ratios: Floats = lengths / (unit + (unit == 0))
    ratios **= power
    return ratios


def _p_mean(lengths: Floats, p: float) -> Floats:
    """Average over the last axis, without forming powers that could overflow."""
    largest = lengths.max(axis=-1)
    total = _relative_power(lengths, largest[..., None], p).sum(axis=-1)
    return np.asarray(largest * (total / lengths.shape[-1]) ** (1 / p))
