"""How graphs and trees are read, and what is refused."""

import _thread
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kantor
from benchmarks import graph_workloads as workloads
from kantor.graphs import (
    GraphTransport,
    LabelTree,
    graph_wasserstein,
    solve_graph,
    tree_wasserstein,
)

TRIANGLE = np.array([[0, 1, 5], [0, 0, 2], [0, 0, 0]])
FIRST, LAST = [1, 0, 0], [0, 0, 1]


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_a_stored_zero_is_a_free_edge(layout, kind):
    entries = sparse.coo_array(([0, 2], ([0, 1], [1, 2])), shape=(3, 3))
    graph = getattr(sparse, f"{layout}_{kind}")(entries)
    transport = solve_graph(graph, FIRST, LAST)
    assert isinstance(transport, GraphTransport)
    assert transport.cost == 2


@pytest.mark.parametrize(
    "graph",
    [
        TRIANGLE.tolist(),
        TRIANGLE.T,
        TRIANGLE + TRIANGLE.T,
        TRIANGLE + 4 * TRIANGLE.T + np.eye(3),
        TRIANGLE.astype(np.uint8),
        np.where(TRIANGLE, TRIANGLE, np.inf),
        np.where(TRIANGLE, TRIANGLE, np.nan),
        np.ma.array([[9, 0, 1], [9, 9, 3], [9, 9, 9]], mask=np.eye(3, k=1) == 0),
    ],
)
def test_dense_graphs(graph):
    assert_array_equal(graph_wasserstein(graph, [FIRST, LAST], [LAST, FIRST]), [3, 3])


def test_pandas():
    pandas = pytest.importorskip("pandas")
    weights = pandas.DataFrame([FIRST, LAST])
    distances = graph_wasserstein(pandas.DataFrame(TRIANGLE), weights, pandas.Series(LAST))
    assert_array_equal(distances, [3, 0])


def test_flow_takes_the_entry_that_points_its_way():
    transport = solve_graph(sparse.csr_array(TRIANGLE + TRIANGLE.T), LAST, FIRST)
    assert transport.edges[transport.flow != 0].tolist() == [[1, 0], [2, 1]]
    assert transport.flow.sum() == 2
    assert_array_equal(transport.apply([7, 8, 9]), [0, 0, 7])


def test_repeated_entries_add_up_unless_each_is_given_a_length():
    graph = sparse.coo_array((np.int8([100, 100]), ([0, 0], [1, 1])), shape=(2, 2))
    assert graph_wasserstein(graph, [1, 0], [0, 1]) == 200
    assert graph_wasserstein(graph.astype(bool), [1, 0], [0, 1]) == 1
    assert_array_equal(solve_graph(graph, [1, 0], [0, 1], lengths=[4, 3]).flow, [0, 1])
    assert graph.data.tolist() == [100, 100]


def test_defaults_widths_and_graphs_without_edges():
    assert_allclose(graph_wasserstein(TRIANGLE, FIRST), 4 / 3)
    assert tree_wasserstein([2, 2, -1], [1, 0]) == 1
    assert graph_wasserstein(sparse.csr_array(1.0 * TRIANGLE), np.float32(LAST)).dtype == np.float32
    assert solve_graph([[0]]).cost == 0
    assert_array_equal(
        solve_graph(sparse.csr_array((2, 2)), [1, 2], [1, 2]).plan(), np.diag([1, 2])
    )


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"graph": np.ones((3, 2))}, ValueError, r"graph must have shape \(n, n\)"),
        ({"graph": np.ones((0, 0))}, ValueError, "graph has no nodes"),
        ({"graph": "roads"}, TypeError, "graph must be an array of real"),
        ({"graph": sparse.csr_array(1j * TRIANGLE)}, TypeError, "graph must be an array of real"),
        ({"graph": -TRIANGLE}, ValueError, r"negative length: graph\[0, 1\] is -1"),
        ({"graph": np.nan * sparse.csr_array(TRIANGLE)}, ValueError, "graph contains NaN"),
        ({"graph": sparse.csr_array(([1], [7], [0, 1, 1, 1]), (3, 3))}, ValueError, "not a valid"),
        ({"lengths": [1, 2]}, ValueError, r"lengths must have shape \(..., 3\)"),
        ({"lengths": [1, -2, 3]}, ValueError, r"lengths\[1\] is -2"),
        ({"a": [1, 0]}, ValueError, "does not match the 3 nodes of graph"),
        ({"a": [2, -1, 0]}, ValueError, "a has a negative weight"),
        ({"b": [0, 0, 0]}, ValueError, "b must have a positive"),
        ({"b": [0, 0, 2]}, ValueError, r"totals \(1 and 2\) differ"),
        ({"directed": "no"}, TypeError, "directed must be"),
        ({"a": [FIRST, LAST], "b": FIRST, "directed": True}, kantor.InfeasibleError, r"m \[1\]"),
    ],
)
def test_bad_graph_input(arguments, error, message):
    with pytest.raises(error, match=message):
        solve_graph(**{"graph": TRIANGLE, "a": FIRST, "b": LAST} | arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"a": [1, np.nan]}, "a contains NaN"),
        ({"a": [1, np.inf]}, "a contains an infinite"),
        ({"b": [2, -1]}, "b has a negative weight"),
        ({"b": [0, 0]}, "b must have a positive"),
        ({"b": [1, 1, 1]}, "2 labels of the tree"),
        ({"lengths": [1, -1, 0]}, "lengths has a negative length"),
    ],
)
def test_bad_tree_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        tree_wasserstein(LabelTree([2, 2, -1]), **arguments)


def test_progress(capsys):
    graph_wasserstein(TRIANGLE, np.eye(3), progress=True)
    assert "3/3" in capsys.readouterr().err


def test_an_interrupt_ends_a_solve(rng):
    graph, a, b = workloads.problem(rng, "lattice", 40_000)
    timer = threading.Timer(0.05, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        graph_wasserstein(graph, np.broadcast_to(a, (10_000, len(a))), b)
    timer.join()
