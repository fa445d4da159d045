"""A critic that varies along one direction, which suffices on a line and for a translation."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from kantor._arrays import Floats, polar
from kantor.gan._cells import Cloud, Indices, lengths


class RidgeCritic(nn.Module):
    """A piecewise-linear function of ``<z, direction>``, with slopes in [-1, 1].

    Each slope holds from its knot to the next; the first and the last continue outwards.
    """

    def __init__(self, direction: Floats, knots: Floats, slopes: Floats) -> None:
        super().__init__()
        # Summed outwards from the origin, so that a far knot costs the others no digits.
        rises, levels = slopes[:-1] * np.diff(knots), np.zeros(len(knots))
        middle = abs(knots).argmin()
        rises[middle:].cumsum(out=levels[middle + 1 :])
        (-rises[:middle])[::-1].cumsum(out=levels[:middle][::-1])
        arrays = {"direction": direction, "knots": knots, "slopes": slopes, "levels": levels}
        for name, array in arrays.items():
            self.register_buffer(name, torch.from_numpy(array))

    def forward(self, points: Tensor) -> Tensor:
        position = points @ self.direction
        piece = (torch.searchsorted(self.knots, position.detach(), right=True) - 1).clamp(min=0)
        return self.levels[piece] + self.slopes[piece] * (position - self.knots[piece])


def ridge_critics(x: Cloud, y: Cloud) -> Iterator[tuple[RidgeCritic, float, float]]:
    """Yield the best critic along each promising direction, its value, and a bound above W1."""
    for direction in _directions(x, y):
        positions = np.concatenate([x.points.dot(direction), y.points.dot(direction)])
        # On a line each cloud comes in order, and a stable sort only merges the two.
        order = positions.argsort(kind="stable" if len(direction) == 1 else None)
        surplus = np.concatenate([x.weights, -y.weights]).take(order)
        # The objective is linear in each slope, with the mass still to cross as its gradient, so
        # ascent ends at once on the bounds.
        critic = RidgeCritic(direction, positions.take(order), -np.sign(surplus.cumsum()))
        value = float(surplus @ critic.levels.numpy())
        if len(direction) == 1:  # On a line it is the best of all critics.
            yield critic, value, value
        else:
            is_x = order < len(x.points)
            ranked = _take(x, order[is_x]), _take(y, order[~is_x] - len(x.points))
            yield critic, value, _cost_in_order(*ranked)


def _directions(x: Cloud, y: Cloud) -> Iterator[Floats]:
    """Yield the direction between the means, then roughly the principal axis."""
    if x.points.shape[1] == 1:
        yield np.ones(1)
        return
    shift = x.weights @ x.points - y.weights @ y.points
    if shift.any():
        yield polar(shift)[1]
    axis = x.points[lengths(x.points).argmax()]
    for _ in range(3):
        axis = polar(sum((cloud.points @ axis) @ cloud.points for cloud in (x, y)))[1]
    yield axis


def _take(cloud: Cloud, order: Indices) -> Cloud:
    return Cloud(cloud.points[order], cloud.weights[order])


def _cost_in_order(x: Cloud, y: Cloud) -> float:
    """Return the cost of the plan that matches two clouds in the order given."""
    x_ends, y_ends = x.weights.cumsum()[:-1], y.weights.cumsum()[:-1]
    starts = np.sort(np.concatenate([[0.0], x_ends, y_ends]), kind="stable")
    rows, cols = x_ends.searchsorted(starts, "right"), y_ends.searchsorted(starts, "right")
    return float(np.diff(starts, append=1.0) @ lengths(x.points[rows] - y.points[cols]))
