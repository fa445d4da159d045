"""Graphs and trees, read as lists of edges."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from kantor import _checks, _native
from kantor._adjacency import Nodes, check_lengths, read_edges
from kantor._arrays import Array, Floats
from kantor.losses import LabelTree


@dataclass(slots=True)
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
        check_lengths(self.tails, self.heads, lengths, name)

    def solve(self, lengths: Floats, call: _native.Call, level: int) -> tuple[Any, ...]:
        """Return a status, the problem that it concerns, and the results."""
        edges = self.sites, self.tails, self.heads, self.directed
        return _native.graph_flows(edges, lengths, call, level)


@dataclass(slots=True)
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
        return self.tree._flows(lengths, call, level)


def read_graph(graph: Any, directed: object, *, merge: bool) -> tuple[Graph | Tree, Array]:
    """Return the edges and their lengths. With `merge`, repeated entries add up, as in SciPy."""
    directed = _checks.flag(directed, "directed")
    if isinstance(graph, LabelTree):
        if directed:
            raise ValueError("directed must be False for a LabelTree, got True")
        return Tree(graph), graph.weights
    nodes, tails, heads, lengths = read_edges(graph, "graph", merge=merge)
    if len(tails) + nodes > _checks.MOST_POINTS:
        raise ValueError(
            f"graph has {len(tails) + nodes:,} nodes and edges; "
            f"the limit is {_checks.MOST_POINTS:,}"
        )
    return Graph(nodes, tails.astype(np.int32), heads.astype(np.int32), directed), lengths
