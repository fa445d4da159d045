"""The bottleneck distance: the least length that no mass need travel beyond."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kantor import _arrays, _failures
from kantor._arrays import Floats
from kantor._errors import InfeasibleError
from kantor._exact import ExactDistance, ExactSolve
from kantor._operation import Arrays, Values
from kantor._problem import Problem

#: Off a line, the distances between all pairs are held in memory, twice.
MOST_PAIRS = 2**27

# The plan that is cheapest at the power `2 ** _SQUARINGS` has few steps longer than they must be.
_SQUARINGS = 3


class BottleneckDistance(ExactDistance):
    """The distance between one critical pair, which is also all that its gradient sees.

    The state is that of a problem with ``p = 1`` whose plan is this pair alone.
    """

    def forward(self, arrays: Arrays) -> tuple[Values, Arrays]:
        problem = self.problem
        _failures.check_entries(problem, arrays)
        x, y = (
            np.broadcast_to(cloud, (*self.batch, *cloud.shape[-2:]))
            for cloud in problem.clouds(arrays)[:2]
        )
        a, b = self.weights(arrays, "a", problem.rows), self.weights(arrays, "b", problem.cols)
        state = {
            name: np.zeros((*self.batch, *spec.shape), spec.dtype)
            for name, spec in self.state_specs().items()
        }
        state["unit"][...] = state["masses"][..., 0] = 1
        for index in np.ndindex(self.batch):
            rows, cols = np.flatnonzero(a[index]), np.flatnonzero(b[index])
            sides = x[index][rows], y[index][cols], a[index][rows], b[index][cols]
            is_line = x.shape[-1] == 1 and problem.metric != "cosine"
            length, row, col = (_on_line if is_line else _in_space)(problem, *sides)
            state["value"][index] = length
            state["rows"][index][0], state["cols"][index][0] = rows[row], cols[col]
        return [_arrays.narrow_exactly(state["value"], self.dtype, "the distance")], state

    def weights(self, arrays: Arrays, side: str, length: int) -> Floats:
        """Return one side's weights, for every problem of the batch."""
        weights = np.ones(length) if arrays[side] is None else _arrays.as_float64(arrays[side])
        if not weights.any(axis=-1).all():
            raise ValueError(f"{side} must have a positive, finite total, got 0")
        return np.broadcast_to(weights, (*self.batch, length))


def cumulative_shares(weights: Floats) -> Floats:
    """Return the running total over the whole, from 0 to exactly 1, with no drift from rounding."""
    sums = np.cumsum(np.append(0, weights), dtype=np.longdouble)
    return np.asarray(sums / sums[-1], np.float64)


def _on_line(
    problem: Problem, x: Floats, y: Floats, a: Floats, b: Floats
) -> tuple[float, int, int]:
    """Find the longest step in sorted order. Masses that differ by rounding count as equal."""
    rows, cols = np.argsort(x[:, 0]), np.argsort(y[:, 0])
    first, second = (x[rows, 0], a[rows]), (y[cols, 0], b[cols])
    slack = max(2 * problem.precision, 16 * 2.0**-52)
    with np.errstate(over="ignore"):
        forth, row, met_col = _forced_step(*first, *second, slack)
        back, col, met_row = _forced_step(*second, *first, slack)
    return (forth, rows[row], cols[met_col]) if forth >= back else (back, rows[met_row], cols[col])


def _forced_step(
    x: Floats, a: Floats, y: Floats, b: Floats, slack: float
) -> tuple[float, int, int]:
    """Find the longest step that the atoms of `x` cannot avoid. Both sides are sorted."""

    def farthest(a: Floats, b: Floats) -> NDArray[np.intp]:
        return np.searchsorted(cumulative_shares(b)[1:-1], cumulative_shares(a)[1:] * (1 - slack))

    # Sums from each end keep the digits of the tail at that end.
    highest, lowest = farthest(a, b), len(y) - 1 - farthest(a[::-1], b[::-1])[::-1]
    # An atom too light to show in either sum must still reach its nearest partner.
    above = np.searchsorted(y[:-1], x)
    below = np.maximum(above - 1, 0)
    nearest = np.where(x - y[below] < y[above] - x, below, above)
    lengths = np.stack([y[highest] - x, x - y[lowest], np.abs(y[nearest] - x)])
    kind, atom = divmod(int(lengths.argmax()), len(x))
    return abs(lengths[kind, atom]), atom, (highest, lowest, nearest)[kind][atom]


def _in_space(
    problem: Problem, x: Floats, y: Floats, a: Floats, b: Floats
) -> tuple[float, int, int]:
    """Search the distances for the least at which a plan exists."""
    distances, unit = _distances(x, y, problem.metric)
    pair = dataclasses.replace(problem, batch=(), rows=len(x), cols=len(y), metric=None)
    solver = ExactSolve(pair, _arrays.FLOAT64)
    cost = np.empty_like(distances)

    def longest_step(limit: float) -> tuple[float, int, int]:
        with np.errstate(over="ignore", under="ignore"):
            np.divide(distances, limit or 1, out=cost)
            for _ in range(_SQUARINGS):
                np.square(cost, out=cost)
        # A floor keeps the costs within the digits of one double, where the solver is fastest.
        np.maximum(cost, 2.0**-20, out=cost)
        np.copyto(cost, np.inf, where=distances > limit)
        state = solver.forward({"cost": cost, "a": a, "b": b})[1]
        rows, cols = (state[name][state["masses"] > 0] for name in ("rows", "cols"))
        longest = distances[rows, cols].argmax()
        return distances[rows[longest], cols[longest]], rows[longest], cols[longest]

    # Every point must reach its nearest partner; often the hardest such step is the answer.
    limit = max(distances.min(axis=0).max(), distances.min(axis=1).max())
    best = None
    candidates = distances[distances >= limit]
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
    return float(best[0]) * unit, best[1], best[2]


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
