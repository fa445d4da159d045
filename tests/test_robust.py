"""Robust transport against linear programs, closed forms and weak duality."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.stats import norm
from sklearn.datasets import load_breast_cancer

import kantor
from benchmarks import robust_workloads as workloads
from kantor import robust
from kantor.robust import _quadratic, _scenarios

from .oracles import highs, simplex_point, uniform
from .robust_oracles import (
    assert_ellipsoid,
    assert_form,
    assert_minimax,
    marginal_sums,
    minimax_program,
)

SEEDS = st.integers(0, 2**32 - 1)
SIZES = st.integers(1, 20)
WEIGHTS = st.sampled_from(["uniform", "random", "counts", "tails"])
COSTS = {
    "independent": lambda rng, shape: rng.random(shape),
    "signed": lambda rng, shape: rng.normal(size=shape),
    "ties": lambda rng, shape: rng.integers(0, 3, shape).astype(float),
    "correlated": lambda rng, shape: rng.random(shape[1:]) + 1e-3 * rng.random(shape),
    "heavy": lambda rng, shape: np.exp(4 * rng.normal(size=shape)),
    "unlike": lambda rng, shape: rng.random(shape) * 10 ** rng.uniform(-4, 4, (shape[0], 1, 1)),
    "penalties": lambda rng, shape: rng.random(shape) + 1e18 * (rng.random(shape) < 0.2 / shape[0]),
}


def draw_weights(rng, kind, n, m):
    if kind == "uniform":
        return uniform(n), uniform(m)
    if kind == "counts":
        return tuple(rng.multinomial(30, uniform(size)).astype(float) for size in (n, m))
    a, b = (simplex_point(rng, size) ** (8 if kind == "tails" else 1) for size in (n, m))
    return a / a.sum(), b / b.sum()


@given(SEEDS, SIZES, SIZES, st.integers(1, 12), WEIGHTS, st.booleans())
@settings(max_examples=50)
def test_minimax_equals_one_linear_program(seed, n, m, count, weights, forbids):
    rng = np.random.default_rng(seed)
    costs = rng.normal(size=(count, n, m))
    if forbids:
        costs[rng.random(costs.shape) < 0.3 / count] = np.inf
    a, b = draw_weights(rng, weights.replace("tails", "random"), n, m)
    expected = minimax_program(costs, a, b)
    if expected is None:
        with pytest.raises(kantor.InfeasibleError):
            robust.minimax(costs, a, b)
        return
    result = robust.minimax(costs, a, b)
    assert_minimax(result, costs, a, b)
    assert_allclose(result.cost, expected, rtol=1e-6, atol=1e-9)
    assert result.cost >= kantor.solve(costs, a, b).cost.max() - 1e-10


@given(SEEDS, SIZES, SIZES, st.integers(1, 30), WEIGHTS, st.sampled_from(list(COSTS)))
@settings(max_examples=100)
def test_minimax_is_certified(seed, n, m, count, weights, kind):
    rng = np.random.default_rng(seed)
    costs = COSTS[kind](rng, (count, n, m)) * rng.choice([1e-12, 1, 1e12])
    a, b = draw_weights(rng, weights, n, m)
    assert_minimax(robust.minimax(costs, a, b), costs, a, b)
    with mock.patch.object(_scenarios, "_MOST_EQUATIONS", 0):
        assert_minimax(robust.minimax(costs, a, b), costs, a, b)


@pytest.mark.kernels
@pytest.mark.parametrize("make", [workloads.independent, workloads.views, workloads.noisy])
@pytest.mark.parametrize(("count", "n"), [(2, 3), (10, 30), (100, 6)])
def test_the_simplex_settles_a_small_minimax_at_once(rng, make, count, n):
    problem = make(rng, count, n)
    result = robust.minimax(*problem)
    assert_minimax(result, *problem, tol=1e-9)
    assert result.iterations <= 2


@pytest.mark.parametrize("make", [workloads.independent, workloads.views, workloads.noisy])
@pytest.mark.parametrize(("count", "n"), [(10, 400), (100, 50), (2000, 12)])
def test_minimax_with_many_points_or_costs(rng, make, count, n):
    problem = make(rng, count, n)
    assert_minimax(robust.minimax(*problem), *problem)


def test_an_optimum_of_zero(rng):
    costs = rng.random((5, 30, 30))
    centred = costs - costs.mean(axis=0)
    assert abs(robust.minimax(centred).cost) < 1e-11
    shifted = costs - minimax_program(costs, uniform(30), uniform(30))
    assert abs(robust.minimax(shifted).cost) < 1e-9
    assert robust.minimax(costs * (1 - np.eye(30))).cost == 0
    assert robust.minimax([0 * costs[0], -costs[1]]).cost == 0


def test_a_tight_tolerance_and_a_sparse_plan(rng):
    problem = workloads.noisy(rng, 6, 70)
    result = robust.minimax(*problem, tol=1e-10)
    assert_minimax(result, *problem, tol=1e-10)
    assert result.sparse_plan().nnz < 70 + 70 + 6


@given(SEEDS, SIZES, SIZES, WEIGHTS, st.sampled_from(list(COSTS)), st.integers(-4, 4))
@example(7396, 14, 14, "tails", "correlated", 3)
def test_ellipsoid_is_certified(seed, n, m, weights, kind, exponent):
    rng = np.random.default_rng(seed)
    cost = COSTS[kind](rng, (1, n, m))[0]
    deviation = np.exp(rng.normal(0, rng.choice([0, 1, 4]), (n, m)))
    deviation *= rng.random((n, m)) < rng.choice([0.5, 1])
    a, b = draw_weights(rng, weights, n, m)
    result = robust.solve_ellipsoid(cost, deviation, a, b, radius=10.0**exponent)
    assert_ellipsoid(result, cost, 10.0**exponent * deviation, a, b)


def test_ellipsoid_equals_a_general_solver(rng):
    cost, deviation, a, b = workloads.uncertain(rng, 5, 1)
    sums = marginal_sums(5, 5).toarray()[:-1]
    expected = minimize(
        lambda plan: plan @ cost.ravel() + 2 * np.linalg.norm(plan * deviation.ravel()),
        np.outer(a, b).ravel(),
        bounds=[(0, None)] * 25,
        constraints={"type": "eq", "fun": lambda plan: sums @ plan - np.r_[a, b][:-1]},
        tol=1e-13,
    )
    result = robust.solve_ellipsoid(cost, deviation, a, b, radius=2)
    assert_allclose(result.cost, expected.fun, rtol=1e-6)
    assert_allclose(result.plan().ravel(), expected.x, atol=1e-3)


def test_ellipsoid_in_closed_form(rng):
    cost, deviation, a, b = workloads.uncertain(rng, 40, 1)
    cost[0, :20] = np.inf
    for options in ({"radius": 0}, {"quantile": 0.5}):
        result = robust.solve_ellipsoid(cost, deviation, a, b, **options)
        assert_allclose(result.cost, highs(cost, a, b), rtol=1e-10)
    spread = robust.solve_ellipsoid(np.zeros((40, 30)), 3)
    assert_allclose(spread.cost, 3 / np.sqrt(1200), rtol=1e-6)
    assert_ellipsoid(robust.solve_ellipsoid(cost, deviation, a, b), cost, deviation, a, b)


def test_the_cost_is_the_quantile_and_beats_the_nominal_plan(rng):
    cost, deviation, a, b = workloads.uncertain(rng, 12, 1)
    result = robust.solve_ellipsoid(cost, deviation, a, b, quantile=0.95)
    assert_ellipsoid(result, cost, norm.ppf(0.95) * deviation, a, b)
    draws = rng.normal(cost, deviation, (20_000, 12, 12))
    plans = np.stack([result.plan(), kantor.solve(cost, a, b).plan()])
    own, nominal = np.quantile(np.einsum("sij,pij->ps", draws, plans), 0.95, axis=1)
    assert_allclose(own, result.cost, rtol=0.01)
    assert own < nominal


def test_box_is_its_upper_corner(rng):
    cost, deviation, a, b = workloads.uncertain(rng, 15, 1)
    result = robust.solve_box(cost, deviation, a, b, radius=2)
    assert isinstance(result, robust.UncertainTransport)
    assert_allclose(result.cost, highs(cost + 2 * deviation, a, b), rtol=1e-10)
    assert_allclose(result.worst_cost, cost + 2 * deviation)
    assert result.gap == 0
    assert robust.solve_ellipsoid(cost, deviation, a, b, radius=2).cost < result.cost


@given(SEEDS, SIZES, SIZES, st.integers(1, 12), WEIGHTS, st.booleans())
@settings(max_examples=50)
def test_distances_are_certified_and_bounded_by_w2(seed, n, m, dims, weights, has_ties):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(n, dims)), rng.normal(size=(m, dims))
    if has_ties:
        x, y = x.round(), y.round()
    a, b = draw_weights(rng, weights, n, m)
    k = int(rng.integers(1, dims + 1))
    w2 = kantor.wasserstein(x, y, a, b)
    subspace = robust.subspace_distance(x, y, a, b, k=k)
    assert_form(subspace, x, y, a, b, k)
    assert np.sqrt(k / dims) * w2 * (1 - 1e-9) <= subspace.distance <= w2 * (1 + 1e-6)
    mahalanobis = robust.mahalanobis_distance(x, y, a, b)
    assert_form(mahalanobis, x, y, a, b)
    assert w2 / dims**0.25 * (1 - 1e-9) <= mahalanobis.distance <= w2 * (1 + 1e-6)


@pytest.mark.parametrize(
    ("n", "dims", "k"), [(300, 3, 1), (100, 10, 2), (100, 16, 2), (60, 40, 4), (40, 90, 1)]
)
def test_distances_in_noise(rng, n, dims, k):
    x, y = workloads.noise(rng, n, dims)
    assert_form(robust.subspace_distance(x, y, k=k), x, y, k=k)
    assert_form(robust.mahalanobis_distance(x, y), x, y)


@pytest.mark.parametrize("k", [1, 2])
def test_a_form_of_low_rank_needs_no_splitting(k, monkeypatch):
    """These are nearly linear programs, on which splitting takes thousands of steps."""
    monkeypatch.delattr(_quadratic, "Splitting")
    x, y, _ = workloads.planted(np.random.default_rng(1), 120, 90)
    assert_form(robust.subspace_distance(x, y, k=k), x, y, k=k)


def test_categories_whose_eigenvalues_keep_coalescing():
    rng = np.random.default_rng(1)
    x, y = np.eye(70)[rng.integers(0, 70, (2, 50))]
    a, b = draw_weights(rng, "random", 50, 50)
    assert_form(robust.subspace_distance(x, y, a, b, k=2, max_iter=18), x, y, a, b, k=2)


def test_a_round_yields_a_plan_where_rescaling_fails():
    """With one row more than columns, the support is nearly a tree with tiny masses."""
    data = load_breast_cancer().data
    data = (data - data.mean(axis=0)) / data.std(axis=0)
    result = robust.subspace_distance(data[::2], data[1::2], k=1, max_iter=20)
    assert_form(result, data[::2], data[1::2], k=1)


def test_distances_take_weights_whose_total_overflows(rng):
    x, y = workloads.noise(rng, 5, 3)
    found = robust.mahalanobis_distance(x, y, np.full(5, 1.7e308), np.full(5, 5e-324))
    assert_form(found, x, y)


def test_distances_in_closed_form(rng):
    x, y = workloads.noise(rng, 20, 4)
    w2 = np.sqrt(highs(cdist(x, y, "sqeuclidean"), uniform(20), uniform(20)))
    assert_allclose(robust.subspace_distance(x, y, k=4).distance, w2, rtol=1e-10)
    shift = np.array([1.0, 2, 2, 4])
    along = robust.subspace_distance(x, x + shift, k=1)
    assert isinstance(along, robust.SubspaceTransport)
    assert_allclose(along.distance, 5, rtol=1e-6)
    assert_allclose(abs(along.subspace[:, 0]), shift / 5, atol=1e-3)
    worst = robust.mahalanobis_distance(x, x + shift)
    assert isinstance(worst, robust.MetricTransport)
    assert_allclose(worst.metric(), np.outer(shift, shift) / 25, atol=1e-3)
    assert robust.subspace_distance(x, x[::-1], k=2).distance == 0
    assert robust.mahalanobis_distance(np.ones((3, 2)), np.ones((2, 2))).distance == 0


@pytest.mark.parametrize("k", [2, 20])
def test_more_coordinates_than_points(rng, k):
    x, y = workloads.noise(rng, 6, 4)
    embedding = np.linalg.qr(rng.normal(size=(50, 4)))[0].T
    result = robust.subspace_distance(x @ embedding, y @ embedding, k=k)
    assert_form(result, x @ embedding, y @ embedding, k=k)
    assert_allclose(result.cost, robust.subspace_distance(x, y, k=min(k, 4)).cost, rtol=2e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_subspace_is_found(seed):
    x, y, planted = workloads.planted(np.random.default_rng(seed), 200, 20)
    found = robust.subspace_distance(x, y, k=2).subspace
    assert np.linalg.svd(planted.T @ found, compute_uv=False).min() > 0.97
