"""An adversary who moves the entries of a cost within a box or an ellipsoid."""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg import norm

from kantor._arrays import Floats
from kantor._transport import Transport
from kantor.robust._game import Game, Pairs, Plan
from kantor.robust._interior import CONE_WEIGHT, Curvature, InteriorGame


class Box(Game):
    """Masses are not negative, so the upper corner is the worst for every plan."""

    def __init__(self, nominal: Floats, axes: Floats, tol: float) -> None:
        super().__init__(nominal.shape, tol)
        self.move = nominal + axes

    def linearise(self) -> Floats:
        return np.asarray(self.move)

    def worst_case(self, plan: Plan) -> tuple[float, float]:
        return self.lower, 0.0

    def advance(self, transport: Transport) -> None:
        self.take_response(transport)

    def worst_cost(self) -> Floats:
        return np.asarray(self.worst)


class Ball:
    """A point of the unit ball, as the vector ``(1, -tilt)`` of the second-order cone.

    It is dual to the slack ``(bound, axes * masses)`` of the same cone. The direction is that of
    Nesterov and Todd, whose scaling W takes both to one vector: ``W dual = W⁻¹ slack = scaled``.
    """

    def __init__(self, nominal: Floats, axes: Floats, masses: Floats, level: float) -> None:
        self.nominal, self.axes = nominal, axes
        risks = axes * masses
        half = level * CONE_WEIGHT / 2
        self.slack = np.append(half + math.hypot(half, norm(risks)), risks)
        self.dual = _mirrored(self.slack) / self.slack[0]

    def cost(self) -> Floats:
        return np.asarray(self.nominal - self.axes * self.dual[1:])

    def gap(self, step: float = 0.0) -> float:
        if step == 0:
            return float(self.slack @ self.dual)
        slack = self.slack + step * self.slack_change
        return float(slack @ (self.dual + step * self.dual_change))

    def curvature(self, masses: Floats) -> Curvature:
        self.slack_change = self.dual_change = np.zeros_like(self.slack)
        slack_size, dual_size = np.sqrt([_room(self.slack), _room(self.dual)])
        pivot = self.slack / slack_size + _mirrored(self.dual) / dual_size
        # W is a hyperbolic rotation by this unit vector, over the root of the stiffness.
        self.pivot = pivot / np.sqrt(2 + 2 * self.gap() / (slack_size * dual_size))
        self.stiffness = dual_size / slack_size
        self.scaled, self.scaled_room = self.scale(self.dual), slack_size * dual_size
        self.lever = np.sqrt(2 * self.stiffness)
        edge = (self.lever * self.axes * self.pivot[1:])[:, None]
        corner = np.array([[1 - 2 * self.pivot[0] ** 2]])
        return Curvature(self.stiffness * self.axes**2, edge, corner)

    def scale(self, vector: Floats) -> Floats:
        """Multiply by W."""
        head = self.pivot @ vector
        tail = vector[1:] + (vector[0] + head) / (1 + self.pivot[0]) * self.pivot[1:]
        return np.asarray(np.append(head, tail) / np.sqrt(self.stiffness))

    def unscale(self, vector: Floats) -> Floats:
        """Divide by W."""
        return np.asarray(self.stiffness * _mirrored(self.scale(_mirrored(vector))))

    def aim(self, level: float) -> tuple[Floats, Floats]:
        first, second = self.unscale(self.slack_change), self.scale(self.dual_change)
        head = level * CONE_WEIGHT - first @ second
        tail = -first[0] * second[1:] - second[0] * first[1:]
        # Divide (head, tail) by `scaled`, in the cone's Jordan algebra.
        head = (self.scaled[0] * head - self.scaled[1:] @ tail) / self.scaled_room
        tail = (tail - head * self.scaled[1:]) / self.scaled[0]
        self.wanted = self.unscale(np.append(head, tail)) - self.dual
        return -self.axes * self.wanted[1:], -2 / self.lever * self.pivot[:1] * self.wanted[0]

    def direct(self, change: Floats, border: Floats) -> tuple[Floats, float]:
        risks, turn = self.axes * change, 2 * border[0] / self.lever * self.pivot
        self.slack_change = np.append(-self.wanted[0] / self.stiffness - turn[0], risks)
        self.dual_change = np.append(0, self.wanted[1:] - self.stiffness * (risks + turn[1:]))
        room = min(_reach(self.slack, self.slack_change), _reach(self.dual, self.dual_change))
        return -self.axes * self.dual_change[1:], room

    def move(self, step: float) -> None:
        self.slack = self.slack + step * self.slack_change
        self.dual = self.dual + step * self.dual_change


def _mirrored(vector: Floats) -> Floats:
    return np.append(vector[0], -vector[1:])


def _room(vector: Floats) -> float:
    """Return the determinant, which is positive within the cone."""
    return float(vector[0] ** 2 - vector[1:] @ vector[1:])


def _reach(vector: Floats, change: Floats) -> float:
    """Return the step at which a vector leaves the cone."""
    room, slope = _room(vector), float(vector @ _mirrored(change))
    closing = np.sqrt(max(slope**2 - room * _room(change), 0)) - slope
    return max(float(room / closing), 0.0) if closing > 0 else math.inf


class Ellipsoid(InteriorGame):
    """The move is a point of the unit ball, as some pairs and its entries there."""

    def __init__(self, nominal: Floats, axes: Floats, tol: float) -> None:
        super().__init__(nominal.shape, tol)
        self.nominal, self.axes = nominal, axes
        self.move = self.pairs, np.empty(0)

    def tilted(self, pairs: Pairs, tilt: Floats) -> Floats:
        """Return the cost that a move stands for."""
        cost = self.nominal.copy()
        cost.reshape(-1)[pairs] += self.axes.take(pairs) * tilt
        return cost

    def linearise(self) -> Floats:
        self.cost = self.tilted(*self.move)
        return self.cost

    def worst_cost(self) -> Floats:
        return self.tilted(*self.worst)

    def worst_case(self, plan: Plan) -> tuple[float, float]:
        nominal = self.nominal.take(plan.pairs)
        risk = norm(self.axes.take(plan.pairs) * plan.masses, check_finite=False)
        return float(nominal @ plan.masses + risk), float(np.abs(nominal) @ plan.masses + risk)

    def cone(self, masses: Floats, unit: float, level: float) -> Ball:
        nominal, axes = self.nominal.take(self.pairs), self.axes.take(self.pairs)
        return Ball(nominal / unit, axes / unit, masses, level)

    def exposure(self) -> Floats:
        return self.axes.take(self.pairs)

    def read_move(self, cone: Ball) -> tuple[Pairs, Floats]:
        # A greater cost can only raise the lower bound, so the move goes out to the sphere.
        tilt = np.abs(cone.dual[1:])
        return self.pairs, tilt / (norm(tilt) or 1.0)
