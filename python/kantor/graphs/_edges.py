"""Graphs and trees, read as lists of edges."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kantor import _arrays, _checks, _native
from kantor._arrays import Array, ArrayLike, Floats
from kantor._libraries import NUMPY, library_of
from kantor.losses import LabelTree

Nodes = NDArray[np.integer[Any]]


@dataclass(frozen=True)
class Graph:
    """Who is joined to whom. The lengths are kept apart, since a framework may trace them."""

    #: The number of places that hold weight.
    sites: int
    tails: Nodes
    heads: Nodes
    directed: bool
    noun = "nodes of graph"

    def edges(self) -> Nodes:
        """Return the two ends of each edge."""
        return np.column_stack([self.tails, self.heads]).astype(np.intp)

    def check(self, lengths: Floats, name: str) -> None:
        """Raise if a length is negative or NaN."""
        if lengths.min(initial=0) >= 0:
            return
        is_bad = ~(lengths >= 0)
        complaint = "contains NaN" if np.isnan(lengths[is_bad][0]) else "has a negative length"
        if name == "lengths":
            _checks.refuse(lengths, is_bad, name, complaint)
        edge = is_bad.argmax() % len(self.tails)
        where = f"graph[{self.tails[edge]}, {self.heads[edge]}]"
        raise ValueError(f"graph {complaint}: {where} is {lengths[is_bad][0]}")

    def solve(self, lengths: Floats, call: _native.Call, level: int) -> tuple[Any, ...]:
        """Return a status, the problem that it concerns, and the results."""
        edges = self.sites, self.tails, self.heads, self.directed
        return _native.graph_flows(edges, lengths, call, level)


@dataclass(frozen=True)
class Tree:
    """The same for a tree. Edge ``k`` leads up from node ``k``; the root's is a loop."""

    tree: LabelTree
    noun = "labels of the tree"

    @property
    def sites(self) -> int:
        return self.tree.n_labels

    def edges(self) -> Nodes:
        nodes = np.arange(len(self.tree.parents))
        return np.column_stack([nodes, np.where(self.tree.parents < 0, nodes, self.tree.parents)])

    def check(self, lengths: Floats, name: str) -> None:
        if name == "lengths":
            _checks.finite(lengths, name)
            is_negative = (lengths < 0) & (self.tree.parents >= 0)
            _checks.refuse(lengths, is_negative, name, "has a negative length")

    def solve(self, lengths: Floats, call: _native.Call, level: int) -> tuple[Any, ...]:
        parents, _, places = self.tree._ordered
        return _native.tree_flows((parents, places, self.tree._order), lengths, call, level)


def read_graph(graph: Any, directed: object, *, merge: bool) -> tuple[Graph | Tree, Array]:
    """Return the edges and their lengths. With `merge`, repeated entries add up, as in SciPy."""
    directed = _checks.flag(directed, "directed")
    if isinstance(graph, LabelTree):
        if directed:
            raise ValueError("directed must be False for a LabelTree, got True")
        return Tree(graph), graph.weights
    if _arrays.is_sparse(graph):
        nodes = _count_nodes(graph.shape)
        tails, heads, lengths = _stored_entries(graph)
        if merge and not getattr(graph, "has_canonical_format", True):
            tails, heads, lengths = _merged(tails, heads, lengths, nodes)
    else:
        nodes, tails, heads, lengths = _dense_entries(graph)
    if len(tails) + nodes > _checks.MOST_POINTS:
        raise ValueError(
            f"graph has {len(tails) + nodes:,} nodes and edges; "
            f"the limit is {_checks.MOST_POINTS:,}"
        )
    return Graph(nodes, tails.astype(np.int32), heads.astype(np.int32), directed), lengths


def _count_nodes(shape: tuple[int, ...]) -> int:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"graph must have shape (n, n), got shape {tuple(shape)}")
    return _checks.size(shape[0], "graph", "nodes")


def _stored_entries(graph: Any) -> tuple[Nodes, Nodes, NDArray[Any]]:
    """List the entries of a sparse array in the order of ``tocoo()``, stored zeros included."""
    if graph.format == "csr":
        # SciPy's conversion would take longer than a small solve.
        counts = graph.indptr[1:] - graph.indptr[:-1]
        if counts.min() < 0:
            raise ValueError("graph is not a valid sparse array: its indptr decreases")
        tails = np.arange(len(counts), dtype=np.int32).repeat(counts)
        heads, values = graph.indices[: len(tails)], graph.data[: len(tails)]
    elif graph.format == "dia":
        # SciPy's conversions drop the zeros of diagonals, so the entries' places are converted.
        places = np.arange(1, graph.data.size + 1).reshape(graph.data.shape)
        entries = type(graph)((places, graph.offsets), shape=graph.shape).tocoo()
        (tails, heads), values = entries.coords, graph.data.reshape(-1)[entries.data - 1]
    else:
        entries = graph.tocoo(copy=False)
        (tails, heads), values = entries.coords, entries.data
    for ends in (tails, heads):
        if len(ends) != len(values) or (
            len(ends) and not 0 <= ends.min() <= ends.max() < graph.shape[0]
        ):
            raise ValueError("graph is not a valid sparse array: an index is out of range")
    return tails, heads, _arrays.as_numbers(values, "graph")


def _merged(
    tails: Nodes, heads: Nodes, lengths: NDArray[Any], nodes: int
) -> tuple[Nodes, Nodes, NDArray[Any]]:
    keys = tails.astype(np.int64) * nodes + heads
    ordered = np.sort(keys)
    if (ordered[1:] != ordered[:-1]).all():
        return tails, heads, lengths
    unique, owners = np.unique(keys, return_inverse=True)
    sums = np.bincount(owners, lengths.astype(np.float64))
    # Booleans add up to True.
    dtype = lengths.dtype if lengths.dtype.kind in "fb" else np.float64
    return unique // nodes, unique % nodes, sums.astype(dtype)


def _dense_entries(graph: ArrayLike) -> tuple[int, Nodes, Nodes, Array]:
    """Read a matrix as `scipy.sparse.csgraph` does, and pick its lengths in its own library."""
    library = library_of(graph)
    is_masked = isinstance(graph, np.ma.MaskedArray)
    given = graph.data if is_masked else graph
    matrix = _arrays.as_numbers(given, "graph") if library is NUMPY else graph
    nodes = _count_nodes(matrix.shape)
    if is_masked:
        is_edge = ~np.ma.getmaskarray(graph)
    else:
        is_edge = (matrix != 0) & (matrix == matrix) & (matrix != np.inf)
    if library.name == "jax" and isinstance(is_edge, sys.modules["jax"].core.Tracer):
        # The pattern is not known yet, so every pair is an edge, if an infinitely long one.
        tails, heads = np.indices((nodes, nodes)).reshape(2, -1)
        return nodes, tails, heads, _arrays.namespace(matrix).where(is_edge, matrix, np.inf).ravel()
    tails, heads = np.nonzero(is_edge if library is NUMPY else library.to_numpy(is_edge))
    return nodes, tails, heads, matrix[tails, heads]
