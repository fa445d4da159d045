"""Sliced 2-Wasserstein distances between unweighted samples of one size.

The k-th point of one sample goes to the k-th of another on every line, so the distance is the
Euclidean one between their sorted projections, and all pairs take one matrix product.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from kantor._arrays import Floats
from kantor._pairwise.collection import Collection

# About this many projections are held at a time.
_CHUNK = 2**22

# A square under this share of the two squared lengths has lost too many digits in the product.
_LEAST_SHARE = 1e-5

# Up to this many such pairs for each item are compared point by point.
_MOST_COPIES = 2


def are_samples(sides: list[Collection]) -> bool:
    """Tell whether all items have one size and even weights, at a scale that can be squared."""
    size = sides[0].starts[1]
    return all(
        (side.sizes == size).all()
        and (side.weights.reshape(-1, size) == side.weights[::size, None]).all()
        and 1e-100 < np.abs(side.points).max() < 1e100
        for side in sides
    )


def sample_distances(
    sides: list[Collection], directions: Floats, report: Callable[[float], None]
) -> Floats:
    """Return the distances from the first side to the last; NaN where a pair is too near to tell.

    `report` is told what share of the work is done.
    """
    clouds = [side.points[side.ids].reshape(len(side), side.starts[1], -1).mT for side in sides]
    step = max(_CHUNK // sum(len(side.ids) for side in sides), 1)
    squares = np.zeros((len(sides[0]), len(sides[-1])))
    lengths = [np.zeros(len(side)) for side in sides]
    for start in range(0, len(directions), step):
        lines = [directions[start : start + step] @ cloud for cloud in clouds]
        for projections in lines:
            projections.sort()
        vectors = [projections.reshape(len(projections), -1) for projections in lines]
        centre = vectors[0][:: len(vectors[0]) // 16 + 1].mean(axis=0)
        for vector, length in zip(vectors, lengths, strict=True):
            vector -= centre
            length += np.vecdot(vector, vector)
        squares -= vectors[0] @ vectors[-1].T
        report(min((start + step) / len(directions), 1))

    halves = np.add.outer(lengths[0] / 2, lengths[-1] / 2)
    squares += halves
    halves *= _LEAST_SHARE
    near = np.flatnonzero((squares <= halves) | (squares < 1e-280))
    squares.flat[near] = np.nan
    if len(sides) == 1:
        np.fill_diagonal(squares, 0)
    elif len(near) <= _MOST_COPIES * sum(squares.shape):
        # Where both sides hold the same items, their copies would leave every row in doubt.
        rows, cols = np.unravel_index(near, squares.shape)
        squares.flat[near[(clouds[0][rows] == clouds[1][cols]).all(axis=(1, 2))]] = 0
    squares *= 2 / (len(directions) * sides[0].starts[1])
    return np.sqrt(squares, out=squares)
