"""The choice of method for each example.

A loss is NaN until it is known. Each native method fills in those that it can prove to meet the
tolerance. What is left is tried again in doubles, and then goes to the general solvers.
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
from kantor._errors import ConvergenceError
from kantor._labels.cost import MOST_TABULATED, Examples, GroundCost, padded
from kantor._labels.general import general_losses
from kantor._labels.prediction import check_logits
from kantor._labels.settings import LINKS, Settings
from kantor._labels.targets import Targets

# Costs that are not tabulated are computed about this many at a time.
_CHUNK = 2**24

# Single precision cannot measure a smaller marginal error.
_LEAST_SINGLE_TOL = 2e-5
_LEAST_TOL = 1e-13

# Sinkhorn's iteration is taken no further than this past the caller's `tol`, in each precision.
_FINEST = {FLOAT32: 3e-6, FLOAT64: 1e-9}

# The marginal error that doubles can reach, for each epsilon in the greatest cost.
_ROUNDING = 3e-14

# Over this many epsilons, costs are too even to cut any group of labels off from the rest.
_EVEN_SPREAD = 4

# A prediction this near its target, in L1, moves too little mass for single precision.
_LEAST_SINGLE_GAP = 0.1

# The mean error of the potentials, in epsilons, is held to this many times `tol`; or, where that
# has to be tested, times at least the second.
_MOST_MOVEMENT = 20
_LEAST_TESTED = 1e-4

# Sinkhorn's iteration takes penalties within this factor of epsilon, in each precision.
_MOST_PENALTY = {FLOAT32: 200, FLOAT64: 1e6}

# Newton's method, which is sure of its potentials, takes on this many labels if it must.
_MOST_NEWTON = 64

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
        cost._precision_for(logits.dtype, settings.epsilon) == FLOAT32
        and not 0 < settings.tol < _LEAST_SINGLE_TOL
        and (not settings.is_relaxed or _is_relaxed_in_single(targets, cost, settings))
    )
    logits = np.ascontiguousarray(logits, FLOAT32 if is_single else FLOAT64)
    losses, gradients = np.full(len(logits), np.nan), np.empty(logits.shape, logits.dtype)
    if np.count_nonzero(targets.sizes) < len(logits):
        is_empty = targets.sizes == 0
        losses[is_empty] = gradients[is_empty] = 0
    if settings.relax[0] < math.inf or not settings.is_relaxed:
        _solve_natively(logits, targets, cost, settings, losses, gradients)

    is_left = np.isnan(losses)
    if not np.count_nonzero(is_left):
        return losses, gradients
    if not np.isfinite(logits).all() or settings.link == "exp":
        check_logits(logits, is_left, settings.link)
    left = np.flatnonzero(is_left)
    subset = logits[left].astype(FLOAT64, copy=False), targets.take(left), cost
    retry = example_losses if is_single else general_losses
    tol = _finer(settings, FLOAT64)
    if settings.epsilon and not is_single:
        # The general solver tests nothing but the marginals, and takes them to near rounding.
        finest = _ROUNDING * cost._largest / settings.epsilon
        tol = max(_sure_tol(cost, settings), min(tol, finest))
    try:
        losses[left], gradients[left] = retry(*subset, replace(settings, tol=tol))
    except ConvergenceError:
        # Rounding can put the finer tolerance out of reach. Only the caller's is a promise.
        if tol == settings.tol:
            raise
        losses[left], gradients[left] = retry(*subset, settings)
    return losses, gradients


def _finer(settings: Settings, dtype: np.dtype[Any]) -> float:
    """Return the marginal error at which the gradient can be trusted, and not only the loss.

    Where little mass crosses between two groups of labels, the step in the potentials between them
    rests on that mass alone. Newton's method measures this; other methods must go well past `tol`.
    """
    return min(settings.tol, max(settings.tol / 100, _FINEST[dtype]))


def _can_share(settings: Settings, dtype: np.dtype[Any]) -> bool:
    """Tell whether the iteration on a shared kernel takes these options."""
    epsilon, most = settings.epsilon, _MOST_PENALTY[dtype]
    return epsilon > 0 and all(
        penalty == math.inf or epsilon / most <= penalty <= epsilon * most
        for penalty in settings.relax
    )


def _is_relaxed_in_single(targets: Targets, cost: GroundCost, settings: Settings) -> bool:
    """Tell whether every example goes to the shared kernel, which alone can do without doubles."""
    return (
        _can_share(settings, FLOAT32)
        and settings.link != "softmax"
        and settings.relax[0] < math.inf
        and cost._is_worth_a_table(targets)
        and targets.sizes.min(initial=cost.n_labels) > _most_narrow(cost.n_labels, settings)
    )


def _most_narrow(labels: int, settings: Settings) -> int:
    """Return the most labels of a target for which a method that is quadratic in them pays."""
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

    uses_table = cost._is_worth_a_table(targets)
    if uses_table and targets.are_classes and not settings.is_relaxed:
        # A product with stored costs is quicker than any walk over the labels.
        classes = np.full(len(logits), -1, np.int64)
        classes[targets.sizes > 0] = targets.labels
        arrays = logits[..., None], classes, -1, losses, gradients
        table = cost._table(logits.dtype, threads)
        _native.class_losses(*arrays, table, settings.epsilon, False, threads)
        return
    if not settings.epsilon and cost._solve_exactly(examples(targets), threads):
        return

    most = _most_narrow(cost.n_labels, settings)
    if uses_table:
        table = cost._table(logits.dtype, threads)
        given = examples(targets), table
        _native.narrow_losses(*given, *smoothing, most, threads)
        if _can_share(settings, logits.dtype) and math.isnan(losses.sum()):
            _native.shared_losses(*given, *_shared_options(cost, settings, logits.dtype), threads)
        if settings.epsilon and logits.dtype == FLOAT64 and math.isnan(losses.sum()):
            _native.narrow_losses(*given, *smoothing, _MOST_NEWTON, threads)
    else:
        most = max(most, _MOST_NEWTON) if settings.is_relaxed else most
        for rows, part, columns in _chunks(targets, cost, most, logits.dtype, threads):
            _native.narrow_losses(examples(part, rows), columns, *smoothing, most, threads)

    if not is_tightened:
        _tighten(logits, targets, cost, settings, losses, gradients)


def _sure_tol(cost: GroundCost, settings: Settings) -> float:
    """Return a marginal error that settles the gradient of any example; zero if none does."""
    epsilon, (relax_a, relax_b) = settings.epsilon, settings.relax
    # Through a softmax, a relaxed gradient is a difference of terms that may be far larger.
    cancels = settings.is_relaxed and settings.link == "softmax"
    most = _finer(settings, FLOAT64) if cancels else settings.tol
    if cost._largest <= _EVEN_SPREAD * epsilon:
        return most
    # The penalties tie each potential to its own mass, however little crosses to other labels.
    tie = epsilon / (relax_a + epsilon) + epsilon / relax_b
    return min(settings.tol * _MOST_MOVEMENT * tie, most)


def _shared_options(
    cost: GroundCost, settings: Settings, dtype: np.dtype[Any]
) -> tuple[float, float, float, float, float, float]:
    """Return the options of `shared_losses`, under which it vouches for the gradient too."""
    tol, movement = _sure_tol(cost, settings), math.inf
    if tol < (finer := _finer(settings, dtype)):
        tol, movement = finer, _MOST_MOVEMENT * max(settings.tol, _LEAST_TESTED)
    gap = _LEAST_SINGLE_GAP if dtype == FLOAT32 and not settings.is_relaxed else 0.0
    return settings.epsilon, tol, *settings.relax, gap, movement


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
    if cost._largest <= lever * (float(np.abs(losses).min(initial=np.inf)) + settings.epsilon):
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
