"""Flows on graphs and trees, against linear programs, rational arithmetic and the dense solver."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

import kantor
from benchmarks import graph_workloads as workloads
from kantor.graphs import LabelTree, graph_wasserstein, solve_graph, tree_wasserstein

from .graph_oracles import assert_certified, exact_cost, highs

pytestmark = pytest.mark.kernels

seeds = st.integers(0, 2**32 - 1)
LENGTHS = {
    "uniform": lambda rng, size: rng.random(size),
    "ties and zeros": lambda rng, size: rng.integers(0, 3, size).astype(float),
    "negative zeros": lambda rng, size: -np.log(rng.choice([1, 1, 1, 0.5], size)),
    "penalties": lambda rng, size: rng.choice([1e-9, 1e-9, 1, 1e18], size) * (1 + rng.random(size)),
    "all scales": lambda rng, size: 10 ** rng.uniform(-9, 18, size),
    "extremes": lambda rng, size: 10 ** rng.uniform(-200, 200, size),
}


def random_graph(rng, nodes, kind):
    """With loops, one-way edges and, often, several components."""
    is_edge = rng.random((nodes, nodes)) < rng.uniform(1, 4) / nodes
    is_edge[0, -1] = True
    ends = np.nonzero(is_edge)
    return sparse.coo_array((LENGTHS[kind](rng, len(ends[0])), ends), shape=is_edge.shape)


def counts(rng, nodes):
    total = rng.integers(1, 3 * nodes)
    return rng.multinomial(total, rng.dirichlet(np.ones(nodes), 2))


def chain(lengths):
    return sparse.diags_array([np.array(lengths, float)], offsets=[1])


@given(seeds, st.integers(2, 25), st.sampled_from(["uniform", "ties and zeros"]), st.booleans())
def test_agrees_with_highs_and_the_dense_solver(seed, nodes, kind, directed):
    rng = np.random.default_rng(seed)
    graph, (a, b) = random_graph(rng, nodes, kind), counts(rng, nodes) / 7
    expected = highs(graph, a, b, directed)
    if expected is None:
        with pytest.raises(kantor.InfeasibleError):
            solve_graph(graph, a, b, directed=directed)
        return
    transport = solve_graph(graph, a, b, directed=directed)
    assert_certified(transport, graph.data, a, b, directed)
    cost, plan = shortest_path(graph.tocsr(), "D", directed), transport.sparse_plan()
    distance = graph_wasserstein(graph, 3 * a, b, directed=directed)
    others = [kantor.solve(cost, a, b).cost, cost[plan.coords] @ plan.data, distance * a.sum()]
    assert_allclose([expected, *others], transport.cost, 1e-9, 1e-13)


@given(seeds, st.integers(2, 8), st.sampled_from(list(LENGTHS)), st.booleans())
def test_counts_are_exact_at_any_scale(seed, nodes, kind, directed):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng, nodes, kind)
    a, b = counts(rng, nodes) + np.floor(10 ** rng.uniform(-2, 13, nodes))
    expected = exact_cost(graph, a, b, directed)
    if expected is None:
        with pytest.raises(kantor.InfeasibleError):
            solve_graph(graph, a, b, directed=directed)
    else:
        assert_allclose(solve_graph(graph, a, b, directed=directed).cost, expected, 1e-10)


@given(seeds, st.integers(2, 8), st.sampled_from(list(LENGTHS)), st.sampled_from([6, 12]))
def test_weights_of_many_orders(seed, nodes, kind, orders):
    rng = np.random.default_rng(seed)
    graph = (random_graph(rng, nodes, kind) + chain(LENGTHS[kind](rng, nodes - 1) + 1e-9)).tocoo()
    a = 10 ** rng.uniform(-orders, 0, nodes)
    b = rng.permutation(a)
    assert_allclose(solve_graph(graph, a, b).cost, exact_cost(graph, a, b), 1e-9)


@pytest.mark.parametrize("support", [None, 5, 250])
@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("name", workloads.GRAPHS)
def test_each_start_ends_at_a_certificate(rng, name, directed, support):
    graph, a, b = workloads.problem(rng, name, 1500, support)
    if directed:
        graph = graph + 3 * graph.T
    assert_certified(solve_graph(graph, a, b, directed=directed), graph.data, a, b, directed)


@pytest.mark.parametrize("hubs", [1, 2, 7])
@pytest.mark.parametrize("name", ["lattice", "roads", "scale-free"])
def test_a_few_hubs_serve_all_other_nodes(rng, name, hubs):
    graph, _, b = workloads.problem(rng, name, 900)
    graph, a = graph + 3 * graph.T, workloads.weights(rng, 900, hubs)[0]
    for pair in [(a, b), (b, a)]:
        transport = solve_graph(graph, *pair, directed=True)
        assert_certified(transport, graph.data, *pair, directed=True)
        assert transport.iterations < 20
        assert_allclose(graph_wasserstein(graph, *pair, directed=True), transport.cost, 1e-12)


@given(seeds, st.integers(1, 4), st.sampled_from(list(LENGTHS)), st.booleans())
def test_distances_from_a_few_nodes_cost_what_the_flow_does(seed, few, kind, directed):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng, 120, kind) + random_graph(rng, 120, kind)
    sides = np.zeros((2, 120))
    for side, size in zip(sides, rng.permutation([few, 7]), strict=True):
        side[rng.permutation(120)[:size]] = rng.multinomial(64, np.ones(size) / size) / 64
    try:
        expected = solve_graph(graph, *sides, directed=directed).cost
    except kantor.InfeasibleError:
        with pytest.raises(kantor.InfeasibleError):
            graph_wasserstein(graph, *sides, directed=directed)
    else:
        assert_allclose(graph_wasserstein(graph, *sides, directed=directed), expected, 1e-10)


@pytest.mark.parametrize("is_tied", [False, True])
def test_cost_scaling_ends_at_a_certificate(rng, is_tied):
    graph, a, b = workloads.problem(rng, "scale-free", 20_000)
    graph.data = np.ones(graph.nnz) if is_tied else graph.data
    assert_certified(solve_graph(graph, a, b), graph.data, a, b)


def test_one_way_ring(rng):
    graph = sparse.coo_array(np.roll(np.diag(rng.random(500)), 1, axis=1))
    a, b = workloads.weights(rng, 500)
    flow = np.cumsum(a - b) - np.cumsum(a - b).min()
    assert_allclose(graph_wasserstein(graph, a, b, directed=True), flow @ graph.data, 1e-10)


@pytest.mark.parametrize("penalty", [1e18, np.finfo(float).max, np.inf])
def test_rounding_does_not_cross_a_penalty(penalty):
    graph = chain([1e-9, 2e-9, penalty, 4e-9])
    a, b = np.array([[0.1, 0.2, 0, 0.7, 0], [0, 0, 0.3, 0, 0.7]])
    transport = solve_graph(graph, a, b)
    assert_allclose([transport.cost, graph_wasserstein(graph, a, 7 * b)], 3.5e-9, 1e-12)
    assert transport.flow[2] == 0
    assert_allclose(transport.potentials[0] @ (a - b), 3.5e-9, 1e-12)
    assert_allclose(transport.plan()[[0, 1, 3], [2, 2, 4]], [0.1, 0.2, 0.7])
    assert transport.sparse_plan().nnz == 3


@pytest.mark.parametrize("light", [1e-12, 1e-25, 1e-60])
def test_a_tiny_weight_is_served_whatever_it_costs(light):
    a, b = [1, 0, light, 0], [0, 1, 0, light]
    assert_allclose(solve_graph(chain([1, 1, 1 / light]), a, b).cost, 2, 1e-12)
    tree = LabelTree([1, 2, 3, -1], [1, 1, 1 / light, 0], range(4))
    assert_allclose(tree_wasserstein(tree, a, b), 2, 1e-11)
    with pytest.raises(kantor.InfeasibleError):
        solve_graph(chain([1, 1, np.inf]), a, b)


def test_penalties_in_a_large_graph(rng):
    graph, a, b = workloads.problem(rng, "lattice", 900)
    graph.data = 1e-9 * rng.uniform(1, 2, graph.nnz)
    pair = sparse.block_diag([graph, graph], format="lil")
    pair[rng.integers(0, 900, 20), rng.integers(900, 1800, 20)] = 1e18
    cost = solve_graph(pair, np.r_[a, b / 3], np.r_[b, a / 3]).cost
    assert_allclose(cost, 4 / 3 * 1e-9 * highs(1e9 * graph, a, b), 1e-9)


@pytest.mark.parametrize("sources", [1, 2])
def test_a_negative_zero_is_a_free_edge(sources):
    lengths = np.where(np.arange(49) % 7 == 3, 1.0, -0.0)
    a, b = np.arange(50) < sources, np.arange(50) >= 48
    assert graph_wasserstein(chain(lengths), a, b) == 7


def test_the_ends_of_the_range():
    assert graph_wasserstein(chain([5e-324, 1e308]), [1, 0, 0], [0, 1, 0]) == 5e-324
    assert graph_wasserstein(chain([2]), [1e308, 1e308], [5e-324, 0]) == 1
    with pytest.raises(OverflowError, match="rescale graph"):
        graph_wasserstein(chain([1e308, 1e308]), [1, 0, 0], [0, 0, 1])


@given(seeds, st.integers(1, 20), st.sampled_from(list(LENGTHS)))
def test_trees_agree_with_the_dense_solver(seed, nodes, kind):
    rng = np.random.default_rng(seed)
    names = rng.permutation(nodes)
    parents = np.full(nodes, -1)
    parents[names[1:]] = names[rng.integers(0, np.arange(1, nodes))]
    labels = rng.integers(0, nodes, rng.integers(1, 12))
    tree = LabelTree(parents, LENGTHS[kind](rng, nodes), labels)
    a, b = counts(rng, len(labels))
    expected = np.abs(tree.subtree_masses(a - b)) @ tree.weights
    transport = solve_graph(tree, a, b)
    # Thirds are rounded, so their distance is not exactly zero where that of the counts is.
    shares = b / 3 if expected else b / 4
    found = [
        tree_wasserstein(tree, a, shares) * a.sum(),
        transport.cost,
        (transport.plan() * tree.matrix()).sum(),
        kantor.solve(tree.matrix(), a, b).cost,
    ]
    assert_allclose(found, expected, 1e-9)
    assert_array_equal(transport.flow, tree.subtree_masses(a - b))


@given(seeds, st.integers(1, 40), st.integers(1, 30), st.sampled_from("CF"), st.booleans())
def test_a_batch_on_a_tree_fills_the_lanes_or_not(seed, labels, pairs, order, has_lengths):
    rng = np.random.default_rng(seed)
    shape = workloads.tree_problem(rng, 25)[0]
    tree = LabelTree(shape.parents, shape.weights, rng.integers(0, 25, labels))
    a, b = (
        np.array(rng.multinomial(64, np.ones(labels) / labels, pairs), order=order) for _ in "ab"
    )
    b[::3] = a[::3]
    lengths = rng.random(25) if has_lengths else None
    expected = np.abs(tree.subtree_masses(a - b)) @ (lengths if has_lengths else tree.weights)
    assert_allclose(tree_wasserstein(tree, a, b / 2, lengths=lengths), expected / 64, 1e-12)


@pytest.mark.parametrize("bad", [-1e-3, np.nan, np.inf])
@pytest.mark.parametrize("pairs", [3, 20])
def test_a_bad_weight_on_a_tree_is_found_in_any_lane(rng, pairs, bad):
    tree, a, b = workloads.tree_problem(rng, 21, (pairs,))
    b[pairs - 2, 20] = bad
    with pytest.raises(ValueError, match=rf"b\[{pairs - 2}, 20\]"):
        tree_wasserstein(tree, a, b)


def test_nearly_equal_weights_on_a_tree(rng):
    tree, _, _ = workloads.tree_problem(rng, 200)
    a, b = rng.multinomial(50, np.full(200, 1 / 200), 2) + rng.integers(1, 10**12, 200)
    expected = np.abs(tree.subtree_masses(a - b)) @ tree.weights / a.sum()
    assert_allclose(tree_wasserstein(tree, a, b), expected, 1e-10)
    assert tree_wasserstein(tree, a, a) == 0


@pytest.mark.threads
@pytest.mark.parametrize("kind", ["graph", "tree"])
def test_a_batch_is_its_problems_for_any_thread_count(rng, kind):
    graph = workloads.roads(rng, 400) if kind == "graph" else workloads.tree_problem(rng, 400)[0]
    a, b = rng.dirichlet(np.ones(400), (3, 1)), rng.dirichlet(np.ones(400), 2)
    lengths = rng.random((2, len(solve_graph(graph).edges)))
    batch = solve_graph(graph, a, b, lengths=lengths, threads=3)
    for i, j in np.ndindex(3, 2):
        single = solve_graph(graph, a[i, 0], b[j], lengths=lengths[j], threads=1)
        assert batch.cost[i, j] == single.cost
        assert_array_equal(batch.flow[i, j], single.flow)
    assert_allclose(graph_wasserstein(graph, a, b, lengths=lengths, threads=3), batch.cost, 1e-12)
    assert_allclose(graph_wasserstein(graph, a, b)[2, 1], solve_graph(graph, a[2, 0], b[1]).cost)
    assert graph_wasserstein(graph, a[:0], b).shape == (0, 2)
