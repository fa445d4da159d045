"""A matrix of lengths, read as a list of edges in the manner of `scipy.sparse.csgraph`."""

from __future__ import annotations

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kantor import _arrays, _checks
from kantor._arrays import Array, ArrayLike, Floats
from kantor._libraries import NUMPY, library_of

Nodes: TypeAlias = NDArray[np.integer[Any]]


def read_edges(graph: Any, name: str, *, merge: bool = True) -> tuple[int, Nodes, Nodes, Array]:
    """Return the number of nodes, and the edges' tails, heads and lengths.

    With `merge`, repeated entries add up, as in SciPy.
    """
    if not _arrays.is_sparse(graph):
        return _dense_entries(graph, name)
    nodes = _count_nodes(graph.shape, name)
    entries = _stored_entries(graph, name)
    if merge and not getattr(graph, "has_canonical_format", True):
        entries = _merged(*entries, nodes)
    return nodes, *entries


def check_lengths(tails: Nodes, heads: Nodes, lengths: Floats, name: str) -> None:
    """Raise if a length is negative or NaN. Unless it is one of ``lengths``, name its edge."""
    if lengths.min(initial=0) >= 0:
        return
    is_bad = ~(lengths >= 0)
    complaint = "contains NaN" if np.isnan(lengths[is_bad][0]) else "has a negative length"
    if name == "lengths":
        _checks.refuse(lengths, is_bad, name, complaint)
    edge = is_bad.argmax() % len(tails)
    where = f"{name}[{tails[edge]}, {heads[edge]}]"
    raise ValueError(f"{name} {complaint}: {where} is {lengths[is_bad][0]}")


def _count_nodes(shape: tuple[int, ...], name: str) -> int:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"{name} must have shape (n, n), got shape {tuple(shape)}")
    return _checks.size(shape[0], name, "nodes")


def _stored_entries(graph: Any, name: str) -> tuple[Nodes, Nodes, NDArray[Any]]:
    """List the entries of a sparse array in the order of ``tocoo()``, stored zeros included."""
    if graph.format == "csr":
        # SciPy's conversion would take longer than a small solve.
        counts = graph.indptr[1:] - graph.indptr[:-1]
        if counts.min() < 0:
            raise ValueError(f"{name} is not a valid sparse array: its indptr decreases")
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
            raise ValueError(f"{name} is not a valid sparse array: an index is out of range")
    return tails, heads, _arrays.as_numbers(values, name)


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


def _dense_entries(graph: ArrayLike, name: str) -> tuple[int, Nodes, Nodes, Array]:
    """Read a matrix as `scipy.sparse.csgraph` does, and pick its lengths in its own library."""
    library = library_of(graph)
    is_masked = isinstance(graph, np.ma.MaskedArray)
    given = graph.data if is_masked else graph
    matrix = _arrays.as_numbers(given, name) if library is NUMPY else graph
    nodes = _count_nodes(matrix.shape, name)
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
