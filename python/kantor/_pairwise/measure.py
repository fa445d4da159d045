"""What is measured between two items, and how one process measures it for two collections."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kantor import _arrays, _checks, _native
from kantor._arrays import Floats
from kantor._engines import Engine
from kantor._pairwise.collection import Collection
from kantor._pairwise.cost_matrix import CostMatrix
from kantor._pairwise.samples import are_samples, sample_distances
from kantor._problem import Problem

#: Is told how many pairs are done.
Report: TypeAlias = Callable[[int], None] | None
Neighbours: TypeAlias = tuple[Floats, NDArray[np.int64]]

# Lines are taken a few at a time: so many that their sorted points stay in the cache, but at least
# `_FEW_LINES` if that keeps within `_MOST_STEPS` points.
_CACHED_STEPS = 2**20
_MOST_STEPS = 2**23
_FEW_LINES = 16


@dataclasses.dataclass(frozen=True)
class Measure:
    """A distance and its checked options. It can be sent to another process."""

    problem: Problem
    #: Unit vectors, for the sliced distance.
    directions: Floats | None = None
    #: Stands in for the cost between points, already raised to the power.
    cost: CostMatrix | None = None

    @classmethod
    def read(
        cls, p: object, metric: object, normalise: object, threads: object, progress: object
    ) -> Measure:
        """Check the options of an exact distance."""
        power = _checks.number(p, "p", least=1.0)
        normalise = _checks.flag(normalise, "normalise")
        problem = Problem((), 0, 0, 0.0, _checks.metric(metric), power, normalise=normalise)
        problem.set_options(None, threads, progress)
        return cls(problem)

    @property
    def bins(self) -> int | None:
        """The size of the cost matrix, if there is one."""
        return None if self.cost is None else self.cost.bins

    @property
    def is_symmetric(self) -> bool:
        """Whether the order within a pair does not matter, and an item is at zero from itself."""
        return self.cost is None or self.cost.is_symmetric

    @property
    def remedy(self) -> str:
        """What to do about a distance that is too large."""
        return "rescale the points" if self.cost is None else "rescale the cost"

    def prepare(self, items: Collection, name: str) -> Collection:
        """Bring the points to the form that the metric needs."""
        if self.problem.metric != "cosine":
            return items
        lengths, directions = _arrays.polar(items.points)
        is_zero = lengths[items.ids, 0] == 0
        if is_zero.any():
            item = np.searchsorted(items.starts, is_zero.argmax(), side="right") - 1
            raise ValueError(f"{name}[{item}] has a zero vector, which has no cosine distance")
        return items.at(directions)

    def matrix(self, xs: Collection, ys: Collection | None, report: Report = None) -> Floats:
        """Return all distances, NaN where there is none. Without `ys`, those within `xs`."""
        if self.directions is not None:
            return self._sliced(xs, ys, self.directions, report)
        sides = xs.native(), None if ys is None else ys.native()
        call = self._call(report, xs, ys)
        if self.problem.entropy is None:
            return _native.pairwise_exact(*sides, self._ground(), call)
        settings = Engine(self.problem, (), {}).settings()
        return _native.pairwise_entropic(*sides, self._ground(), settings, call)

    def nearest(
        self, queries: Collection, items: Collection, count: int, report: Report = None
    ) -> Neighbours:
        """Return the distances and the indices of each query's nearest items."""
        distances, indices = _native.pairwise_nearest(
            queries.native(),
            items.native(),
            self._ground(),
            count,
            self._call(report, queries, items),
        )
        return distances, indices

    def plans(self, items: Collection, firsts: Any, seconds: Any) -> tuple[Any, ...]:
        """Solve from ``firsts[i]`` to each ``seconds[i, j]``.

        Returns the distances, and then four arrays in which each pair has a slot for every point of
        its first item and of its second: potentials, and the sources, targets and masses of a plan.
        """
        firsts, seconds = (np.ascontiguousarray(side, np.int32) for side in (firsts, seconds))
        return _native.pairwise_plans(
            items.native(), firsts, seconds, self._ground(), self._call(None, items)
        )

    def moves(self, items: Collection, seconds: Any) -> Any:
        """Solve from each item ``i`` to each ``seconds[i, j]``, under a cost matrix.

        Returns a CSR array with a flattened plan in each row. Under a metric, the mass that stays
        in its bin may be left out.
        """
        from scipy import sparse

        assert self.cost is not None
        seconds = np.ascontiguousarray(seconds, np.int32)
        call = self._call(None, items)
        rows = _native.pairwise_moves(items.native(), seconds, self._ground(), call)
        return sparse.csr_array(rows, (seconds.size, self.cost.entries.size))

    @contextmanager
    def progress(self, pairs: int) -> Iterator[Report]:
        """Show a bar over the pairs, if one was asked for."""
        if not self.problem.progress:
            yield None
            return
        with _native.progress_bar((pairs,), "pairs") as report:
            yield lambda done: report(done, 0)
            report(pairs, 0)

    def _ground(self) -> tuple[int, float, bool, CostMatrix | None]:
        problem = self.problem
        return _checks.METRICS.index(problem.metric), problem.p, problem.normalise, self.cost

    def _call(self, report: Report, *sides: Collection | None) -> _native.Call:
        tell = None if report is None else lambda pairs, _: report(pairs)
        precision = max(side.precision for side in sides if side is not None)
        problem = dataclasses.replace(self.problem, precision=precision)
        return problem.weightless_call(report=tell)

    def _sliced(
        self, xs: Collection, ys: Collection | None, directions: Floats, report: Report
    ) -> Floats:
        # An origin among the points keeps the digits of those that are far from zero.
        sample = xs.points[:: len(xs.points) // 64 + 1]
        origin = np.sort(sample, axis=0)[(len(sample) - 1) // 2]
        with np.errstate(over="ignore"):
            sides = [side.at(side.points - origin) for side in ([xs] if ys is None else [xs, ys])]
        if self.problem.p != 2 or not are_samples(sides):
            return self._merged(sides, directions, report)

        pairs = count_pairs(xs, ys)
        distances = sample_distances(
            sides, directions, lambda share: report and report(int(share * pairs))
        )
        if (is_near := np.isnan(distances)).any():
            near = [np.flatnonzero(is_near.any(axis=1 - k)) for k in range(len(sides))]
            parts = [side.take(items) for side, items in zip(sides, near, strict=True)]
            distances[np.ix_(near[0], near[-1])] = self._merged(parts, directions, None)
        return distances

    def _merged(self, sides: list[Collection], directions: Floats, report: Report) -> Floats:
        """Return sliced distances from the quantile functions of one side, or two."""
        entries = sum(len(side.ids) for side in sides)
        step = max(_CACHED_STEPS // entries // 4 * 4, min(_FEW_LINES, _MOST_STEPS // entries), 1)
        parts = [directions[start : start + step] for start in range(0, len(directions), step)]
        xs, ys = sides[0], sides[1] if len(sides) > 1 else None
        pairs, p = count_pairs(xs, ys), self.problem.p

        def norms_over(index: int) -> Floats:
            with np.errstate(over="ignore", invalid="ignore"):
                lines = [side.at(side.points @ parts[index].T) for side in sides]
            if not all(np.abs(side.points).max() < 1e300 for side in lines):
                raise OverflowError("the projections are too large; rescale the points")
            tell = report and (lambda done: report((index * pairs + done) // len(parts)))
            other = None if ys is None else lines[1].native()
            return _native.pairwise_sliced(lines[0].native(), other, p, self._call(tell, xs, ys))

        norms = norms_over(0)
        for index in range(1, len(parts)):
            _add_in_norm(norms, norms_over(index), p)
        norms /= len(directions) ** (1 / p)
        return norms


def default_power(p: float | None, cost: object) -> float:
    """Return the power that was asked for; else 2 between points, and 1 for a matrix of costs."""
    return p if p is not None else 2 if cost is None else 1


def count_pairs(xs: Collection, ys: Collection | None) -> int:
    """Return how many distances a matrix takes."""
    return len(xs) * (len(xs) - 1) // 2 if ys is None else len(xs) * len(ys)


def check_dimensions(xs: Collection, ys: Collection, names: tuple[str, str]) -> None:
    """Raise unless two collections lie in the same space."""
    first, second = xs.points.shape[1], ys.points.shape[1]
    if first != second:
        raise ValueError(
            f"{names[0]} has {first} coordinates per point and {names[1]} has {second}"
        )


def _add_in_norm(total: Floats, part: Floats, p: float) -> None:
    """Replace `total` by ``(total**p + part**p) ** (1 / p)``, at any scale."""
    if p == 1:
        total += part
    elif p == 2:
        np.hypot(total, part, out=total)
    else:
        high = np.maximum(total, part)
        ratio = np.minimum(total, part) / (high + (high == 0))
        np.multiply(high, (1 + ratio**p) ** (1 / p), out=total)
