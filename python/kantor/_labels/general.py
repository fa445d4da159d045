"""The loss by the general solvers, for what the methods particular to labels leave."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from kantor._arrays import FLOAT64, Floats
from kantor._labels.cost import GroundCost
from kantor._labels.prediction import Prediction
from kantor._labels.settings import Settings
from kantor._labels.targets import Integers, Targets
from kantor._solve import solve
from kantor._transport import Transport

# The general solvers are given about this many logits at a time.
_GENERAL_CHUNK = 2**21

# Smaller masses are raised to the exponential of this, so that no side underflows as a whole.
_LEAST_LOG = -600.0


def general_chunks(rows: Integers, width: int) -> Iterator[Integers]:
    """Split rows into runs that bound the memory of the general solvers."""
    run = max(_GENERAL_CHUNK // width, 1)
    return (rows[first : first + run] for first in range(0, len(rows), run))


def general_losses(
    logits: Floats, targets: Targets, cost: GroundCost, settings: Settings
) -> tuple[Floats, Floats]:
    """Return each row's loss and its gradient in the logits. Every row has a label."""
    count = cost.n_labels
    losses, gradients = np.empty(len(logits)), np.empty_like(logits)
    uses_table = cost._is_worth_a_table(targets)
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
            losses[rows], gradients[rows] = _metric_losses(
                prediction, target, matrix, settings.threads
            )
        else:
            solved = GeneralLoss(prediction, target, matrix, settings)
            losses[rows], gradients[rows] = solved.losses, solved.logits_gradient()
    return losses, gradients


def _metric_losses(
    prediction: Prediction, target: Floats, cost: Floats, threads: int
) -> tuple[Floats, Floats]:
    """Return exact losses and gradients for a cost that obeys the triangle inequality.

    The mass that the two sides have in common stays put, which leaves a quarter of the problem.
    """
    surplus = prediction.masses - target
    sides = [np.maximum(surplus, 0), np.maximum(-surplus, 0)]
    totals = [side.sum(axis=1, keepdims=True) for side in sides]
    moved = np.minimum(*totals)
    a, b = (
        np.divide(side, total, out=target.copy(), where=moved > 0)
        for side, total in zip(sides, totals, strict=True)
    )
    transport = solve(cost, a, b, threads=threads or None)
    # At an empty row the solver's potential is the c-transform, as the whole problem needs.
    gradient = prediction.pull_back(prediction.masses * transport.potentials[0] * (moved > 0))
    return transport.cost * moved[:, 0], gradient


class GeneralLoss:
    """The losses of examples with one cost, whose columns are those of `target`.

    The solver measures entropy relative to its weights, and Frogner's objective does not. Both have
    the same plan if each weight is raised to ``relax / (relax + epsilon)`` and scaled, and they
    then differ by terms that are known.
    """

    def __init__(
        self, prediction: Prediction, target: Floats, cost: Floats, settings: Settings
    ) -> None:
        self.prediction, self.target, self.settings = prediction, target, settings
        if settings.epsilon:
            self.losses, self.potentials = self._solve_entropic(cost)
        else:
            self.transport: Transport = solve(
                cost, prediction.masses, target, threads=settings.threads or None
            )
            self.losses, self.potentials = self.transport.cost, self.transport.potentials

    def _solve_entropic(self, cost: Floats) -> tuple[Floats, tuple[Floats, Floats]]:
        epsilon, relax = self.settings.epsilon, self.settings.relax
        logs = (self.prediction.logs, _log(self.target))
        raised = [
            np.maximum(side / (1 + epsilon / penalty), _LEAST_LOG)
            for side, penalty in zip(logs, relax, strict=True)
        ]
        a, b = np.exp(raised[0]), np.exp(raised[1]) * (self.target > 0)
        log_total = sum(np.log(side.sum(axis=1, keepdims=True)) for side in (a, b)) / 2
        pull = epsilon * (log_total - 1)
        scale = np.exp(pull / (epsilon + sum(relax)))
        self.transport = solve(
            cost,
            a * scale,
            b * scale,
            epsilon=epsilon,
            relax=relax,
            tol=self.settings.tol,
            threads=self.settings.threads or None,
        )

        losses = self.transport.objective - epsilon * (scale * np.exp(log_total))[:, 0]
        potentials = []
        for k, share in enumerate(_shares(epsilon, relax)):
            offset = epsilon * logs[k] / (1 + epsilon / relax[k]) - share * pull
            excess = _withheld(logs[k], offset, relax[k])
            losses += (excess if k == 0 else excess * (self.target > 0)).sum(axis=1)
            potentials.append(self.transport.potentials[k] + offset)
        return losses, (potentials[0], potentials[1])

    def logits_gradient(self) -> Floats:
        """Return the gradient of each loss in its logits."""
        in_logs = _withheld(self.prediction.logs, self.potentials[0], self.settings.relax[0])
        return self.prediction.pull_back(in_logs)

    def target_gradient(self) -> Floats:
        """Return the gradient of each loss in its target, kept finite where that has no mass."""
        slopes = _withheld(np.zeros(self.target.shape), self.potentials[1], self.settings.relax[1])
        if self.settings.is_relaxed:
            return slopes
        return np.asarray(slopes - (slopes * self.target).sum(axis=1, keepdims=True))


def _log(masses: Floats) -> Floats:
    return np.asarray(np.log(np.maximum(masses, 1e-300)))


def _shares(epsilon: float, relax: tuple[float, float]) -> list[float]:
    """Return ``relax / (epsilon + sum(relax))``, or its limit."""
    if math.inf in relax:
        return [(penalty == math.inf) / relax.count(math.inf) for penalty in relax]
    return [penalty / (epsilon + sum(relax)) for penalty in relax]


def _withheld(logs: Floats, potentials: Floats, penalty: float) -> Floats:
    """Return ``penalty * mass * (1 - exp(-potential / penalty))``, or its limit."""
    if penalty == math.inf:
        return np.exp(logs) * potentials
    growth = -potentials / penalty
    larger = np.exp(np.minimum(logs + np.maximum(growth, 0), 650))
    return np.asarray(penalty * larger * np.sign(growth) * np.expm1(-np.abs(growth)))
