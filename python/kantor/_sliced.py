"""The sliced Wasserstein distance as an operation."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from kantor import _arrays, _checks
from kantor._arrays import Array, Floats
from kantor._libraries import Inputs
from kantor._line import LineDistance
from kantor._operation import Arrays
from kantor._problem import Problem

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


class SlicedDistance(LineDistance):
    """The p-mean of the distances between projections on lines.

    Keeping a gradient for every line would take too much memory, so they are summed as they go by.
    """

    def __init__(self, problem: Problem, inputs: Inputs, directions: Floats) -> None:
        super().__init__(problem, inputs)
        self.directions = directions

    # Bad entries and projections that overflow are found and reported after the sort.
    @np.errstate(over="ignore", invalid="ignore")
    def measure(self, arrays: Arrays, wanted: Sequence[str]) -> tuple[Floats, Arrays]:
        power = self.problem.p - 1
        parts = []
        sums: Arrays = {}
        longest: Floats | None = None
        for directions, x, y in self.projections(arrays):
            distances, slopes = self.on_lines(arrays, x, y, wanted)
            parts.append(distances)
            if not wanted:
                continue
            # Each line counts as `(distance / longest) ** (p - 1)`, for the longest so far.
            before, longest = longest, distances.max(axis=-1)[..., None, None]
            longest = longest if before is None else np.maximum(before, longest)
            counts = _relative_power(distances[..., None], longest, power)
            for name, slope in slopes.items():
                if name in "xy":
                    added = slope.mT @ (counts * directions)
                else:  # that in the weight of far-off padding may be infinite
                    added = _arrays.narrow(slope, _arrays.FLOAT64).mT @ counts
                if before is not None:
                    added += _relative_power(before, longest, power) * sums[name]
                sums[name] = added

        mean = _p_mean(np.concatenate(parts, axis=-1), self.problem.p)
        if longest is not None:
            scale = _relative_power(longest, mean[..., None, None], power) / len(self.directions)
            sums = {k: scale * v if k in "xy" else (scale * v)[..., 0] for k, v in sums.items()}
        return mean, sums

    def projections(self, arrays: Arrays) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Yield some of the directions at a time, and the clouds along them, a line to a row."""
        clouds = _arrays.as_points(arrays["x"], arrays["y"], shift=True)
        origin = _origin(clouds, (arrays["a"], arrays["b"]))
        x, y = ((cloud - origin).mT for cloud in clouds)
        step = max(2, _CHUNK // (max(math.prod(self.batch), 1) * (x.shape[-1] + y.shape[-1])))
        for start in range(0, len(self.directions), step):
            directions = self.directions[start : start + step]
            yield directions, directions @ x, directions @ y

    def on_lines(
        self, arrays: Arrays, x: Floats, y: Floats, wanted: Sequence[str]
    ) -> tuple[Floats, Arrays]:
        """Measure between projections, with the lines as the last axis of the batch."""
        a, b = (side if side is None else side[..., None, :] for side in (arrays["a"], arrays["b"]))
        if not wanted and a is None and b is None and x.shape[-1] == y.shape[-1]:
            # Points are paired by rank, and NumPy's sort of bare numbers is the fastest.
            x.sort()
            y.sort()
            distances = _p_mean(np.abs(x - y), self.problem.p)
            if np.isfinite(distances).all():
                return distances, {}
        lines = x.shape[-2]
        call = self.problem.native_call((*self.batch, lines), {"a": a, "b": b})
        return self.solve(arrays, x[..., None], y[..., None], call, wanted, lines)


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
