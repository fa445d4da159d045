"""Squared Euclidean costs, and the scale that defaults are relative to."""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial.distance import cdist

from kantor._arrays import Floats

#: The most pairs of a problem that needs dense matrices, of which it holds about five.
MOST_PAIRS = 10**8


def refuse_large(rows: int, cols: int, what: str, advice: str) -> None:
    """Raise before a dense matrix beyond the limit is asked for."""
    if rows * cols > MOST_PAIRS:
        raise ValueError(
            f"{what} needs a dense matrix of {rows:,} x {cols:,} entries, and the limit is "
            f"{MOST_PAIRS:,}; {advice}"
        )


def squared_norms(points: Floats) -> Floats:
    """Return the squared length of each row."""
    return np.asarray(np.einsum("ij,ij->i", points, points))


def squared_distances(x: Floats, y: Floats) -> Floats:
    """Return all squared distances by one product. The clouds should lie around the origin."""
    cost = x @ y.T
    cost *= -2
    cost += squared_norms(x)[:, None]
    cost += squared_norms(y)
    return cost


def spread(points: Floats) -> float:
    """Return the mean squared distance to the centre, unmoved by a few far outliers."""
    radii = cdist(points.mean(axis=0, keepdims=True), points, "sqeuclidean")
    inner = radii <= np.quantile(radii, 0.9)
    centre = inner / max(inner.sum(), 1) @ points
    radii = cdist(centre, points, "sqeuclidean")
    # Where nine points in ten coincide, the others count in full; where all do, nothing does.
    rounding = float(np.square(1e-13 * centre).sum())
    sizes = (float(np.minimum(radii, np.quantile(radii, 0.9)).mean()), float(radii.mean()))
    return next((size for size in sizes if not size <= rounding), 0.0)


def cost_scale(source: Floats, target: Floats) -> float:
    """Return the size of the differences between costs that decide a plan.

    For clouds of equal spread it is about their mean squared distance once they are centred. A
    balanced plan sees the cost only through ``x @ y``, so it scales with each cloud in turn.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        first, second = spread(source), spread(target)
    if not math.isfinite(first + second):
        raise OverflowError("squared distances in X or X_target overflow float64; rescale them")
    return 2 * math.sqrt(first) * math.sqrt(second) or first + second or 1.0
