"""The choice of method for each example.

A loss is NaN until it is known. Each native method fills in those that it can prove to meet the
tolerance. What is left is tried again in doubles, with a tighter tolerance if it is near its
target, and then goes to the general solvers.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kantor import _native
from kantor._arrays import FLOAT32, FLOAT64, Floats
from kantor.losses._cost import MOST_TABULATED, Examples, GroundCost, padded
from kantor.losses._general import GeneralLoss, Prediction, check_logits, metric_losses
from kantor.losses._settings import LINKS, Settings
from kantor.losses._targets import Integers, Targets

# Costs that are not tabulated are computed about this many at a time.
_CHUNK = 2**24

# The general solvers are given about this many logits at a time.
_GENERAL_CHUNK = 2**21

# Single precision cannot measure a smaller marginal error.
_LEAST_SINGLE_TOL = 2e-5
_LEAST_TOL = 1e-13

# The tolerance for a prediction near its target is tightened no further than this.
_LEAST_NEAR_TOL = 1e-8

# How many times the loss the greatest cost may be, before the mass that a method may leave in the
# wrong place could matter. That mass is `tol` with epsilon, and a few roundings without.
_ENTROPIC_LEVER = 50
_EXACT_LEVER = 1e9


def example_losses(
    logits: NDArray[Any], targets: Targets, cost: GroundCost, settings: Settings
) -> tuple[Floats, Floats]:
    """Return each row's loss and its gradient in the logits; zeros for a row with no label.

    Unless the loss is relaxed, the targets have been normalised.
    """
    is_single = (
        logits.dtype == FLOAT32
        and cost._fits_single
        and not 0 < settings.tol < _LEAST_SINGLE_TOL
        and not settings.is_relaxed
    )
    logits = np.ascontiguousarray(logits, FLOAT32 if is_single else FLOAT64)
    is_labelled = targets.sizes > 0
    losses = np.where(is_labelled, np.nan, 0.0)
    gradients = np.empty_like(logits)
    if not is_labelled.all():
        gradients[~is_labelled] = 0
    if settings.relax[0] < math.inf or not settings.is_relaxed:
        _solve_natively(logits, targets, cost, settings, losses, gradients)

    is_left = np.isnan(losses)
    if not is_left.any():
        return losses, gradients
    if not np.isfinite(logits).all() or settings.link == "exp":
        check_logits(logits, is_left, settings.link)
    left = np.flatnonzero(is_left)
    is_near = _are_near(logits[left], targets.take(left), _least_gap(settings))
    for rows, retry, tol in (
        (left[is_near], example_losses, max(settings.tol / 1000, _LEAST_NEAR_TOL)),
        (left[~is_near], example_losses if is_single else _solve_generally, settings.tol),
    ):
        if len(rows):
            subset = logits[rows].astype(FLOAT64, copy=False), targets.take(rows)
            losses[rows], gradients[rows] = retry(*subset, cost, replace(settings, tol=tol))
    return losses, gradients


def _least_gap(settings: Settings) -> float:
    """Return how near, in L1, a prediction may be to its target for `tol` to settle its gradient.

    The potentials depend on the mass that moves, so the marginal error must be far less than that.
    """
    if settings.is_relaxed or settings.tol <= _LEAST_NEAR_TOL:
        return 0.0
    return min(1000 * settings.tol, 0.1)


def _are_near(logits: Floats, targets: Targets, gap: float) -> NDArray[np.bool_]:
    """Tell which predictions are within `gap` of their targets. Every row has a label."""
    if not gap:
        return np.zeros(len(logits), bool)
    rows = np.arange(len(logits)).repeat(targets.sizes)
    shortfalls = targets.masses - Prediction(logits, "softmax").masses[rows, targets.labels]
    return np.asarray(2 * np.add.reduceat(np.maximum(shortfalls, 0), targets.starts[:-1]) < gap)


def _most_narrow(labels: int, settings: Settings) -> int:
    """Return the most labels of a target for which a method that is quadratic in them pays."""
    if settings.is_relaxed:
        return 64
    if settings.epsilon:
        return min(max(labels // 8, 8), 64 if labels <= MOST_TABULATED else 256)
    return min(max(int(1.5 * math.sqrt(labels)), 12), 256)


def _solve_natively(
    logits: Floats,
    targets: Targets,
    cost: GroundCost,
    settings: Settings,
    losses: Floats,
    gradients: Floats,
    is_tightened: bool = False,
) -> None:
    link, threads = LINKS.index(settings.link), settings.threads
    smoothing = (settings.epsilon, settings.tol, *settings.relax)

    def examples(part: Targets, rows: slice = slice(None)) -> Examples:
        compressed = (part.starts, part.labels, part.masses)
        return logits[rows], link, *compressed, losses[rows], gradients[rows]

    uses_table = _uses_table(cost, targets)
    # With a label a row, a product with stored costs is quicker than any walk over the labels.
    is_product = uses_table and not settings.epsilon and targets.sizes.max(initial=0) <= 1
    if not (settings.epsilon or is_product) and cost._solve_exactly(examples(targets), threads):
        return

    most = _most_narrow(cost.n_labels, settings)
    if uses_table:
        table = cost._table(logits.dtype, threads)
        _native.narrow_losses(examples(targets), table, *smoothing, most, threads)
        if settings.epsilon and not settings.is_relaxed and np.isnan(losses).any():
            limits = (settings.tol, _least_gap(settings))
            _native.shared_losses(examples(targets), table, settings.epsilon, *limits, threads)
    else:
        for rows, part, columns in _chunks(targets, cost, most, logits.dtype, threads):
            _native.narrow_losses(examples(part, rows), columns, *smoothing, most, threads)

    if not (is_tightened or is_product):
        _tighten(logits, targets, cost, settings, losses, gradients)


def _tighten(
    logits: Floats,
    targets: Targets,
    cost: GroundCost,
    settings: Settings,
    losses: Floats,
    gradients: Floats,
) -> None:
    """Solve again where a light, far label may not have had its due, to a tolerance where it must.

    Exact losses have no tolerance, and are left to the general solver.
    """
    lever = _ENTROPIC_LEVER if settings.epsilon else _EXACT_LEVER
    if cost._largest <= lever * settings.epsilon:
        return
    shares = (np.abs(losses) + settings.epsilon) * (lever / cost._largest)
    is_unsafe = (shares < 1) & (targets.sizes > 1)
    if not is_unsafe.any():
        return
    tol = settings.tol * lever * settings.epsilon / cost._largest
    is_single = (shares * settings.tol >= _LEAST_SINGLE_TOL) & (logits.dtype == FLOAT32)
    for is_chosen, dtype, tight in (
        (is_single, FLOAT32, max(tol, _LEAST_SINGLE_TOL)),
        (~is_single, FLOAT64, tol),
    ):
        rows = np.flatnonzero(is_unsafe & is_chosen)
        again = np.full(len(rows), np.nan), np.zeros((len(rows), cost.n_labels), dtype)
        if len(rows) and tight >= _LEAST_TOL:
            chosen: Floats = np.asarray(logits[rows], dtype)
            subset = chosen, targets.take(rows)
            _solve_natively(*subset, cost, replace(settings, tol=tight), *again, is_tightened=True)
        losses[rows], gradients[rows] = again


def _uses_table(cost: GroundCost, targets: Targets) -> bool:
    return cost._is_tabulated or cost.n_labels <= min(len(targets.labels), MOST_TABULATED)


def _chunks(
    targets: Targets, cost: GroundCost, most: int, dtype: np.dtype[Any], threads: int
) -> Iterator[tuple[slice, Targets, Floats]]:
    """Yield runs of rows, with their labels renumbered, and the costs to those labels.

    Rows on more than `most` labels are left empty. The costs are overwritten at each step.
    """
    sizes = targets.sizes
    is_kept = (sizes <= most).repeat(sizes)
    labels, masses = targets.labels[is_kept], targets.masses[is_kept]
    starts = np.concatenate([[0], np.where(sizes <= most, sizes, 0).cumsum()])
    room = min(max(_CHUNK // cost.n_labels, most), len(labels))
    columns = np.zeros((room, padded(cost.n_labels)), dtype)
    first = 0
    while starts[first] < len(labels):
        last = int(starts.searchsorted(starts[first] + room, side="right")) - 1
        entries = slice(starts[first], starts[last])
        used, places = np.unique(labels[entries], return_inverse=True)
        cost._fill(used, columns[: len(used)], threads)
        part = Targets(starts[first : last + 1] - starts[first], places, masses[entries])
        yield slice(first, last), part, columns
        first = last


def general_chunks(rows: Integers, width: int) -> Iterator[Integers]:
    """Split rows into runs that bound the memory of the general solvers."""
    run = max(_GENERAL_CHUNK // width, 1)
    return (rows[first : first + run] for first in range(0, len(rows), run))


def _solve_generally(
    logits: Floats, targets: Targets, cost: GroundCost, settings: Settings
) -> tuple[Floats, Floats]:
    count = cost.n_labels
    losses, gradients = np.empty(len(logits)), np.empty_like(logits)
    uses_table = _uses_table(cost, targets)
    is_metric = uses_table and not settings.epsilon and cost._is_metric(len(logits))
    for rows in general_chunks(np.arange(len(logits)), count if uses_table else _GENERAL_CHUNK):
        prediction, part = Prediction(logits[rows], settings.link), targets.take(rows)
        if uses_table:
            target, columns = part.dense(count), cost._table(FLOAT64, settings.threads)
        else:
            target = part.masses[None]
            columns = cost._compute(part.labels, FLOAT64, settings.threads)
        matrix = columns[:, :count].T
        if is_metric:
            losses[rows], gradients[rows] = metric_losses(
                prediction, target, matrix, settings.threads
            )
        else:
            solved = GeneralLoss(prediction, target, matrix, settings)
            losses[rows], gradients[rows] = solved.losses, solved.logits_gradient()
    return losses, gradients
