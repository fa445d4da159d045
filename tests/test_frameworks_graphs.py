"""Gradients of flows, against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks import graph_workloads as workloads
from kantor import _native
from kantor.graphs import graph_wasserstein, solve_graph
from kantor.graphs._operation import Level

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")


@pytest.fixture(params=["graph", "tree"])
def problem(request, rng):
    if request.param == "graph":
        graph, a, b = workloads.problem(rng, "random regular", 9)
    else:
        graph, a, b = workloads.tree_problem(rng, 9)
    lengths = rng.uniform(1, 2, len(solve_graph(graph).edges))
    return graph, [np.stack([a, a[::-1]]), 3 * b, lengths]


def distance(graph, a, b, lengths):
    return graph_wasserstein(graph, a, b, lengths=lengths)


def cost(graph, a, b, lengths):
    return solve_graph(graph, a / a.sum(-1)[:, None], b / b.sum(), lengths=lengths).cost


@pytest.mark.parametrize("function", [distance, cost])
def test_gradients_in_torch_and_jax(problem, function):
    graph, arrays = problem
    leaves = [torch.tensor(array, requires_grad=True) for array in arrays]
    assert torch.autograd.gradcheck(lambda *parts: function(graph, *parts), leaves)
    expected = torch.autograd.grad(function(graph, *leaves).sum(), leaves)
    found = jax.jit(jax.grad(lambda parts: function(graph, *parts).sum()))(arrays)
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-5)


def test_a_traced_distance_finds_a_flow_only_for_a_gradient(rng, monkeypatch):
    graph, a, b = workloads.problem(rng, "lattice", 100, 3)
    expected, levels, solve = solve_graph(graph, a, b).cost, [], _native.graph_flows
    monkeypatch.setattr(_native, "graph_flows", lambda *x: levels.append(x[-1]) or solve(*x))
    traced = jax.jit(lambda weights: graph_wasserstein(graph, weights, b))
    assert_allclose(traced(a), expected, 1e-6)
    assert jax.grad(traced)(a).any()
    assert levels == [Level.COST, Level.GRADIENTS]


def test_a_dense_graph_has_a_gradient():
    graph, a, b = [[0.0, 1, 5], [0, 0, 2], [0, 0, 0]], [0, 1, 3], [4, 0, 0]
    expected = [[0, 1, 0], [0, 0, 0.75], [0, 0, 0]]
    leaf = torch.tensor(graph, requires_grad=True)
    graph_wasserstein(leaf, a, b).backward()
    assert_allclose(leaf.grad, expected)
    gradient = jax.grad(lambda matrix: graph_wasserstein(matrix, a, b))
    for function in (gradient, jax.jit(gradient)):
        assert_allclose(function(jax.numpy.array(graph)), expected)


def test_a_mapped_solve_returns_flows_and_plans(problem):
    graph, (a, b, _) = problem

    def parts(weights):
        transport = solve_graph(graph, weights, b / 3)
        return transport.flow, transport.plan(), transport.potentials[1]

    for found, expected in zip(jax.jit(jax.vmap(parts))(a), parts(a), strict=True):
        assert_allclose(found, expected, atol=1e-5)
    assert torch.is_tensor(parts(torch.tensor(a))[0])


def test_gradients_of_a_batch_that_fills_the_lanes(rng):
    tree, a, b = workloads.tree_problem(rng, 11, (11,))
    leaves = [torch.tensor(array, requires_grad=True) for array in (a, b, tree.weights + 1)]
    assert torch.autograd.gradcheck(lambda *parts: distance(tree, *parts), leaves)
