"""The one loop that learns every structure: convex-concave rounds of projected subgradients."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Floats
from kantor._pairwise.collection import Collection
from kantor._pairwise.search import without_self
from kantor.metric_learning._losses import Loss
from kantor.metric_learning._structure import Indices, Plans, Structure


@dataclasses.dataclass(frozen=True)
class Round:
    """Each item's neighbours under one metric. Where it has too few, it stands in for the rest."""

    own: Indices
    others: Indices
    #: For the columns of `own` and then of `others`: 1, -1, or 0 for a stand-in.
    signs: NDArray[np.int8]
    distances: Floats


@dataclasses.dataclass(frozen=True)
class Descent:
    """Labelled histograms, and how to descend on their loss.

    A distance is a minimum over plans of costs that are concave in the parameters, so it is concave
    too. The loss rises with the distances within a class, so holding their plans bounds it from
    above for a whole round. Those between classes are solved again at every step.
    """

    items: Collection
    labels: Indices
    neighbours: int
    loss: Loss
    steps: int
    rate: float
    threads: int | None

    def run(self, metric: Structure, rounds: Iterable[int]) -> tuple[Structure, list[float]]:
        """Return the metric of least loss, and the losses at the start and after each round."""
        best, found = metric, self.search(metric)
        losses = [self.loss(found.distances, found.signs)[0]]
        for index in rounds:
            moved = self.improve(metric, found, index * self.steps)
            if moved is metric:
                break
            metric, found = moved, self.search(moved)
            losses.append(self.loss(found.distances, found.signs)[0])
            if losses[-1] < min(losses[:-1]):
                best = metric
        return best, losses

    def search(self, metric: Structure) -> Round:
        """Find each item's nearest neighbours in its class, and outside it."""
        size, count = len(self.items), self.neighbours
        indices = np.arange(size)[:, None].repeat(2 * count, axis=1)
        distances = np.zeros(indices.shape)
        for label in np.unique(self.labels):
            inside, outside = (np.flatnonzero((self.labels == label) == side) for side in (1, 0))
            members = self.items.take(inside)

            wanted = min(count, len(inside) - 1)
            near, found = without_self(metric._nearest(members, members, wanted + 1, self.threads))
            distances[inside, :wanted], indices[inside, :wanted] = near, inside[found]

            wanted = min(count, len(outside))
            near, found = metric._nearest(members, self.items.take(outside), wanted, self.threads)
            columns = slice(count, count + wanted)
            distances[inside, columns], indices[inside, columns] = near, outside[found]
        is_real = indices != np.arange(size)[:, None]
        signs = is_real * np.array([1, -1], np.int8).repeat(count)
        return Round(indices[:, :count], indices[:, count:], signs, distances)

    def improve(self, metric: Structure, found: Round, taken: int) -> Structure:
        """Take one round of steps, after `taken` earlier ones. Stays where the loss is flat."""
        held = metric._plans(self.items, found.own, self.threads)
        for step in range(taken + 1, taken + self.steps + 1):
            direction = _along_sphere(self.gradient(metric, found, held), metric._parameters)
            if direction is None:
                break
            moved = metric._parameters - self.rate / math.sqrt(step) * direction
            metric = metric._near(moved, self.threads)
        return metric

    def gradient(self, metric: Structure, found: Round, held: Plans) -> Floats:
        """Return the loss's gradient in the parameters, with the plans within classes held."""
        sides = held, metric._plans(self.items, found.others, self.threads)
        distances = np.hstack([plans.costs(metric).reshape(found.own.shape) for plans in sides])
        own, others = np.hsplit(self.loss(distances, found.signs)[1], 2)
        return sides[0].gradient(metric, own.ravel()) + sides[1].gradient(metric, others.ravel())


def _along_sphere(gradient: Floats, parameters: Floats) -> Floats | None:
    """Return the part of a gradient that keeps the parameters' norm, scaled to that norm.

    So a step is a share of the metric, whatever the units and the loss. None if there is no part.
    """
    if not gradient.any():
        return None
    unit = parameters.max()
    point, slope = parameters / unit, gradient / np.abs(gradient).max()
    slope -= point * (np.sum(slope * point) / np.sum(point**2))
    length = math.sqrt(np.sum(slope**2))
    if length < 1e-12:
        return None
    direction: Floats = slope * (math.sqrt(np.sum(point**2)) / length * unit)
    return direction
