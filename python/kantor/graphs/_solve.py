"""The public calls."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from kantor import _arrays, _checks
from kantor._adjacency import Nodes
from kantor._arrays import Array, ArrayLike
from kantor._libraries import Inputs, untraced
from kantor._operation import Spec
from kantor._problem import Problem, weight_precision
from kantor._transport import Transport
from kantor.graphs._edges import Graph, Tree, read_graph
from kantor.graphs._operation import FlowSolve
from kantor.losses import LabelTree


@dataclass(frozen=True, eq=False)
class GraphTransport(Transport):
    """A `kantor.Transport` between the nodes of a graph, with the flow that realises it.

    The cost of a pair is the length of the shortest path. ``f + g`` is zero, and ``f`` falls along
    an edge by at most its length: by all of it where there is flow.

    Examples
    --------
    >>> from kantor import graphs
    >>> transport = graphs.solve_graph([[0, 1, 0], [0, 0, 2], [0, 0, 0]], [0, 1, 3], [4, 0, 0])
    >>> transport.edges.tolist(), transport.flow.tolist()
    ([[0, 1], [1, 2]], [-4.0, -3.0])
    """

    __module__ = "kantor.graphs"

    _graph: Graph | Tree = field(repr=False)

    @property
    def edges(self) -> Nodes:
        """The tail and the head of each edge, as a NumPy array of shape ``(E, 2)``."""
        return self._graph.edges()

    @property
    def flow(self) -> Array:
        """The mass that goes from each edge's tail to its head, of shape ``(..., E)``.

        It is negative where mass goes the other way. The edges in use form a forest.
        """
        dtype = self._dtype
        return self._read(
            lambda _, state: [_arrays.narrow_exactly(state["flow"], dtype, "the flow")],
            Spec((len(self.edges),), dtype),
        )[0]


@untraced
def solve_graph(
    graph: ArrayLike | LabelTree,
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    *,
    lengths: ArrayLike | None = None,
    directed: bool = False,
    threads: int | None = None,
    progress: bool = False,
) -> GraphTransport:
    """Find the cheapest flow along the edges of a graph that moves ``a`` onto ``b``.

    Parameters
    ----------
    graph
        Edge lengths of shape ``(n, n)``, none negative. In a SciPy sparse array each stored entry
        is an edge, and a stored zero is a free one. In a dense array zero and NaN mean no edge.
        So does ``inf`` in either. A `LabelTree` will also do; the weights are then on its labels.
    a, b
        Non-negative weights of shape ``(..., n)`` with equal totals; by default uniform with total
        1. Leading axes are a batch, and broadcast.
    lengths
        Lengths of shape ``(..., E)`` to use instead of the graph's own, such as a tensor that needs
        a gradient. They follow the order of ``graph.tocoo()``, row by row for a dense array, or the
        nodes of a tree.
    directed
        Whether ``graph[i, j]`` leads only from ``i`` to ``j``. By default it leads both ways, so
        one triangle is enough, and the shorter of ``graph[i, j]`` and ``graph[j, i]`` counts.
    threads, progress
        As for `kantor.solve`. Threads share the problems of a batch, or the searches from a few
        sources.

    Returns
    -------
    GraphTransport
        Proved optimal against every edge.

    Raises
    ------
    InfeasibleError
        If the edges do not lead all of ``a`` to ``b``.

    Examples
    --------
    >>> from kantor import graphs
    >>> triangle = [[0, 1, 5], [0, 0, 2], [0, 0, 0]]
    >>> transport = graphs.solve_graph(triangle, [3, 0, 0], [0, 1, 2])
    >>> float(transport.cost)
    7.0
    >>> transport.plan()[0]
    array([0., 1., 2.])
    """
    operation, inputs = _prepare(graph, a, b, lengths, directed, threads, progress, normalise=False)
    (cost,), state = inputs.library.run(operation, inputs.arrays)
    return GraphTransport(
        cost, cost, operation.problem, inputs.library, inputs.dtype, state, operation.graph
    )


@untraced
def graph_wasserstein(
    graph: ArrayLike,
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    *,
    lengths: ArrayLike | None = None,
    directed: bool = False,
    threads: int | None = None,
    progress: bool = False,
) -> Array:
    """Compute W1 between two distributions on the nodes of a graph, under shortest paths.

    Parameters
    ----------
    graph, lengths, directed, threads, progress
        As for `solve_graph`.
    a, b
        Non-negative weights of shape ``(..., n)``, uniform by default. Each side is scaled to
        total 1.

    Returns
    -------
    Array
        A scalar, or an array with the shape of the batch.

    Examples
    --------
    >>> from kantor import graphs
    >>> ring = np.roll(np.eye(4), 1, axis=1)
    >>> graphs.graph_wasserstein(ring, [1, 0, 0, 0], np.eye(4))
    array([0., 1., 2., 1.])
    >>> graphs.graph_wasserstein(ring, [1, 0, 0, 0], np.eye(4), directed=True)
    array([0., 1., 2., 3.])
    """
    operation, inputs = _prepare(graph, a, b, lengths, directed, threads, progress, normalise=True)
    return inputs.library.value(operation, inputs.arrays)


def tree_wasserstein(
    tree: LabelTree | ArrayLike,
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    *,
    lengths: ArrayLike | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Array:
    """Compute W1 between two distributions on the labels of a tree, in linear time.

    Parameters
    ----------
    tree
        A `LabelTree`; or its ``parents``, for edges of length 1 and a label at each leaf.
    a, b
        Non-negative weights of shape ``(..., K)``, one for each label, uniform by default. Each
        side is scaled to total 1.
    lengths
        Finite lengths of shape ``(..., nodes)`` to use instead of ``tree.weights``, such as a
        tensor that needs a gradient.
    threads, progress
        As for `solve_graph`.

    Returns
    -------
    Array
        A scalar, or an array with the shape of the batch.

    Examples
    --------
    >>> from kantor import graphs
    >>> tree = graphs.LabelTree([3, 3, 4, 4, -1])
    >>> float(graphs.tree_wasserstein(tree, [1, 0, 0], [0, 1, 1]))
    2.5
    """
    if not isinstance(tree, LabelTree):
        if _arrays.is_sparse(tree):
            raise TypeError(
                "tree must be a LabelTree or its parents; graph_wasserstein takes a matrix"
            )
        tree = LabelTree(tree)
    return graph_wasserstein(tree, a, b, lengths=lengths, threads=threads, progress=progress)


def _prepare(
    graph: object,
    a: ArrayLike | None,
    b: ArrayLike | None,
    lengths: ArrayLike | None,
    directed: object,
    threads: object,
    progress: object,
    *,
    normalise: bool,
) -> tuple[FlowSolve, Inputs]:
    edges, own = read_graph(graph, directed, merge=lengths is None)
    source = "graph" if lengths is None else "lengths"
    # Like lists, SciPy's arrays and trees leave the width of the result to the weights.
    is_constant = lengths is None and (
        isinstance(graph, (LabelTree, list, tuple)) or _arrays.is_sparse(graph)
    )
    given = {} if is_constant else {source: own if lengths is None else lengths}
    inputs = Inputs(a=a, b=b, **given)
    arrays = inputs.arrays
    arrays["lengths"] = arrays.pop(source, own)
    if arrays["lengths"].shape[-1:] != own.shape:
        found = tuple(arrays["lengths"].shape)
        raise ValueError(f"lengths must have shape (..., {len(own)}), got {found}")
    batch = _checks.broadcast(
        a=_checks.weights_batch(arrays["a"], "a", edges.sites, edges.noun),
        b=_checks.weights_batch(arrays["b"], "b", edges.sites, edges.noun),
        lengths=tuple(arrays["lengths"].shape[:-1]),
    )
    for side in "ab":
        if arrays[side] is None:
            arrays[side] = np.full(edges.sites, 1 / edges.sites)
    problem = Problem(
        batch, edges.sites, edges.sites, weight_precision(inputs), normalise=normalise
    )
    problem.set_options(None, threads, progress)
    return FlowSolve(problem, inputs.dtype, edges, len(own), source), inputs
