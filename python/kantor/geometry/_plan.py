"""One exact plan, without the result object or the SciPy array, which outlast a small solve."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kantor import _arrays, _checks
from kantor._arrays import Floats
from kantor._exact import ExactSolve
from kantor._host import Given
from kantor._operation import Arrays
from kantor._problem import Problem, weight_precision


class Entries(NamedTuple):
    """Those of a plan that have mass, row after row."""

    rows: NDArray[np.int32]
    cols: NDArray[np.int32]
    masses: Floats


def read_pair(given: Given, p: float, threads: int | None) -> tuple[Problem, Arrays]:
    """Read ``x``, ``y``, ``a`` and ``b`` as a problem between probability distributions."""
    x, y = given.clouds()
    arrays: Arrays = {"x": x, "y": y, "a": None, "b": None}
    for side, name in ("ax", "by"):
        if given.inputs.arrays[side] is not None:
            arrays[side] = given.shares(side, len(arrays[name]), f"samples of {name}")
    power, precision = _checks.number(p, "p", least=1.0), weight_precision(given.inputs)
    problem = Problem((), len(x), len(y), precision, "euclidean", power, normalise=True)
    problem.set_options(None, threads, False)
    return problem, arrays


def exact_entries(problem: Problem, arrays: Arrays) -> Entries:
    """Solve for the plan alone, which is in range even where its cost is not."""
    *_, rows, cols, masses = ExactSolve(problem, _arrays.FLOAT64).solve(arrays)
    (used,) = masses.nonzero()
    order = used[np.lexsort((cols[used], rows[used]))]
    return Entries(rows[order], cols[order], masses[order])
