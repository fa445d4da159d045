"""The lengths of a graph's edges, under shortest paths."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from kantor._adjacency import check_lengths, read_edges
from kantor._arrays import Floats
from kantor._pairwise.collection import Reader
from kantor.metric_learning._structure import FLOOR, Indices, Structure, check_bins, with_norm_of


class GraphMetric(Structure):
    """Shortest paths on a graph, with a parameter for each edge.

    What is learnt is a factor on each length, so an edge of length zero keeps it.

    Parameters
    ----------
    adjacency
        The lengths to start from, on a connected graph of at most 4,096 nodes, which are the bins.
        It is read as `kantor.graphs.solve_graph` reads an undirected graph.

    Attributes
    ----------
    adjacency
        A symmetric CSR array of the lengths; in a learnt structure, of the learnt ones.

    Examples
    --------
    >>> from kantor.metric_learning import GraphMetric
    >>> GraphMetric([[0, 1, 0], [1, 0, 2], [0, 2, 0]]).matrix()[0]
    array([0., 1., 3.])
    """

    def __init__(self, adjacency: Any) -> None:
        self.n_bins, self._places, self._lengths = _read_edges(adjacency)
        self._parameters = np.ones(len(self._lengths))
        self._paths: tuple[Floats, Indices] | None = None
        parts = csgraph.connected_components(self.adjacency, directed=False)[0]
        if parts > 1:
            raise ValueError(f"adjacency must be a connected graph, got {parts} components")
        if not self._lengths.any():
            raise ValueError("adjacency must have an edge of positive length")
        if self._lengths.max() > 1e300:
            raise OverflowError("the lengths in adjacency are too large to add up; rescale them")

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_paths": None}

    @property
    def adjacency(self) -> Any:
        low, high = np.divmod(self._places.astype(np.int32), self.n_bins)
        ends = np.concatenate([low, high]), np.concatenate([high, low])
        lengths = np.tile(self._lengths * self._parameters, 2)
        return sparse.csr_array((lengths, ends), (self.n_bins, self.n_bins))

    def _near(self, parameters: Floats, threads: int | None) -> GraphMetric:
        moved = copy.copy(self)
        moved._parameters = with_norm_of(self._parameters, parameters.clip(FLOOR))
        moved._paths = None
        return moved

    def _costs(self, threads: int | None) -> Floats:
        return self._shortest_paths()[0]

    def _pull_back(self, plan: Floats, threads: int | None) -> Floats:
        """Walk every shipment back along its shortest path, and add its mass to those edges."""
        before = self._shortest_paths()[1]
        plan = np.triu(plan + plan.T, 1)
        sources, nodes = np.nonzero(plan)
        masses = plan[sources, nodes]
        flows = np.zeros(len(self._lengths))
        while len(nodes):
            previous = before[sources, nodes]
            edges = np.searchsorted(self._places, _places(previous, nodes, self.n_bins))
            flows += np.bincount(edges, masses, len(flows))
            is_away = previous != sources
            sources, nodes, masses = sources[is_away], previous[is_away], masses[is_away]
        return flows * self._lengths

    def _shortest_paths(self) -> tuple[Floats, Indices]:
        if self._paths is None:
            costs, before = csgraph.dijkstra(self.adjacency, return_predecessors=True)
            # The two directions of a path add its edges in different orders.
            self._paths = np.ascontiguousarray(np.minimum(costs, costs.T)), before
        return self._paths


def _places(first: Indices, second: Indices, nodes: int) -> Indices:
    """Return the places of undirected edges in a flattened matrix, above its diagonal."""
    places: Indices = np.minimum(first, second) * np.int64(nodes) + np.maximum(first, second)
    return places


def _read_edges(adjacency: Any) -> tuple[int, Indices, Floats]:
    """Return the number of nodes, the sorted places of the edges, and their lengths."""
    nodes, tails, heads, given = read_edges(adjacency, "adjacency")
    check_bins(nodes, "adjacency", "nodes")
    lengths = Reader().array(given, "adjacency").astype(np.float64)
    check_lengths(tails, heads, lengths, "adjacency")
    kept = np.flatnonzero((tails != heads) & (lengths < np.inf))
    kept = kept[np.argsort(lengths[kept], kind="stable")]
    places, shortest = np.unique(_places(tails, heads, nodes)[kept], return_index=True)
    return nodes, places, lengths[kept[shortest]]
