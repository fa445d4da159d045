"""The marginal constraints on a set of pairs, and their normal equations."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack
from scipy.sparse.linalg import splu

from kantor._arrays import Floats
from kantor.robust._game import Pairs

# Each connected part's potentials are free by a constant. This share of the diagonal fixes it.
_RIDGE = 1e-13
# Sparse elimination wins on a large graph with few pairs for each node.
_LEAST_SPARSE_NODES = 250
_MOST_SPARSE_DEGREE = 5
# How much faster each operation is in dense form, in an elimination and in a product.
_ELIMINATION_ADVANTAGE = 20
_PRODUCT_ADVANTAGE = 200
# The relative error in each marginal that counts as rounding.
_MARGINAL_ERROR = 1e-13

#: What LAPACK and SuperLU raise where rounding has left a matrix singular.
SINGULAR = (np.linalg.LinAlgError, RuntimeError)


class Network:
    """Pairs as the edges of a bipartite graph, whose nodes are the rows and then the columns."""

    def __init__(self, pairs: Pairs, shape: tuple[int, int]) -> None:
        self.shape = shape
        self.nodes = sum(shape)
        self.rows, self.cols = np.divmod(pairs, shape[1])
        self.heads = self.cols + shape[0]
        ends = np.stack([self.rows, self.heads], axis=1).ravel()
        self.incidence = sparse.csc_array(
            (np.ones(len(ends)), ends, np.arange(0, len(ends) + 1, 2)), (self.nodes, len(pairs))
        )
        self.ends = self.incidence.T

    def sums(self, values: Floats) -> Floats:
        """Add up the values of the pairs at each node."""
        return np.asarray(self.incidence @ values)

    def spread(self, potentials: Floats) -> Floats:
        """Give each pair the sum of the potentials of its ends."""
        if potentials.ndim == 1:
            return np.asarray(potentials.take(self.rows) + potentials.take(self.heads))
        return np.asarray(self.ends @ potentials)

    def capacities(self, marginals: Floats) -> Floats:
        """Return the most that each pair can carry."""
        return np.asarray(np.minimum(marginals[self.rows], marginals[self.heads]))

    def factorise(self, weights: Floats) -> Callable[[Floats], Floats]:
        """Return the inverse of ``sums(weights * spread(potentials))``, for one or more columns."""
        diagonal = self.sums(weights) * (1 + _RIDGE)
        diagonal[diagonal == 0] = 1
        if self.layout is None:
            return self.factorise_dense(weights, diagonal)
        places, order, rank = self.layout
        entries = np.concatenate([weights, weights, diagonal])[places.data]
        matrix = sparse.csc_array((entries, places.indices, places.indptr), places.shape)
        factors = _eliminate(matrix, "NATURAL")
        return lambda right: factors.solve(right[order])[rank]

    @cached_property
    def layout(self) -> tuple[Any, Pairs, Pairs] | None:
        """Order the nodes for little fill, and find where each entry of the matrix goes.

        None if dense elimination is the faster.
        """
        short = min(self.shape)
        if short < _LEAST_SPARSE_NODES or len(self.rows) > _MOST_SPARSE_DEGREE * self.nodes:
            return None
        nodes = np.arange(self.nodes)
        first = np.concatenate([self.rows, self.heads, nodes])
        second = np.concatenate([self.heads, self.rows, nodes])
        dominant = np.where(first == second, float(self.nodes), 1.0)
        factors = _eliminate(sparse.csc_array((dominant, (first, second))), "MMD_AT_PLUS_A")
        work = np.square(np.diff(factors.L.indptr), dtype=float).sum()
        if _ELIMINATION_ADVANTAGE * work > short**3:
            return None
        rank = factors.perm_c
        places = sparse.csc_array((np.arange(len(first)), (rank[first], rank[second])))
        return places, rank.argsort(), rank

    def factorise_dense(self, weights: Floats, diagonal: Floats) -> Callable[[Floats], Floats]:
        """Eliminate the longer side, whose block is diagonal, and factorise what that leaves."""
        long, short = slice(self.shape[0]), slice(self.shape[0], None)
        ends = self.rows, self.cols
        if self.shape[0] < self.shape[1]:
            long, short, ends = short, long, ends[::-1]
        root = np.sqrt(diagonal[long])
        shape = max(self.shape), min(self.shape)
        entries = weights / root[ends[0]]
        density = len(weights) / (shape[0] * shape[1])
        if shape[1] >= _LEAST_SPARSE_NODES and _PRODUCT_ADVANTAGE * density**2 < 1:
            links = sparse.csr_array((entries, ends), shape)
            complement = (links.T @ -links).toarray(order="F")
        else:
            links = np.zeros(shape)
            links[ends] = entries
            complement = blas.dsyrk(-1.0, links.T, lower=True)
        complement.flat[:: shape[1] + 1] += diagonal[short]
        factor, failed = lapack.dpotrf(complement, lower=True, clean=False, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("the normal equations are singular")

        def solve(right: Floats) -> Floats:
            scale = root if right.ndim == 1 else root[:, None]
            scaled = right[long] / scale
            result = np.empty_like(right)
            result[short] = lapack.dpotrs(factor, right[short] - links.T @ scaled, lower=True)[0]
            result[long] = (scaled - links @ result[short]) / scale
            return result

        return solve

    def balance(self, masses: Floats, marginals: Floats) -> Floats | None:
        """Rescale masses by rows and columns to meet the marginals; None if they are far off."""
        try:
            solve, correction = self.factorise(masses), masses
        except SINGULAR:
            return None
        for _ in range(4):
            masses = masses + correction * self.spread(solve(marginals - self.sums(masses)))
            masses = np.maximum(masses, 0)
            if meets(self.sums(masses), marginals):
                return masses
        return None


def meets(sums: Floats, marginals: Floats) -> bool:
    """Return whether a plan's sums are the marginals, but for rounding."""
    return bool((np.abs(marginals - sums) <= _MARGINAL_ERROR * marginals).all())


def _eliminate(matrix: Any, ordering: str) -> Any:
    """Factorise a positive definite matrix, which needs no pivoting."""
    options = {"SymmetricMode": True}
    return splu(matrix, ordering, diag_pivot_thresh=0, relax=1, panel_size=4, options=options)
