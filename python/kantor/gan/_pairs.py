"""The cone critic's smoothed objective on a sample of (cell, cone) pairs, and its ascent."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from kantor._arrays import Floats
from kantor.gan._cells import Cells, Indices
from kantor.gan._cones import BLOCK, heights

#: Pairs are drawn this much hotter than they are weighed, to stay useful as the offsets move.
_HEAT = 3.0
#: How many pairs each cell draws regardless of height; they hold back a large move.
_FAR_PAIRS = 4
#: How many groups of cones a Newton step moves.
_GROUPS = 128
#: A matrix of up to this many entries is quicker to multiply by if it is dense.
_MOST_DENSE = 2**15


class Pairs:
    """An importance sample of the terms in each cell's soft minimum over the cones.

    With the offsets lowered by ``temperature * move``, the objective is, in temperatures,
    ``<y.masses, move> - <x.masses, log(kernel @ exp(move))>``. It is concave. The soft minimum
    shares each cell among the cones, and the gradient is what a cone lacks of its own mass.
    """

    def __init__(
        self,
        x: Cells,
        y: Cells,
        offsets: Floats,
        temperature: float,
        per_cell: int,
        rng: np.random.Generator,
    ) -> None:
        self.x, self.y = x, y
        rows, cols, chances = _draw(x, y, offsets, _HEAT * temperature, per_cell, rng)
        squares = np.zeros(len(rows))
        for x_axis, y_axis in zip(x.centres.T, y.centres.T, strict=True):
            squares += (x_axis[rows] - y_axis[cols]) ** 2
        starts = rows.searchsorted(np.arange(len(x) + 1))
        levels = np.sqrt(squares) + offsets[cols]
        lowest = np.minimum.reduceat(levels, starts[:-1])
        terms = np.exp(np.maximum((lowest[rows] - levels) / temperature, -300)) / chances
        # By Jensen's inequality, this bounds the mean distance between the points of two cells.
        distances = np.sqrt(squares + x.radii[rows] ** 2 + y.radii[cols] ** 2)
        shape = len(x), len(y)
        self.kernel, self._costs = (
            _matrix(entries, rows, cols, starts, shape) for entries in (terms, terms * distances)
        )
        self._transposed = self.kernel.T
        self._groups = y.groups(_GROUPS)
        self._entries = terms, rows, cols
        #: The objective at these offsets, comparable between draws on the same cells.
        self.value = float(x.masses @ lowest - y.masses @ offsets)
        self.value += temperature * self.objective(np.zeros(len(y)))

    def objective(self, move: Floats) -> float:
        return float(self.y.masses @ move - self.x.masses @ np.log(self.kernel @ np.exp(move)))

    def received(self, move: Floats) -> Floats:
        """Return the mass that the cells share out to each cone."""
        factors = np.exp(move)
        masses: Floats = factors * (self._transposed @ (self.x.masses / (self.kernel @ factors)))
        return masses

    def plan_costs(self, move: Floats) -> tuple[float, float]:
        """Return the costs of that sharing and of mending it into a plan. The sum is above W1."""
        factors = np.exp(move)
        sharing = self.x.masses @ (self._costs @ factors / (self.kernel @ factors))
        return float(sharing), self.y.moving_cost(self.received(move) - self.y.masses)

    def momentum_steps(self, move: Floats, least: Floats, most: Floats) -> Floats:
        """Take a few of Nesterov's steps, with each cone's gradient in proportion to its mass."""
        ahead = move
        for step in range(8):
            ratios = np.maximum(self.received(ahead) / self.y.masses, 0.05)
            previous, move = move, np.clip(ahead - np.log(ratios), least, most)
            ahead = move + step / (step + 3) * (move - previous)
        return move

    def newton_step(self, move: Floats, limit: float) -> Floats:
        """Move groups of cones together, which gradient steps do slowly over a gap or far away."""
        groups, factors = self._groups, np.exp(move)
        (terms, rows, cols), count = self._entries, groups.max() + 1
        scales = np.sqrt(self.x.masses) / (self.kernel @ factors)
        shares = np.bincount(
            rows * count + groups[cols], terms * scales[rows] * factors[cols], len(self.x) * count
        ).reshape(-1, count)
        # The Hessian is the Laplacian of these couplings.
        couplings = shares.T @ shares
        np.fill_diagonal(couplings, 0)
        masses = np.bincount(groups, self.y.masses)
        gradient = masses - np.bincount(groups, self.received(move))
        damping = 1e-12 * masses + 0.3 * abs(gradient) / limit
        step = np.linalg.solve(np.diag(couplings.sum(axis=1) + damping) - couplings, gradient)
        step = (step - step @ masses)[groups]
        start = self.objective(move)
        for halvings in range(8):
            trial: Floats = np.clip(move + step / 2**halvings, -limit, limit)
            if self.objective(trial) > start:
                return trial
        return move


def _matrix(
    entries: Floats, rows: Indices, cols: Indices, starts: Indices, shape: tuple[int, int]
) -> Any:
    if shape[0] * shape[1] > _MOST_DENSE:
        return sparse.csr_array((entries, cols, starts), shape)
    matrix = np.zeros(shape)
    matrix[rows, cols] = entries
    return matrix


def _draw(
    x: Cells, y: Cells, offsets: Floats, temperature: float, per_cell: int, rng: np.random.Generator
) -> tuple[Indices, Indices, Floats]:
    """Draw pairs in order of cell, favouring low cones, and return each with its chance."""
    # Half of the pairs go by mass, and a small problem can afford more of them.
    counts = per_cell / 2 * (1 + x.masses * max(len(x), len(y), 1000))
    floor = _FAR_PAIRS / len(y)
    # Each block reads a random window of these; fresh numbers would cost more than the rest.
    thresholds = rng.random(2 * max(min(BLOCK, len(x) * len(y)), 4 * len(y)), np.float32) - floor
    pairs, chances = [], []
    for rows, block in heights(x.centres, y.centres, offsets, error=temperature / 8):
        lowest = np.arange(len(block)), block.argmin(axis=1)
        block -= block[lowest][:, None]
        block *= -1 / temperature
        np.exp(np.maximum(block, -60, out=block), out=block)
        block *= (counts[rows] / block.sum(axis=1)).astype(block.dtype)[:, None]
        block[lowest] = 1
        start = rng.integers(len(thresholds) - block.size)
        drawn = np.flatnonzero(block.ravel() > thresholds[start : start + block.size])
        pairs.append(drawn + rows.start * len(y))
        chances.append(block.ravel()[drawn])
    cells, cones = np.divmod(np.concatenate(pairs), len(y))
    return cells, cones, np.minimum(np.concatenate(chances) + floor, 1)
