"""The loss of the supervised word mover's distance, its gradient and its descent."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse
from scipy.spatial.distance import cdist

from kantor._arrays import Floats
from kantor._pairwise.collection import Collection
from kantor._pairwise.measure import Measure
from kantor._pairwise.neighbour_loss import neighbour_loss

Indices = NDArray[np.integer[Any]]

_MOMENTUM = 0.8
_LOG_WEIGHTS = np.log(0.01), np.log(10)
# The log of a word's weight moves up to this many times as fast as the map, relatively.
_WEIGHT_PACE = 10


class Metric(NamedTuple):
    """A linear map and the log of a weight per word; or a gradient in those."""

    matrix: Floats
    log_weights: Floats

    def apply(self, items: Collection) -> Collection:
        """Return the documents as this metric sees them."""
        weights = items.weights * np.exp(self.log_weights)[items.ids]
        return dataclasses.replace(items.at(items.points @ self.matrix.T), weights=weights)


@dataclasses.dataclass(frozen=True)
class Objective:
    """The loss of labelled documents, each against its nearest by centroid."""

    items: Collection
    labels: Indices
    candidates: int
    measure: Measure

    def nearest(self, mapped: Collection, batch: Indices) -> Indices:
        """Return the candidates of each document of a batch."""
        means = mapped.means()
        apart = cdist(means[batch], means, "sqeuclidean")
        apart[np.arange(len(batch)), batch] = np.inf
        return np.argpartition(apart, self.candidates - 1, axis=1)[:, : self.candidates]

    def evaluate(self, metric: Metric, batch: Indices) -> tuple[float, Metric]:
        """Return a batch's loss and its gradient."""
        mapped = metric.apply(self.items)
        others = self.nearest(mapped, batch)
        distances, potentials, sources, targets, masses = self.measure.plans(mapped, batch, others)
        loss, slopes = neighbour_loss(distances**2, self.labels[batch, None] == self.labels[others])

        # The slots are those of each pair's first document, then of its second.
        sides = np.stack(np.broadcast_arrays(batch[:, None], others), axis=-1).ravel()
        sizes, entries = mapped.sizes[sides], mapped.entries(sides)
        per_slot = slopes.ravel().repeat(2).repeat(sizes)

        # A cost's slope in the plan's costs is the plan, and in the shares it is the potentials.
        shape = (len(mapped.points),) * 2
        links = sparse.csr_array((per_slot * masses, (sources, targets)), shape)
        links = links + links.T
        pulls = links.sum(axis=1)[:, None] * mapped.points - links @ mapped.points
        shares = mapped.shares[entries]
        levels = np.add.reduceat(shares * potentials, sizes.cumsum() - sizes).repeat(sizes)
        in_weights = np.bincount(
            mapped.ids[entries], per_slot * shares * (potentials - levels), len(mapped.points)
        )
        return loss, Metric(2 * pulls.T @ self.items.points, in_weights.astype(np.float64))

    def calibrate(self, metric: Metric, sample: Indices) -> Metric:
        """Scale the map, and so the sharpness of the choice of neighbour, for the least loss."""
        mapped = metric.apply(self.items)
        others = self.nearest(mapped, sample)
        costs = self.measure.plans(mapped, sample, others)[0] ** 2
        spread = costs.std(axis=1).mean()
        if spread <= 1e-9 * costs.mean():
            return metric
        is_same = self.labels[sample, None] == self.labels[others]
        # Beyond these bounds the choice is all but uniform or all but certain, and has no slope.
        sharpness = optimize.minimize_scalar(
            lambda scale: neighbour_loss(costs * (scale / spread), is_same)[0], bounds=(0.5, 5)
        ).x
        return metric._replace(matrix=metric.matrix * np.sqrt(sharpness / spread))

    def on_centroids(self) -> Objective:
        """Return the same loss with each document reduced to one point."""
        count = len(self.items)
        ids = np.arange(count, dtype=np.int32)
        items = Collection(self.items.means(), np.arange(count + 1), ids, np.ones(count))
        return dataclasses.replace(self, items=items)


def descend(
    objective: Objective, matrix: Floats, batches: Any, rate: float, sample: Indices
) -> tuple[Metric, list[float]]:
    """Descend from a map and equal weights, with momentum. Returns the loss of each batch too.

    Steps are relative to the size of the map, so the units of the vectors do not matter.
    """
    metric = objective.calibrate(Metric(matrix, np.zeros(len(objective.items.points))), sample)
    of_map, of_weights = (np.zeros(part.shape) for part in metric)
    losses = []
    for step, batch in enumerate(batches):
        loss, gradient = objective.evaluate(metric, batch)
        losses.append(loss)
        of_map = _MOMENTUM * of_map + gradient.matrix
        of_weights = _MOMENTUM * of_weights + gradient.log_weights
        pace = rate * (1 - step / len(batches))
        turn = np.linalg.norm(metric.matrix) * of_map / (np.linalg.norm(of_map) or 1)
        shift = _WEIGHT_PACE * of_weights / (np.abs(of_weights).max() or 1)
        log_weights = (metric.log_weights - pace * shift).clip(*_LOG_WEIGHTS)
        metric = Metric(metric.matrix - pace * turn, log_weights)
    return metric, losses
