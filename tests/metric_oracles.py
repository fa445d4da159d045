"""Independent answers for metric learning."""

import functools
import itertools

import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from scipy.spatial.distance import squareform


def assert_metric(cost, *, is_strict=True):
    """Check every axiom, and every triangle, to rounding."""
    assert_allclose(cost, cost.T, rtol=1e-14)
    assert not cost.diagonal().any()
    apart = cost[~np.eye(len(cost), dtype=bool)]
    assert (apart > 0).all() if is_strict else (apart >= 0).all()
    for k, row in enumerate(cost):
        assert (cost <= cost[:, k, None] + row + 1e-14 * cost.max()).all()


def projection(matrix):
    """The nearest metric, from the dual problem: least squares in a multiplier per inequality."""
    size = len(matrix)
    start = squareform(matrix + matrix.T, checks=False) / 2
    places = squareform(np.arange(len(start)))
    normals = list(-np.eye(len(start)))
    for i, j, k in itertools.permutations(range(size), 3):
        if i < j:
            normals.append(np.zeros(len(start)))
            normals[-1][[places[i, j], places[i, k], places[k, j]]] = 1, -1, -1
    normals = np.transpose(normals)
    return squareform(start - normals @ nnls(normals, start)[0])


def edit_distance(first, second, alphabet, operations):
    """The recursion that defines it."""

    @functools.cache
    def between(x, y):
        old, new = (alphabet.index(word[0]) if word else None for word in (x, y))
        ways = []
        if x:
            ways.append(operations[old, -1] + between(x[1:], y))
        if y:
            ways.append(operations[-1, new] + between(x, y[1:]))
        if x and y:
            ways.append(operations[old, new] + between(x[1:], y[1:]))
        return min(ways, default=0)

    return between(first, second)
