"""Quadratic penalties, among them the Laplacian of Courty, Flamary, Tuia and Rakotomamonjy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from kantor._arrays import Array, Floats
from kantor._clouds import squared_norms

# Above this many coordinates, a sparse plan times the Gram matrix is the cheaper product.
_MOST_FACTORED_DIMENSIONS = 64
_MOST_TREE_DIMENSIONS = 10


def working_type(tol: float | None, dimensions: int) -> type[np.floating[Any]]:
    """Return the width for a quadratic penalty: single where it is dear and `tol` allows."""
    is_loose = tol is not None and tol >= 1e-3
    return np.float32 if is_loose and dimensions > _MOST_FACTORED_DIMENSIONS else np.float64


class Roughness:
    """``trace(B' A B) / 2`` for the moved points ``B = P @ points``, and A positive semidefinite.

    `operator` is A: a dense array, a SciPy array, or anything else that has a shape and ``@``.
    """

    def __init__(self, operator: Any, points: Floats) -> None:
        self.operator = operator
        self.points = points
        self.shape = rows, cols = operator.shape[0], len(points)
        # The Gram matrix of the longer side could be far larger than the plan.
        is_wide = points.shape[1] > _MOST_FACTORED_DIMENSIONS and cols <= max(4 * rows, 4096)
        self.gram = points @ points.T if is_wide else None

    def factors(self, plan: Array) -> Floats:
        plan = plan.astype(self.points.dtype, copy=False)
        if self.gram is None:
            product = self.operator @ (plan @ self.points)
        elif isinstance(self.operator, np.ndarray) and self.shape[0] > self.shape[1]:
            # The sparse plan takes the larger of the two dense matrices.
            product = (plan.T @ self.operator).T @ self.gram
        else:
            product = self.operator @ (plan @ self.gram)
        return np.asarray(product).ravel()

    def gradient(self, factors: Floats) -> Floats:
        matrix = factors.reshape(self.shape[0], -1)
        return matrix @ self.points.T if self.gram is None else matrix

    def products(self, plan: Array, table: Floats) -> Floats:
        if self.gram is None:
            flat = (plan @ self.points).ravel()
        elif isinstance(plan, sparse.coo_array):
            table, flat = table[:, np.ravel_multi_index(plan.coords, plan.shape)], plan.data
        else:
            flat = plan.ravel()
        # Unlike `@`, this widens single precision without a copy of the table.
        return np.asarray(np.einsum("kj,j->k", table, flat))


class Laplacian:
    """Neighbours should stay neighbours: the roughness of a plan and of its transpose.

    It is ``strength / 2 * (trace(Y' P' L_x P Y) + trace(X' P L_y P' X))``, for the Laplacians of
    the graphs that join each point to its nearest `neighbours`. Given class `codes`, the source
    graph has no edges between classes.
    """

    def __init__(
        self,
        source: Floats,
        target: Floats,
        weights: Floats,
        codes: NDArray[np.intp] | None,
        strength: float,
        neighbours: int,
        dtype: type[np.floating[Any]],
    ) -> None:
        of_source = _graph_laplacian(source, len(source) * weights, codes, neighbours)
        of_target = _graph_laplacian(target, np.ones(len(target)), None, neighbours)
        self.forward = Roughness((strength * of_source).astype(dtype), target.astype(dtype))
        self.backward = Roughness((strength * of_target).astype(dtype), source.astype(dtype))
        self.is_expanded = self.forward.gram is not None and self.backward.gram is not None
        self.split = len(source) * (source.shape[1] if self.forward.gram is None else len(target))

    def factors(self, plan: Array) -> Floats:
        forward, backward = self.forward.factors(plan), self.backward.factors(plan.T)
        if self.is_expanded:
            return self.expand(forward, backward).ravel()
        return np.concatenate([forward, backward])

    def gradient(self, factors: Floats) -> Floats:
        if self.is_expanded:
            return factors.reshape(self.forward.shape)
        return self.expand(factors[: self.split], factors[self.split :])

    def products(self, plan: Array, table: Floats) -> Floats:
        if self.is_expanded:
            return self.forward.products(plan, table)
        forward = self.forward.products(plan, table[:, : self.split])
        return forward + self.backward.products(plan.T, table[:, self.split :])

    def expand(self, forward: Floats, backward: Floats) -> Floats:
        """Add up the gradients of the two terms."""
        if self.forward.gram is None and self.backward.gram is None:
            rows, cols = self.forward.shape
            left = np.hstack([forward.reshape(rows, -1), self.backward.points])
            return left @ np.hstack([self.forward.points, backward.reshape(cols, -1)]).T
        return self.forward.gradient(forward) + self.backward.gradient(backward).T


def _graph_laplacian(
    points: Floats, weights: Floats, codes: NDArray[np.intp] | None, neighbours: int
) -> Any:
    """Return the form that sums ``w[i] w[k] |B[i] / w[i] - B[k] / w[k]|^2`` over the edges.

    A row of the plan holds its point's weight, which is no part of where the point goes.
    """
    if len(points) == 1:
        return sparse.csr_array((1, 1))
    ends = _neighbours(points, min(neighbours, len(points) - 1))
    starts, ends = np.repeat(np.arange(len(points)), ends.shape[1]), ends.ravel()
    if codes is not None:
        is_within = codes[starts] == codes[ends]
        starts, ends = starts[is_within], ends[is_within]
    edges = sparse.csr_array((np.ones(len(ends)), (starts, ends)), shape=(len(points),) * 2)
    similarity = (edges + edges.T) / 2
    return sparse.csr_array(sparse.diags_array(similarity @ weights / weights) - similarity)


def _neighbours(points: Floats, count: int) -> NDArray[np.intp]:
    """Return the nearest other points of each."""
    if points.shape[1] <= _MOST_TREE_DIMENSIONS:
        search = NearestNeighbors(n_neighbors=count, algorithm="kd_tree").fit(points)
        return np.asarray(search.kneighbors(return_distance=False))
    # scikit-learn's exhaustive search takes ten times as long while the threads of BLAS spin.
    found, halves = [], squared_norms(points) / 2
    for start in range(0, len(points), 256):
        scores = halves - points[start : start + 256] @ points.T
        np.fill_diagonal(scores[:, start:], np.inf)
        found.append(scores.argpartition(count - 1, axis=1)[:, :count].copy())
    return np.vstack(found)
