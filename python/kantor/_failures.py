"""Words for the statuses that the native solvers return."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kantor import _arrays, _checks
from kantor._errors import ConvergenceError, InfeasibleError
from kantor._native import Status
from kantor._operation import Arrays, Shape
from kantor._problem import DOUBLE_TOL, Problem

# Bounds on the heaviest row of an entropic plan, with room for lighter entries that count.
_LEAST_MASS, _MOST_MASS = 1e-290, 1e306


def place_in(batch: Shape, index: int) -> str:
    """Return the words that locate a problem, if it is one of a batch."""
    return (
        f" in problem {[int(k) for k in np.unravel_index(index, batch)]} of the batch"
        if batch
        else ""
    )


def explain(status: int, index: int, batch: Shape, problem: Problem, arrays: Arrays) -> Exception:
    """Return, or raise, the error for problem number `index` of a batch."""
    where = place_in(batch, index)
    check_entries(problem, arrays)
    totals = {side: _total(arrays[side], batch, index) for side in "ab"}

    match status:
        case Status.INVALID_WEIGHTS:
            side = "b" if 0 < totals["a"] < np.inf or (problem.normalise and totals["a"]) else "a"
            return ValueError(
                f"{side} must have a positive, finite total{where}, got {totals[side]}"
            )
        case Status.UNEQUAL_TOTALS:
            advice = (
                "Normalise them, or pass mass= to move part of it, or relax= with epsilon= for "
                "unbalanced transport"
            )
            return unequal_totals(index, batch, arrays, advice)
        case Status.EXCESS_MASS:
            return ValueError(
                f"mass ({problem.mass:.9g}) exceeds the smaller of the totals of a "
                f"({totals['a']:.9g}) and b ({totals['b']:.9g}){where}"
            )
        case Status.INFEASIBLE if problem.entropy and not _forbids_pairs(problem, arrays):
            # To the iteration, a cost that is too many times epsilon is infinite.
            return OverflowError(f"the costs are too large beside epsilon{where}; raise epsilon")
        case Status.OUT_OF_RANGE if problem.entropy:
            return OverflowError(f"the costs are too small beside epsilon{where}; lower epsilon")
        case Status.INFEASIBLE:
            return InfeasibleError(f"infeasible{where}: no plan avoids the forbidden pairs of cost")
    points = "cells" if problem.grid else "x and y"
    subject = "cost, a and b" if problem.metric is None else f"the distances between {points}"
    return OverflowError(f"{subject} span more than float64 can hold{where}; rescale the input")


def unequal_totals(index: int, batch: Shape, arrays: Arrays, advice: str) -> ValueError:
    """Word the error of a problem whose two sides differ in mass."""
    a, b = (_total(arrays[side], batch, index) for side in "ab")
    return ValueError(
        f"the two totals ({a:.9g} and {b:.9g}) differ{place_in(batch, index)}: "
        f"a and b must hold the same mass. {advice}"
    )


def _forbids_pairs(problem: Problem, arrays: Arrays) -> bool:
    return problem.sparse is not None or ("cost" in arrays and arrays["cost"].max() == np.inf)


def _total(weights: NDArray[Any] | None, batch: Shape, index: int) -> float:
    if weights is None:
        return 1.0
    with np.errstate(over="ignore"):
        return float(
            np.broadcast_to(weights, (*batch, weights.shape[-1]))[
                np.unravel_index(index, batch)
            ].sum()
        )


def check_in_range(state: Arrays, problem: Problem) -> None:
    """Raise if the entries of an entropic plan lie where the vector exponential is cut off.

    The solve works on weights of total 1, so its values are right even then.
    """
    sums = state["row_sums"]
    if sums.ndim == 1 and _LEAST_MASS <= _arrays.magnitude(sums) <= _MOST_MASS:
        return
    xp = _arrays.namespace(sums)
    peaks = xp.max(sums, axis=-1)
    is_faint = peaks < _LEAST_MASS
    if problem.entropy and problem.is_relaxed and is_faint.any():
        # Here a plan may be negligible beside its weights, which are 1 in all for a distance.
        if problem.normalise:
            return
        epsilon = problem.entropy.epsilon
        with np.errstate(over="ignore", invalid="ignore"):
            sides = [state[k] - state[f] / epsilon for k, f in ("kf", "hg")]
        logs = [xp.max(xp.where(xp.isfinite(side), side, -np.inf), axis=-1) for side in sides]
        is_faint &= xp.isfinite(logs[0] + logs[1]) & (logs[0] + logs[1] < math.log(_LEAST_MASS))
    if (is_faint | (peaks > _MOST_MASS)).any():
        raise OverflowError(
            "a and b are too near the limits of float64 for an entropic plan or its gradients; "
            "rescale them"
        )


def check_resolved(state: Arrays, tol: float) -> None:
    """Raise if an entropic plan cannot be computed from its log scalings to within `tol`.

    The solve takes each row's least cost off exactly, so its values can be right even then.
    """
    for scalings, sums in ((state["k"], state["row_sums"]), (state["h"], state["col_sums"])):
        if _arrays.magnitude(scalings) < 2.0**54 * min(tol or DOUBLE_TOL, 1):
            continue
        xp = _arrays.namespace(sums)
        rounding = xp.where(sums > 0, abs(scalings), xp.zeros_like(sums)) * 2.0**-54
        error = (sums * xp.expm1(rounding.clip(0, 50))).sum(axis=-1)
        if (error > 2 * (tol or DOUBLE_TOL) * sums.sum(axis=-1)).any():
            raise ConvergenceError(
                f"costs in use reach {float(rounding.max()) * 2**54:.0e} times epsilon, where "
                "float64 cannot express the plan or its gradients; raise epsilon, or drop outliers"
            )


def check_distributions(problem: Problem, arrays: Arrays) -> None:
    """Raise for bad entries, or for weights that cannot be scaled to total 1."""
    check_entries(problem, arrays)
    for side in "ab":
        if arrays[side] is not None and not arrays[side].any(axis=-1).all():
            raise ValueError(f"{side} must have a positive, finite total, got 0")


def check_entries(problem: Problem, arrays: Arrays) -> None:
    """Raise if an argument holds a number that it must not."""
    for name in ("cost", "x", "y", "a", "b"):
        if (array := arrays.get(name)) is None:
            continue
        if problem.grid and name in ("a", "b"):
            array = array.reshape(*array.shape[:-1], *problem.grid)
        if name == "cost":
            _checks.refuse(array, np.isnan(array), name, "contains NaN")
            _checks.refuse(array, array == -np.inf, name, "contains -inf")
        else:
            _checks.finite(array, name)
        if name in ("a", "b"):
            _checks.refuse(array, array < 0, name, "has a negative weight")

    if problem.metric == "cosine":
        for name, side in (("x", "a"), ("y", "b")):
            cloud, weights = arrays[name], arrays[side]
            is_zero = ~cloud.any(axis=-1) & (True if weights is None else weights > 0)
            if is_zero.any():
                raise ValueError(
                    f"{name} has a zero vector at index {np.argwhere(is_zero)[0].tolist()}, "
                    "for which the cosine distance is undefined"
                )
