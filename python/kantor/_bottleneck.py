"""The bottleneck distance: the least length that no mass need travel beyond."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np

from kantor import _arrays, _failures, _native
from kantor._arrays import Floats
from kantor._errors import InfeasibleError
from kantor._exact import ExactDistance, ExactSolve
from kantor._line import is_on_line
from kantor._operation import Arrays, Spec, Values, sum_to
from kantor._problem import Problem

#: Off a line, the distances between all pairs are held in memory, twice.
MOST_PAIRS = 2**27

# The plan that is cheapest at the power `2 ** _SQUARINGS` has few steps longer than they must be.
_SQUARINGS = 3

# The solver holds masses to 2**-124 of their total, which leaves a weight this light its digits.
_LEAST_RESOLVED = 2.0**-44
# Otherwise each solve answers for weights down to this share of its heaviest, and rounds to this.
_SCALE_RATIO = 2.0**-30
_GRAIN = 2.0**-90

#: A length, and the row and column that lie so far apart.
_Step: TypeAlias = tuple[float, Any, Any]


class BottleneckDistance(ExactDistance):
    """The distance between one critical pair, which is also all that its gradient sees.

    It pulls on the points as a plan of this pair alone would with ``p = 1``.
    """

    def forward(self, arrays: Arrays) -> tuple[Values, Arrays]:
        x, y = self.problem.clouds(arrays)[:2]
        find = self.on_line if is_on_line(self.problem, arrays) else self.in_space
        lengths, rows, cols = find(arrays, x, y)
        value = _arrays.narrow_exactly(lengths, self.dtype, "the distance")
        return [value], {"rows": rows, "cols": cols, "is_apart": lengths > 0}

    def on_line(self, arrays: Arrays, x: Floats, y: Floats) -> tuple[Any, ...]:
        """Return each problem's length, and its row and column along a last axis."""
        call = self.problem.native_call(self.batch, arrays)
        return self.check(_native.line_bottlenecks(x, y, _kept(self.problem), call), arrays)

    def in_space(self, arrays: Arrays, x: Floats, y: Floats) -> tuple[Any, ...]:
        """Do so with more coordinates, or for the cosine distance."""
        problem = self.problem
        _failures.check_distributions(problem, arrays)
        x, y = (np.broadcast_to(cloud, (*self.batch, *cloud.shape[-2:])) for cloud in (x, y))
        a, b = self.weights(arrays, "a", problem.rows), self.weights(arrays, "b", problem.cols)
        lengths, ends = np.empty(self.batch), np.empty((2, *self.batch, 1), np.int32)
        for index in np.ndindex(self.batch):
            (rows, *first), (cols, *second) = _held(x[index], a[index]), _held(y[index], b[index])
            lengths[index], row, col = _longest_step(problem, *first, *second)
            ends[0][index], ends[1][index] = rows[row], cols[col]
        return lengths, *ends

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        plan = {"masses": np.ones(1), "unit": np.ones(())}
        pulls = self.pull_on_points(arrays | plan, cotangents[0] * arrays["is_apart"])
        return {
            name: sum_to(pulls[name == "y"], arrays[name].shape)
            if name in "xy"
            else np.zeros(arrays[name].shape)
            for name in wanted
        }

    def state_specs(self) -> dict[str, Spec]:
        end = Spec((1,), np.int32)
        return {"rows": end, "cols": end, "is_apart": Spec((), np.int32)}

    def weights(self, arrays: Arrays, side: str, length: int) -> Floats:
        """Return one side's weights, for every problem of the batch."""
        weights = np.ones(length) if arrays[side] is None else _arrays.as_float64(arrays[side])
        return np.broadcast_to(weights, (*self.batch, length))


def _held(points: Floats, weights: Floats) -> tuple[Any, Floats, Floats]:
    """Return the places of the points that have weight, those points, and their weights."""
    if weights.all():
        return range(len(weights)), points, weights
    places = np.flatnonzero(weights)
    return places, points[places], weights[places]


def _shares(weights: Floats) -> Floats:
    """Scale to a common total, so large that the lightest weights keep their digits."""
    scaled = np.ldexp(weights, 900 - np.frexp(weights.max())[1])
    return np.asarray(np.maximum(scaled * (2.0**900 / scaled.sum()), 2.0**-900))


def _kept(problem: Problem) -> float:
    """Return the share of a weight that must find a place; the rest may be rounding."""
    return 1 - max(2 * problem.precision, 16 * 2.0**-52)


def _longest_step(problem: Problem, x: Floats, a: Floats, y: Floats, b: Floats) -> _Step:
    distances, unit = _distances(x, y, problem.metric)
    if all(weights.min() >= _LEAST_RESOLVED * weights.max() for weights in (a, b)):
        length, row, col = _search(problem, distances, a, b, 0.0)
    else:
        a, b = _shares(a), _shares(b)
        forth = _scale_by_scale(problem, distances, a, b, 0.0)
        back = _scale_by_scale(problem, distances.T, b, a, forth[0])
        length, row, col = forth if forth[0] >= back[0] else (back[0], back[2], back[1])
    return length * unit, row, col


def _scale_by_scale(
    problem: Problem, distances: Floats, a: Floats, b: Floats, enough: float
) -> _Step:
    """Find the longest step needed to place `a` in `b`, when no one solve resolves all weights.

    By Hall's theorem it is forced by some set of rows that outweighs the columns within its reach.
    That set shows in a solve without the rows above its own scale, where far lighter rows can be
    rounded down, and heavy columns cut down to a weight that is still more than enough.
    """
    problem = dataclasses.replace(problem, normalise=False)
    longest: _Step = -1.0, 0, 0
    top = a.max()
    while top > 0:
        grain = np.ldexp(_GRAIN, np.frexp(top)[1])
        rows = np.flatnonzero((a <= top) & (a >= 2 * grain))
        demands = np.floor(_kept(problem) * a[rows] / grain)
        supplies = np.ceil(np.minimum(b, 2 * a[rows].sum()) / grain)
        # A last row, at no distance from any column, takes what is left.
        padded = np.vstack([distances[rows], np.zeros(len(b))])
        demands = np.append(demands, math.fsum([*supplies, *-demands]))
        length, row, col = _search(problem, padded, demands, supplies, max(enough, longest[0]))
        if length > longest[0]:
            longest = length, rows[row], col
        top = a.max(where=a < _SCALE_RATIO * top, initial=0)
    return longest


def _search(problem: Problem, distances: Floats, a: Floats, b: Floats, enough: float) -> _Step:
    """Search the distances for the least at which a plan exists, or for one up to `enough`."""
    pair = dataclasses.replace(problem, batch=(), rows=len(a), cols=len(b), metric=None)
    solver = ExactSolve(pair, _arrays.FLOAT64)
    cost = np.empty(distances.shape)

    def longest_step(limit: float) -> _Step:
        with np.errstate(over="ignore", under="ignore"):
            np.divide(distances, limit or 1, out=cost)
            for _ in range(_SQUARINGS):
                np.square(cost, out=cost)
        # A floor keeps the costs within the digits of one double, where the solver is fastest.
        np.maximum(cost, 2.0**-20, out=cost)
        np.copyto(cost, np.inf, where=distances > limit)
        state = solver.forward({"cost": cost, "a": a, "b": b})[1]
        rows, cols = (state[name][state["masses"] > 0] for name in ("rows", "cols"))
        # Of equal steps, that of the first row is taken.
        longest = np.lexsort((rows, -distances[rows, cols]))[0]
        return float(distances[rows[longest], cols[longest]]), rows[longest], cols[longest]

    # Every point must reach its nearest partner; often the hardest such step is the answer.
    limit = max(distances.min(axis=0).max(), distances.min(axis=1).max(), enough)
    best = None
    candidates = np.append(distances[distances > limit], limit)
    while len(candidates):
        try:
            best = longest_step(limit)
            candidates = candidates[candidates < best[0]]
        except InfeasibleError:
            candidates = candidates[candidates > limit]
        if len(candidates):
            # Until a plan is found, the allowed pairs grow fourfold at most.
            rank = len(candidates) // 2
            if best is None:
                rank = min(rank, 3 * (distances.size - len(candidates)))
            limit = np.partition(candidates, rank)[rank]
    assert best is not None
    return best


def _distances(x: Floats, y: Floats, metric: Any) -> tuple[Floats, float]:
    """Return all distances, in a unit in which their squares stay in range, and that unit."""
    from scipy.spatial.distance import cdist

    if len(x) * len(y) > MOST_PAIRS:
        raise ValueError(
            f"with p=inf, x and y are limited to {MOST_PAIRS:,} pairs of points, "
            f"got {len(x):,} x {len(y):,}"
        )
    if metric == "cosine":
        return cdist(_arrays.polar(x)[1], _arrays.polar(y)[1], "sqeuclidean"), 0.5
    unit = float(np.ldexp(0.5, np.frexp(max(np.abs(x).max(), np.abs(y).max()))[1]))
    return cdist(x / unit, y / unit, metric), unit
