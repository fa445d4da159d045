"""The coupling of one source domain with the target."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import kantor
from kantor._arrays import Floats
from kantor._clouds import Extent, mean_of, squared_distances, squared_norms
from kantor._frank_wolfe import Hull, Objective, frank_wolfe
from kantor.adapt._group_lasso import GroupLasso
from kantor.adapt._lp_l1 import OFFSET, LpL1
from kantor.adapt._quadratic import Laplacian, working_type

#: The penalties, with their default tolerances.
TOLERANCES = {"group_lasso": 1e-4, "lp_l1": 1e-3, "laplacian": 0.04}
#: The default epsilon, as a share of the cost scale.
EPSILON = 0.05
#: Likewise, the penalty on both marginals that ``relax="auto"`` stands for.
RELAX = 0.1
# A plain coupling needs no matrix, but in many dimensions one that is small saves time.
_FEW_DIMENSIONS = 16
_MOST_STORED_PAIRS = 2**23
# The ratio of the widths of two clouds, beyond which squared distances between them lose digits.
_UNLIKE = 100


@dataclass(frozen=True)
class Settings:
    """The checked parameters of a `TransportAdapter`, in the caller's units."""

    penalty: str | None
    strength: float
    epsilon: float | None
    relax: tuple[float, float] | None
    neighbours: int
    tol: float | None
    max_iter: int
    threads: int | None
    #: The cost scale, which is the unit of the solves.
    scale: float


def cost_scale(source: Extent, target: Extent) -> float:
    """Return the size of the differences between costs that decide a plan.

    For clouds of equal spread it is about their mean squared distance once they are centred. A
    balanced plan sees the cost only through ``x @ y``, so it scales with each cloud in turn.
    """
    first, second = source.spread, target.spread
    return 2 * math.sqrt(first) * math.sqrt(second) or first + second or 1.0


def default_strength(
    penalty: str | None, scale: float, rows: float, cols: int, classes: int
) -> float:
    """Return a strength whose pull on the plan is a fixed share of the cost scale, at any size."""
    match penalty:
        case "group_lasso":
            # The slope is one over the root of a class's size, if the class shares a column evenly.
            return 0.15 * scale * math.sqrt(rows / classes)
        case "lp_l1":
            # The slope falls by this much from an empty group to one that fills its column.
            fall = 0.5 / math.sqrt(OFFSET) - 0.5 / math.sqrt(OFFSET + 1 / cols)
            return 0.15 * scale / fall
        case "laplacian":
            # Each side's term falls as one over its number of points.
            return 2 / (1 / rows + 1 / cols)
    return 0.0


def couple(
    source: Floats,
    target: Floats,
    extents: tuple[Extent, Extent],
    weights: Floats,
    codes: NDArray[np.intp] | None,
    target_codes: NDArray[np.intp] | None,
    settings: Settings,
) -> tuple[Any, Floats]:
    """Return the plan, and the objective after each solve.

    The `weights` are positive with total 1. The source is sorted by its class `codes`, and is
    overwritten. `target_codes` is -1 where the class is not known.
    """
    scale = settings.scale
    # Centring both clouds only takes a constant off a balanced problem, and saves its digits.
    of_source, of_target = extents if settings.relax is None else (extents[1], extents[1])
    start, end = of_source.centre, of_target.centre
    x, y = np.subtract(source, start, out=source), target - end
    offset = float((start - end) @ (start - end + 2 * (weights @ x - mean_of(y))))
    x *= scale**-0.5
    y *= scale**-0.5
    options: dict[str, Any] = {
        "a": weights,
        "epsilon": settings.epsilon and settings.epsilon / scale,
        "relax": settings.relax and tuple(side / scale for side in settings.relax),
        "threads": settings.threads,
    }
    is_plain = settings.strength == 0 and target_codes is None
    if is_plain and (x.shape[1] <= _FEW_DIMENSIONS or len(x) * len(y) > _MOST_STORED_PAIRS):
        # Scaling them inversely keeps `x @ y`, which the lengths of the wider would swamp.
        widths = of_source.spread**0.5, of_target.spread**0.5
        if max(widths) > _UNLIKE * min(widths) > 0:
            ratio = widths[0] / widths[1]
            offset += scale * (1 - 1 / ratio) * float(weights @ squared_norms(x))
            offset += scale * (1 - ratio) * float(squared_norms(y).mean())
            x, y = x / ratio**0.5, y * ratio**0.5
        transport = kantor.solve_points(x, y, **options)
        return transport, np.array([transport.objective * scale + offset])

    cost: Floats
    if settings.relax is None:
        # The squared lengths add a constant too, and would swamp the rest for unequal spreads.
        cost = x @ (-2 * y).T
        offset += scale * float(weights @ squared_norms(x) + squared_norms(y).mean())
    else:
        cost = squared_distances(x, y)
    if codes is not None and target_codes is not None:
        cost[(codes[:, None] != target_codes) & (target_codes >= 0)] = np.inf
    if settings.strength == 0:
        transport = kantor.solve(cost, **options)
        plan = transport if settings.epsilon is None else transport.plan()
        return plan, np.array([transport.objective * scale + offset])

    objective: Objective
    if settings.penalty == "laplacian":
        dtype = working_type(settings.tol, x.shape[1])
        penalty = Laplacian(x, y, weights, codes, settings.strength, settings.neighbours, dtype)
        objective = Hull(cost, penalty, is_exact=settings.epsilon is None)
    else:
        assert codes is not None
        strength = settings.strength / scale
        if settings.penalty == "lp_l1":
            epsilon = options["epsilon"] if settings.relax is None else None
            objective = LpL1(cost, codes, strength, epsilon, settings.tol)
        else:
            objective = GroupLasso(cost, codes, weights, options["epsilon"], strength, settings.tol)
    values = frank_wolfe(objective, tol=settings.tol, max_iter=settings.max_iter, **options)
    return objective.plan(), np.array(values) * scale + offset
