"""A blocked Gibbs sampler for location mixtures (Ishwaran and James 2001).

Data are in units of the kernel's scale, measured from the mean of the prior on the atoms.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Floats


@dataclass(frozen=True)
class Chain:
    """A model, its data of shape ``(d, n)``, and a source of randomness."""

    data: Floats
    components: int
    is_laplace: bool
    #: Whether the weights come from broken sticks, and not from a symmetric Dirichlet.
    is_process: bool
    concentration: float
    prior_precision: float
    rng: np.random.Generator

    def states(self) -> Iterator[tuple[Floats, Floats]]:
        """Yield the weights, and atoms of shape ``(d, k)``, after each sweep."""
        weights, atoms = self.start()
        while True:
            labels = self.draw_labels(weights, atoms)
            counts = np.bincount(labels, minlength=self.components)
            atoms = self.draw_atoms(labels, counts, atoms)
            if self.is_process:
                order = self.reorder(counts.tolist())
                weights, atoms = self.break_sticks(counts[order]), atoms[:, order]
            else:
                weights = self.rng.dirichlet(self.concentration + counts)
            yield weights, atoms

    def joint(self, weights: Floats, atoms: Floats) -> tuple[Floats, Floats]:
        """Return weight times kernel, ``(k, n)``, over each column's greatest, and its log."""
        with np.errstate(divide="ignore"):
            logs = np.log(weights)[:, None]
        for values, centres in zip(self.data, atoms, strict=True):
            residuals = values - centres[:, None]
            logs = logs - (np.abs(residuals) if self.is_laplace else 0.5 * residuals**2)
        greatest = logs.max(axis=0)
        logs -= greatest
        return np.exp(logs, out=logs), greatest

    def draw_labels(self, weights: Floats, atoms: Floats) -> NDArray[np.intp]:
        """Draw each point's component."""
        cumulative, _ = self.joint(weights, atoms)
        # Several times faster than `cumsum` along this axis.
        for row in range(1, len(cumulative)):
            cumulative[row] += cumulative[row - 1]
        levels = self.rng.random(cumulative.shape[1]) * cumulative[-1]
        return np.asarray((cumulative[:-1] <= levels).sum(axis=0))

    def draw_atoms(
        self, labels: NDArray[np.intp], counts: NDArray[np.intp], atoms: Floats
    ) -> Floats:
        """Draw the atoms given the labels.

        A Laplace variable is a normal one with an exponential variance. Given the residual, its
        precision is inverse Gaussian, and given the precisions the atoms are again normal.
        """
        result = self.rng.standard_normal(atoms.shape)
        for values, centres, noise in zip(self.data, atoms, result, strict=True):
            if self.is_laplace:
                # The floor keeps the mean finite, and moves no residual by a visible amount.
                precisions = self.rng.wald(1 / np.abs(values - centres[labels]).clip(1e-6), 1.0)
                totals = np.bincount(labels, precisions, self.components) + self.prior_precision
                sums = np.bincount(labels, precisions * values, self.components)
            else:
                totals = counts + self.prior_precision
                sums = np.bincount(labels, values, self.components)
            noise[:] = sums / totals + noise / np.sqrt(totals)
        return result

    def reorder(self, counts: list[int]) -> list[int]:
        """Offer neighbouring clusters a swap of places, with the sticks integrated out.

        Earlier sticks are longer, and Gibbs steps alone would almost never move a large cluster.
        """
        alpha, order, later = self.concentration, list(range(self.components)), 0
        thresholds = (-self.rng.standard_exponential(self.components)).tolist()
        for k in reversed(range(self.components - 1)):
            left, right = counts[order[k]], counts[order[k + 1]]
            if k == self.components - 2:
                # The last stick takes all that is left.
                gain = math.lgamma(1 + right) + math.lgamma(alpha + left)
                gain -= math.lgamma(1 + left) + math.lgamma(alpha + right)
            else:
                gain = math.log(alpha + right + later) - math.log(alpha + left + later)
            if gain > thresholds[k]:
                order[k], order[k + 1] = order[k + 1], order[k]
            later += counts[order[k + 1]]
        return order

    def break_sticks(self, counts: NDArray[np.intp]) -> Floats:
        """Draw the weights of a truncated Dirichlet process."""
        later = counts.sum() - counts.cumsum()
        sticks = self.rng.beta(1 + counts, self.concentration + later)
        sticks[-1] = 1
        sticks[1:] *= np.cumprod(1 - sticks[:-1])
        return sticks

    def start(self) -> tuple[Floats, Floats]:
        """Start from k-means, since with much data a chain seldom leaves a poor mode.

        A process starts with as many clusters as the BIC favours: it sheds spare ones slowly.
        """
        dims, size = self.data.shape
        best = -math.inf
        for count, (weights, atoms) in enumerate(self.clusterings(), 1):
            shares, greatest = self.joint(weights, atoms)
            score = (greatest + np.log(shares.sum(axis=0))).sum() - count * (dims + 1) * math.log(
                size
            ) / 2
            if score > best or not self.is_process:
                best, chosen = score, (weights, atoms)
            elif count > 2 * len(chosen[0]) + 1:
                break
        spare = (0, self.components - len(chosen[0]))
        return np.pad(chosen[0], spare), np.pad(chosen[1], ((0, 0), spare))

    def clusterings(self) -> Iterator[tuple[Floats, Floats]]:
        """Yield k-means solutions, each from the last and the best of a few further seeds."""
        from scipy.cluster.vq import kmeans, vq

        origin = self.data.mean(axis=1)
        points = self.data.T - origin
        centres = np.zeros((1, len(origin)))
        for _ in range(self.components):
            labels, distances = vq(points, centres)
            counts = np.bincount(labels, minlength=len(centres))
            order = np.argsort(-counts)
            yield counts[order] / len(points), (centres[order] + origin).T
            squares = distances**2
            if not squares.any():
                return
            seeds = self.rng.choice(points, 8, p=squares / squares.sum())
            left = [
                np.minimum(squares, np.square(points - seed).sum(axis=1)).sum() for seed in seeds
            ]
            centres, _ = kmeans(points, np.vstack((centres, seeds[np.argmin(left)])), thresh=1e-3)
