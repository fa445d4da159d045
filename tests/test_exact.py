"""The exact solver on cost matrices: certificates, and agreement with other solvers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import kantor

from .oracles import assert_certified, highs, simplex_point

pytestmark = pytest.mark.kernels

COSTS = {
    "independent": lambda rng, n, m: rng.random((n, m)),
    "signed": lambda rng, n, m: rng.normal(size=(n, m)),
    "ties": lambda rng, n, m: rng.integers(3, size=(n, m)).astype(float),
    "constant": lambda rng, n, m: np.full((n, m), 2.5),
    "plane": lambda rng, n, m: cdist(rng.normal(size=(n, 2)), rng.random((m, 2)), "sqeuclidean"),
    "duplicates": lambda rng, n, m: cdist(
        rng.integers(3, size=(n, 2)), rng.integers(3, size=(m, 2))
    ),
    "line": lambda rng, n, m: cdist(rng.normal(size=(n, 1)), rng.random((m, 1))),
    "forbidden": lambda rng, n, m: np.where(rng.random((n, m)) < 0.4, np.inf, rng.random((n, m))),
}


def counts(rng, n, total):
    return rng.multinomial(total, rng.dirichlet(np.ones(n))).astype(float)


@st.composite
def problems(draw, largest):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, m = draw(st.integers(1, largest)), draw(st.integers(1, largest))
    cost = COSTS[draw(st.sampled_from(sorted(COSTS)))](rng, n, m)
    match draw(st.sampled_from(["uniform", "weighted", "counts"])):
        case "uniform":
            return cost, np.full(n, 1 / n), np.full(m, 1 / m)
        case "weighted":
            return cost, simplex_point(rng, n), simplex_point(rng, m)
    return cost, counts(rng, n, n + m), counts(rng, m, n + m)


def assert_matches_highs(cost, a, b, mass=None):
    expected = highs(cost, a, b, mass)
    if expected is None:
        with pytest.raises(kantor.InfeasibleError):
            kantor.solve(cost, a, b, mass=mass)
        return
    transport = kantor.solve(cost, a, b, mass=mass)
    assert_certified(transport, cost, a, b, mass)
    assert_allclose(transport.cost, expected, rtol=1e-9, atol=1e-12)


@given(problems(largest=20))
def test_agrees_with_highs(problem):
    assert_matches_highs(*problem)


@given(problems(largest=12), st.sampled_from([0, 0.1, 0.5, 0.9, 1]), st.sampled_from([0.5, 1, 3]))
def test_partial_agrees_with_highs(problem, fraction, ratio):
    cost, a, b = problem
    assert_matches_highs(cost, a, ratio * b, fraction * min(a.sum(), ratio * b.sum()))


@settings(max_examples=settings().max_examples // 3)
@given(problems(largest=300), st.integers(-250, 250), st.integers(-40, 40))
def test_scale_does_not_matter(problem, cost_exponent, mass_exponent):
    cost, a, b = problem
    cost = np.where(np.isfinite(cost), cost, 7.0)
    scaled = cost * 10.0**cost_exponent, a * 10.0**mass_exponent, b * 10.0**mass_exponent
    transport = kantor.solve(*scaled)
    assert_certified(transport, *scaled)
    unscaled = transport.cost / 10.0**cost_exponent / 10.0**mass_exponent
    assert_allclose(unscaled, kantor.solve(cost, a, b).cost, rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("kind", COSTS)
@pytest.mark.parametrize("shape", [(700, 650), (4000, 30), (25, 4000), (1, 5000), (5000, 2)])
def test_large_problems_are_certified(rng, kind, shape):
    cost = COSTS[kind](rng, *shape)
    if min(shape) <= 2:
        cost[np.isinf(cost)] = 1e9
    a, b = (simplex_point(rng, size) for size in shape)
    assert_certified(kantor.solve(cost, a, b), cost, a, b)
    assert_certified(kantor.solve(cost, a, 2 * b, mass=0.7), cost, a, 2 * b, 0.7)


@settings(max_examples=60)
@given(st.integers(0, 2**32 - 1), st.sampled_from(list(COSTS)), st.integers(2, 9), st.booleans())
def test_a_few_columns_leave_the_simplex_little_to_do(seed, kind, cols, is_weighted):
    rng = np.random.default_rng(seed)
    cost = COSTS[kind](rng, 2000, cols)
    cost[:, 0] = cost[:, 0].clip(max=1)
    a, b = (simplex_point(rng, n) if is_weighted else np.ones(n) / n for n in cost.shape)
    b = (b + np.eye(cols)[0]) / 2
    for problem in [(cost, a, b), (cost.T, b, a)]:
        transport = kantor.solve(*problem)
        assert_certified(transport, *problem)
        assert transport.iterations < 100


def test_a_few_columns_with_a_penalty_in_use(rng):
    cost = np.c_[rng.random((1000, 2)), np.full(1000, 1e18)]
    cost[:100, 2] = 0
    a, b = np.ones(1000), np.array([400, 400, 200])
    transport = kantor.solve(cost, a, b)
    assert transport.iterations < 100
    plan = transport.plan()
    assert_array_equal(plan[:100, 2], 1)
    expected = highs(np.c_[cost[100:, :2], np.zeros(900)], a[100:], np.array([400, 400, 100]))
    assert_allclose((plan * cost)[:, :2].sum(), expected, 1e-9)
    with pytest.raises(kantor.InfeasibleError):
        kantor.solve(np.where(cost > 1, np.inf, cost), a, b)


@pytest.mark.parametrize("kind", COSTS)
def test_assignment_agrees_with_scipy(rng, kind):
    cost = COSTS[kind](rng, 500, 500)
    transport = kantor.solve(cost)
    assert_allclose(transport.cost, cost[linear_sum_assignment(cost)].mean(), rtol=1e-11)
    assert_array_equal(transport.sparse_plan().data, np.full(500, 1 / 500))


@pytest.mark.parametrize("size", [30, 600])
def test_zero_weights_get_feasible_potentials(rng, size):
    cost = COSTS["plane"](rng, size, size + 7)
    a, b = (simplex_point(rng, k) * (rng.random(k) < 0.7) for k in cost.shape)
    a, b = a / a.sum(), b / b.sum()
    transport = kantor.solve(cost, a, b)
    assert_certified(transport, cost, a, b)
    f, g = transport.potentials
    assert_allclose(f @ a, g @ b)
    assert_allclose(transport.cost, kantor.solve(cost[a > 0][:, b > 0], a[a > 0], b[b > 0]).cost)


def test_large_infeasible_problem(rng):
    cost = rng.random((500, 500))
    cost[:200, 199:] = np.inf
    with pytest.raises(kantor.InfeasibleError):
        kantor.solve(cost)
    assert_certified(kantor.solve(cost, mass=0.998), cost, mass=0.998)


@pytest.mark.parametrize("size", [20, 450])
def test_float32_costs_are_solved_exactly(rng, size):
    cost = COSTS["plane"](rng, size, size).astype(np.float32)
    a, b = simplex_point(rng, 2, size)
    assert_certified(kantor.solve(cost, a, b), cost, a, b)


def test_batches_broadcast(rng):
    cost = rng.random((3, 1, 6, 7))
    a, b = simplex_point(rng, 4, 6), simplex_point(rng, 3, 4, 7)
    batch = kantor.solve(cost, a, b)
    assert batch.cost.shape == batch.iterations.shape == batch.marginal_error.shape == (3, 4)
    for i, j in np.ndindex(3, 4):
        single = kantor.solve(cost[i, 0], a[j], b[i, j])
        assert batch.cost[i, j] == single.cost
        assert_array_equal(batch.plan()[i, j], single.plan())
        assert_array_equal(batch.potentials[1][i, j], single.potentials[1])


def test_empty_batch():
    transport = kantor.solve(np.ones((3, 4)), np.ones((0, 3)))
    assert transport.cost.shape == (0,)
    assert transport.plan().shape == (0, 3, 4)


@pytest.mark.parametrize("size", [40, 500])
@pytest.mark.parametrize("mass", [None, 0.6])
@pytest.mark.parametrize("change", [0, 1e-3, 0.05, 3])
def test_warm_start_reaches_the_same_optimum(rng, size, mass, change):
    x, y = rng.normal(size=(2, size, 2))
    a, b = simplex_point(rng, 2, size)
    earlier = kantor.solve(cdist(x, y, "sqeuclidean"), a, b, mass=mass)
    cost = cdist(x + change * rng.normal(size=x.shape), y, "sqeuclidean")
    for init in (
        earlier,
        earlier.potentials,
        (1e30 * rng.normal(size=size), np.full(size, np.inf)),
    ):
        assert_certified(kantor.solve(cost, a, b, mass=mass, init=init), cost, a, b, mass)


def test_warm_start_from_the_optimum_needs_no_pivot(rng):
    cost, (a, b) = rng.random((400, 400)), simplex_point(rng, 2, 400)
    cold = kantor.solve(cost, a, b)
    assert kantor.solve(cost, a, b, init=cold).iterations == 0 < cold.iterations
