"""Training the cone critic, from a few cones at a high temperature to many at a low one."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kantor._arrays import Floats
from kantor.gan._cells import Cells, Cloud, lengths
from kantor.gan._cones import ConeCritic
from kantor.gan._pairs import Pairs

_MOST_ROUNDS = 300
_MOST_CYCLES = 30
_PAIRS_PER_CELL = 32
#: How far an offset may move, in temperatures, before pairs are drawn again: at first, and at
#: most, which keeps the exponentials finite.
_FIRST_LIMIT, _LARGEST_LIMIT = 8.0, 128.0
#: How far it may leave its group. A cone with too few pairs would sink and cover all the rest.
_OWN_LIMIT = 6.0


def cone_critics(
    x: Cloud, y: Cloud, upper: float, tol: float, rng: np.random.Generator
) -> Iterator[tuple[ConeCritic, float, float]]:
    """Yield better and better critics, each with its value and a bound on W1 of at most `upper`.

    Each cloud is seen as cells about one temperature wide, with a cone on each cell of `y`, so the
    work follows the detail that `tol` needs. A critic is yielded only when it might meet `tol`.
    """
    x_cells, y_cells = Cells(x), Cells(y)
    temperature = float(max(lengths(x.points).max(), lengths(y.points).max())) / 8
    offsets: Floats = np.zeros(1)
    move: Floats = np.zeros(1)
    accepted, value = offsets, -np.inf
    limit, repeats = _FIRST_LIMIT, 0
    for _ in range(_MOST_ROUNDS):
        x_cells.refine(temperature, rng)
        parents = y_cells.refine(temperature, rng)
        offsets, previous = offsets[parents], move[parents]

        # A sample too thin to balance the cones is one reason for a repeat.
        per_cell = _PAIRS_PER_CELL * min(1 + repeats // 2, 4)
        pairs = Pairs(x_cells, y_cells, offsets, temperature, per_cell, rng)
        if repeats and pairs.value < value - temperature / 4:
            # The last move owed its gain to pairs that had not been drawn.
            offsets, limit, repeats = accepted, max(limit / 4, 1.0), repeats + 1
            value = -np.inf
            continue
        accepted, value = offsets, pairs.value

        # An error is cheap to remove among few cones, and dear at a lower temperature: a
        # cone in a sparse tail would then have hundreds of temperatures to move.
        goal = 0.1 * max(tol * upper, temperature / 1000)
        move, mending, bound = _ascend(pairs, limit, goal)
        offsets = offsets - temperature * move
        offsets -= offsets @ y_cells.masses
        upper = min(upper, bound)
        if max(temperature / 1.5, mending) < tol * upper:
            critic = ConeCritic(y_cells.centres, offsets, error=tol * upper / 20)
            yield critic, critic.mean_over(x) - critic.mean_over(y), upper

        # The limit widens while the rounds agree in direction, and narrows when one overshot.
        agreement = y_cells.masses @ (move * previous)
        if agreement < 0 and repeats:
            limit = max(limit / 2, 1.0)
        elif agreement > 0 and abs(move).max() >= limit:
            limit = min(2 * limit, _LARGEST_LIMIT)
        if mending <= (1 + repeats / 4) * goal:
            temperature = min(max(bound / 4, temperature / 4), temperature / 2)
            temperature = max(temperature, tol * upper / 16)
            limit, repeats = min(max(limit, _FIRST_LIMIT), 2 * _FIRST_LIMIT), 0
        else:
            repeats += 1


def _ascend(pairs: Pairs, limit: float, goal: float) -> tuple[Floats, float, float]:
    """Climb until mending costs under `goal`; return the move, that cost and a bound on W1."""
    move: Floats = np.zeros(len(pairs.y))
    anchor = move  # The part of the move that whole groups have made.
    upper = last = np.inf
    for cycle in range(_MOST_CYCLES):
        if cycle:
            stepped = pairs.newton_step(move, limit)
            anchor, move = anchor + (stepped - move), stepped
        least, most = (np.clip(anchor + side * _OWN_LIMIT, -limit, limit) for side in (-1, 1))
        move = pairs.momentum_steps(move, least, most)
        sharing, mending = pairs.plan_costs(move)
        upper = min(upper, sharing + mending)
        is_held = ((move <= least) | (move >= most)).any()
        if mending <= goal or (is_held and mending > 0.99 * last):
            break
        last = mending
    return move, mending, upper
