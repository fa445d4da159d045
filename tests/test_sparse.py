"""SciPy sparse costs, against the same costs held densely."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

import kantor
from benchmarks.exact_workloads import SPARSE

from .oracles import assert_certified, assert_optimal, highs


def stored(dense):
    places = np.nonzero(np.isfinite(dense))
    return sparse.coo_array((dense[places], places), shape=dense.shape)


@st.composite
def problems(draw, sizes):
    """The weights are those of a plan on the allowed pairs, and some are zero."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, m = draw(sizes), draw(sizes)
    x, y = rng.random((n, 1)), rng.random(m)
    dense = draw(
        st.sampled_from([rng.normal(size=(n, m)), rng.integers(3, size=(n, m)), 30 * (x - y) ** 2])
    )
    remoteness = draw(st.sampled_from([rng.random((n, m)), abs(x - y)]))
    allowed = remoteness < draw(st.sampled_from([2, 6, 20])) / m
    allowed[0, 0] = True
    plan = allowed * rng.uniform(0.1, 1, (n, m))
    plan /= plan.sum()
    return np.where(allowed, dense, np.inf), plan.sum(axis=1), plan.sum(axis=0)


@pytest.mark.kernels
@settings(max_examples=80)
@given(problems(st.integers(1, 30) | st.integers(300, 700)), st.sampled_from([None, 0.6]))
def test_exact_plans_are_certified(problem, mass):
    dense, a, b = problem
    transport = kantor.solve(stored(dense), a, b, mass=mass)
    assert_certified(transport, dense, a, b, mass)
    assert_certified(
        kantor.solve(stored(dense), a, b, mass=mass, init=transport), dense, a, b, mass
    )


@settings(max_examples=60)
@given(problems(st.integers(1, 20)), st.sampled_from([None, 0.5]))
def test_infeasibility_agrees_with_highs(problem, epsilon):
    dense = problem[0]
    a, b = (np.full(size, dense.size / size) for size in dense.shape)
    expected = highs(dense, a, b)
    if expected is None:
        with pytest.raises(kantor.InfeasibleError):
            kantor.solve(stored(dense), a, b, epsilon=epsilon)
    else:
        assert_allclose(kantor.solve(stored(dense), a, b).cost, expected, atol=1e-9)


@pytest.mark.kernels
@settings(max_examples=80)
@given(
    problems(st.integers(1, 60)),
    st.sampled_from([0.01, 0.2, 5]),
    st.sampled_from([{}, {}, {"relax": 1}, {"relax": (np.inf, 2)}, {"mass": 0.7}]),
)
def test_entropic_plans_are_optimal(problem, epsilon, options):
    dense, a, b = problem
    transport = kantor.solve(stored(dense), a, b, epsilon=epsilon, **options)
    assert_optimal(transport, dense, a, b, epsilon, **options)
    plan = transport.plan()
    assert_array_equal(transport.sparse_plan().toarray(), plan)
    assert_allclose(transport.apply(b), plan @ b, atol=1e-15)
    assert_allclose(transport.apply(a, transpose=True), a @ plan, atol=1e-15)


@pytest.mark.kernels
@pytest.mark.parametrize("name", SPARSE)
def test_large_problems_are_certified(rng, name):
    """From 1,000 columns on, the start is an auction or is kept near its potentials."""
    cost, a, b = SPARSE[name](rng, n=1500)
    dense = np.full(cost.shape, np.inf)
    dense[cost.tocoo().coords] = cost.data
    assert_certified(kantor.solve(cost, a, b), dense, a, b)


@pytest.mark.kernels
@pytest.mark.parametrize("excess", [1, 300])
def test_a_large_assignment_without_a_matching(rng, excess):
    dense = np.where(rng.random((1200, 1200)) < 0.02, 1.0, np.inf)
    dense[: 200 + excess, 200:] = np.inf
    dense[: 200 + excess, :200] = rng.random((200 + excess, 200))
    with pytest.raises(kantor.InfeasibleError):
        kantor.solve(stored(dense))


def test_a_problem_too_large_to_hold_densely(rng):
    n = 70_000
    rows = np.tile(np.arange(n), 4)
    cols = np.concatenate([rng.permutation(n) for _ in range(4)])
    cost = sparse.csr_array((rng.uniform(1, 2, 4 * n), (rows, cols)))
    expected = cost[min_weight_full_bipartite_matching(cost)].mean()
    assert_allclose(kantor.solve(cost).cost, expected, rtol=1e-12)
    smooth = kantor.solve(cost, epsilon=0.1)
    assert expected < smooth.cost < expected + 0.1 * np.log(4)
    assert abs(smooth.sparse_plan().sum(axis=0) - 1 / n).sum() < 1e-6
    with pytest.raises(MemoryError, match=r"sparse_plan\(\) or apply\(\)"):
        smooth.plan()


@pytest.mark.parametrize("epsilon", [None, 0.01])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dia", "lil", "dok", "bsr", "matrix"])
def test_a_stored_zero_is_a_free_pair(form, epsilon):
    entries = stored(np.array([[0, 5, np.inf], [5, 0, 5], [np.inf, 5, 0]]))
    special = {"matrix": sparse.csr_matrix(entries), "bsr": entries.tobsr((1, 1))}
    cost = special[form] if form in special else entries.asformat(form)
    transport = kantor.solve(cost, [2, 1, 1], [1, 1, 2], epsilon=epsilon)
    assert_allclose(transport.cost, 10, rtol=1e-4)


def test_repeated_entries_add_up_and_the_input_is_left_alone():
    data, indices = np.array([100, 7, 100], np.int8), np.array([1, 0, 1])
    cost = sparse.csr_array((data, indices, [0, 3]), shape=(1, 2))
    for form in (cost, cost.tocoo()):
        assert kantor.solve(form, [2], [1, 1]).cost == 207
    assert_array_equal(cost.indices, [1, 0, 1])
    assert_array_equal(cost.data, [100, 7, 100])


@pytest.mark.parametrize("epsilon", [None, 0.3])
def test_batches_widths_and_later_changes(rng, epsilon):
    dense = np.where(np.eye(6), np.inf, rng.random((6, 6))).astype(np.float32)
    a = rng.dirichlet(np.full(6, 30), size=(2, 3)).astype(np.float32)
    cost = sparse.csr_array(dense)  # which stores the infinite entries
    found, expected = (kantor.solve(c, a, epsilon=epsilon) for c in (cost, dense))
    cost.data[:] = 0
    assert found.cost.dtype == np.float32
    assert_allclose(found.cost, expected.cost, rtol=1e-3)
    assert_allclose(found.plan(), expected.plan(), atol=1e-4)


@pytest.mark.parametrize(
    ("cost", "error", "message"),
    [
        (sparse.csr_array([[1, 0], [2, np.nan]]), ValueError, r"NaN: cost\[1, 1\]"),
        (sparse.csc_array([[0, 0], [-np.inf, 1]]), ValueError, r"-inf: cost\[1, 0\]"),
        (sparse.csr_array(([1, 2], [0, -1], [0, 1, 2]), (2, 2)), ValueError, "cost is not a valid"),
        (sparse.csc_array(([1, 2], [0, 2], [0, 1, 2]), (2, 2)), ValueError, "cost is not a valid"),
        (sparse.csr_array([[1j]]), TypeError, "cost must be an array of real numbers"),
        (sparse.coo_array(np.ones(3)), ValueError, r"cost must have shape \(n, m\)"),
        (sparse.csr_array((0, 3)), ValueError, "cost has no rows"),
        (sparse.csr_array((400, 400)), kantor.InfeasibleError, "forbidden pairs"),
    ],
)
@pytest.mark.parametrize("epsilon", [None, 1])
def test_bad_input(cost, error, message, epsilon):
    with pytest.raises(error, match=message):
        kantor.solve(cost, epsilon=epsilon)
