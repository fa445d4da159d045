"""The group-lasso penalty of Courty, Flamary, Tuia and Rakotomamonjy (2017)."""

from __future__ import annotations

import itertools
from collections import deque

import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Floats
from kantor._frank_wolfe import Progress
from kantor._transport import Transport

_MEMORY = 8
_MOST_NEWTON_STEPS = 50
_NEWTON_TOLERANCE = 0.03


class GroupLasso:
    """``strength * sum(|P[class, j]|)`` over classes and columns, for an entropic plan.

    The penalty is the greatest ``strength * <W, P>`` over the W whose groups have length 1. So
    each solve under ``C + strength * W`` is a lower bound, and gives a duality gap. Taking the
    gradient for the next W overshoots once `strength` exceeds `epsilon`. The next W is instead the
    gradient at the plan that it will itself produce, for the current row potentials. That is
    ascent by blocks on the dual, and Anderson's method speeds it up in those potentials.

    The rows are sorted by their class `codes`, and their `weights` are positive.
    """

    def __init__(
        self,
        cost: Floats,
        codes: NDArray[np.intp],
        weights: Floats,
        epsilon: float,
        strength: float,
        tol: float | None,
    ) -> None:
        self.cost = cost
        self.log_weights = np.log(weights)
        self.epsilon = epsilon
        self.strength = strength
        edges = [0, *(np.flatnonzero(np.diff(codes)) + 1), len(codes)]
        self.classes = [slice(*ends) for ends in itertools.pairwise(edges)]
        # Rounding in W reaches the plan multiplied by `strength / epsilon`.
        is_loose = tol is not None and tol >= 1e-5 and strength <= 1e3 * epsilon
        dtype = np.float32 if is_loose else np.float64
        # The logarithm of W is the state, since W itself underflows.
        self.log_slope = np.empty(cost.shape, dtype)
        self.slope = np.empty(cost.shape, dtype)
        self.linearised = np.empty_like(cost)
        for rows in self.classes:
            self.slope[rows] = (rows.stop - rows.start) ** -0.5
            self.log_slope[rows] = -0.5 * np.log(rows.stop - rows.start)
        #: The row potentials that W is to answer.
        self.potentials: Floats | None = None
        self.outputs: deque[Floats] = deque(maxlen=_MEMORY)
        self.residuals: deque[Floats] = deque(maxlen=_MEMORY)
        self.best = np.empty_like(cost)
        self.value, self.lower_bound = np.inf, -np.inf

    def linearise(self) -> Floats:
        for rows in self.classes:
            if self.potentials is not None:
                self.respond(rows, self.potentials[rows])
            block = self.linearised[rows]
            np.multiply(self.slope[rows], self.strength, out=block, dtype=np.float64)
            block += self.cost[rows]
        return self.linearised

    def step(self, transport: Transport) -> Progress:
        plan, solved = transport.plan(), float(transport.objective)
        lengths = sum(np.sqrt(_column_dots(plan[rows], plan[rows])).sum() for rows in self.classes)
        gap = self.strength * float(lengths - _column_dots(plan, self.slope).sum())
        if solved + gap <= self.value:
            self.best[:], self.value = plan, solved + gap
        self.extrapolate(transport.potentials[0], has_risen=solved >= self.lower_bound)
        self.lower_bound = max(self.lower_bound, solved)
        return Progress(self.value, gap, self.strength * lengths)

    def plan(self) -> Floats:
        return self.best

    def extrapolate(self, output: Floats, *, has_risen: bool) -> None:
        """Choose the next potentials. An extrapolation that lowered the dual is taken back."""
        # A row with no allowed pair may have any potential.
        output = np.where(np.abs(output) < 1e300, output, 0)
        output -= np.median(output)
        if not has_risen and len(self.outputs) > 1:
            self.potentials = self.outputs[-1]
            self.outputs.clear()
            self.residuals.clear()
            return
        if self.potentials is not None:
            self.outputs.append(output)
            # The potential of a far outlier is so large that its changes are rounding.
            is_near = np.abs(output) < 1e6 * self.epsilon
            residual = is_near * (output - self.potentials)
            self.residuals.append(residual - residual.mean())
        self.potentials = output
        if len(self.outputs) > 1:
            changes = np.diff(self.residuals, axis=0).T
            mixing = np.linalg.lstsq(changes, self.residuals[-1], rcond=1e-8)[0]
            self.potentials = output - mixing @ np.diff(self.outputs, axis=0)

    def respond(self, rows: slice, potentials: Floats) -> None:
        """Solve ``log(w) + ratio * w = scores - constant`` with ``|w| = 1``, in each group."""
        # A smaller ratio has no more effect, and would vanish in single precision.
        ratio = max(float(self.strength / self.epsilon), 1e-20)
        w, log_w = self.slope[rows], self.log_slope[rows]
        lifted = potentials + self.epsilon * self.log_weights[rows]
        scores = lifted[:, None] - self.cost[rows]
        # Pairs are forbidden in whole groups, whose slope then does not matter.
        scores[:, np.isinf(scores[0])] = 0
        scores -= scores.max(axis=0)
        scores = np.multiply(scores, 1 / self.epsilon, out=np.empty(scores.shape, w.dtype))
        for _ in range(_MOST_NEWTON_STEPS):
            stiffness = ratio * w
            residual = scores - stiffness
            residual -= log_w
            stiffness += 1
            influence = w * w
            influence /= stiffness
            residual -= _column_dots(influence, residual) / influence.sum(axis=0)
            step = np.divide(residual, stiffness, out=stiffness)
            log_w += step
            # Newton's step in log(w) overshoots from below; the linear term alone caps the rise.
            ceiling = np.maximum(residual, 0, out=residual)
            ceiling /= ratio
            ceiling += w
            np.minimum(ceiling, 1e10, out=ceiling)
            np.minimum(log_w, np.log(ceiling, out=ceiling), out=log_w)
            # Far smaller entries would be subnormal when squared, which is slow.
            np.exp(np.maximum(log_w, -35, out=w), out=w)
            lengths = np.sqrt(np.square(w, out=influence).sum(axis=0, dtype=np.float64))
            lengths = lengths.astype(w.dtype)
            w /= lengths
            log_w -= np.log(lengths)
            step *= w
            if (1 + ratio) * _column_dots(step, step).mean() < _NEWTON_TOLERANCE:
                break


def _column_dots(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", first, second))
