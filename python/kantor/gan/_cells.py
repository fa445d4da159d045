"""A weighted cloud, seen at a resolution that can be refined."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Floats

Indices: TypeAlias = NDArray[np.intp]


class Cloud(NamedTuple):
    """Distinct points in doubles, with positive weights that total 1."""

    points: Floats
    weights: Floats


def lengths(vectors: Floats) -> Floats:
    """Return the Euclidean length of each row."""
    result: Floats = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return result


class Cells:
    """The leaves of a k-d tree, each with its mass, centre and root-mean-square radius."""

    def __init__(self, cloud: Cloud) -> None:
        self._coordinates = np.ascontiguousarray(cloud.points.T)
        self._weights = cloud.weights
        self._cell = np.zeros(len(cloud.points), dtype=np.intp)
        # For each round of splits: every cell's parent, and the distance between their centres.
        self._rounds: list[tuple[Indices, Floats]] = []
        self._measure()

    def __len__(self) -> int:
        return len(self.masses)

    def _mean(self, values: Floats) -> Floats:
        return np.bincount(self._cell, self._weights * values) / self.masses

    def _measure(self) -> None:
        self.masses: Floats = np.bincount(self._cell, self._weights).astype(float)
        means = np.array([self._mean(row) for row in self._coordinates])
        self._deviations = self._coordinates - means.take(self._cell, axis=1)
        variances = np.array([self._mean(row * row) for row in self._deviations])
        self._widest = variances.argmax(axis=0)
        self.centres: Floats = np.ascontiguousarray(means.T)
        self.radii: Floats = np.sqrt(variances.sum(axis=0))
        # An outlier hardly changes the radius, but must not hide in a cell.
        farthest = np.zeros(len(self))
        np.maximum.at(farthest, self._cell, lengths(self._deviations.T))
        self._widths = np.maximum(self.radii, farthest / 4)

    def refine(self, radius: float, rng: np.random.Generator) -> Indices:
        """Split cells until none is wider than `radius`, and return the old cell of each new."""
        ancestors = np.arange(len(self))
        while (is_wide := self._widths > radius).any():
            along = self._deviations[self._widest[self._cell], np.arange(len(self._cell))]
            # Points lie on both sides of any cut within half the mean deviation. A random one
            # seldom parts a tight cluster, which would lengthen the routes of `moving_cost`.
            cuts = rng.uniform(-0.25, 0.25, len(is_wide)) * self._mean(abs(along))
            child = 2 * self._cell + (along > np.where(is_wide, cuts, np.inf)[self._cell])
            is_used = np.bincount(child) > 0
            parents = np.flatnonzero(is_used) // 2
            if len(parents) == len(is_wide):  # What is left of the radii is rounding.
                break
            origins = self.centres[parents]
            self._cell = (is_used.cumsum() - 1)[child]
            self._measure()
            self._rounds.append((parents, lengths(self.centres - origins)))
            ancestors = ancestors[parents]
        return ancestors

    def moving_cost(self, surplus: Floats) -> float:
        """Bound the cost of evening out a signed mass in each cell, by routing it up the tree."""
        cost = abs(surplus) @ self.radii
        for parents, distances in reversed(self._rounds):
            cost += abs(surplus) @ distances
            surplus = np.bincount(parents, surplus).astype(float, copy=False)
        return float(cost)

    def groups(self, most: int) -> Indices:
        """Return each cell's ancestor in the finest level of the tree with at most `most` cells."""
        ancestors = np.arange(len(self))
        for parents, _ in reversed(self._rounds):
            if len(parents) > most:
                ancestors = parents[ancestors]
        return ancestors
