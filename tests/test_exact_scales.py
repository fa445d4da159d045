"""Costs and masses of wildly different sizes, and totals that balance only on paper."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import kantor

from .oracles import assert_certified, rational, simplex_point

pytestmark = pytest.mark.kernels


@given(st.integers(0, 2**32), st.sampled_from([3, 12, 30, 120]), st.booleans())
def test_mixed_cost_scales_agree_with_exact_arithmetic(seed, decades, signed):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(1, 7, size=2)
    levels = 10.0 ** rng.uniform(-decades, decades, size=3)
    cost = rng.uniform(-signed, 1, (n, m)) * rng.choice(levels, (n, m))
    cost[rng.random((n, m)) < 0.1] = np.inf
    total = rng.choice([6, 2**40])
    a, b = (rng.multinomial(total, rng.dirichlet(np.ones(k))).astype(float) for k in (n, m))

    expected = rational(cost, a, b)
    if expected is None:
        with pytest.raises(kantor.InfeasibleError):
            kantor.solve(cost, a, b)
        return
    transport = kantor.solve(cost, a, b)
    plan = transport.sparse_plan()
    gross = plan.data @ np.abs(cost[plan.row, plan.col])
    assert_allclose(transport.cost, float(expected), rtol=0, atol=2.0**-32 * gross)


@given(st.integers(0, 2**32), st.sampled_from([10, 30, 140]))
def test_tiny_weights_count_when_their_costs_are_huge(seed, decades):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 6)
    a = 10.0 ** rng.uniform(-decades, 0, n)
    order = rng.permutation(n)
    # Each row can pay about 1 in all, however light it is.
    cost = rng.uniform(1, 2, (n, n)) / a[:, None]
    expected = float(rational(cost, a, a[order]))
    assert_allclose(kantor.solve(cost, a, a[order]).cost, expected, rtol=1e-9)


def blocks(rng, size, tails):
    """Three classes whose masses agree across the two sides, up to rounding."""
    labels = rng.permuted(np.tile(np.arange(size) % 3, (2, 1)), axis=1)
    weights = rng.random((2, size)) * (10.0 ** -rng.uniform(0, 40, (2, size)) if tails else 1)
    for side, label in np.ndindex(2, 3):
        members = labels[side] == label
        weights[side, members] *= (0.1, 0.2, 0.7)[label] / weights[side, members].sum()
    return labels, weights


@pytest.mark.parametrize("penalty", [1e6, 1e18, 1e300, np.finfo(float).max, np.inf])
@pytest.mark.parametrize("size", [9, 60, 450])
@pytest.mark.parametrize("tails", [False, True])
def test_rounding_does_not_leak_between_classes(rng, penalty, size, tails):
    for _ in range(4):
        labels, (a, b) = blocks(rng, size, tails)
        plain = rng.random((size, size))
        same = labels[0][:, None] == labels[1]
        expected = sum(
            kantor.solve(
                plain[labels[0] == k][:, labels[1] == k], a[labels[0] == k], b[labels[1] == k]
            ).cost
            for k in range(3)
        )
        cost = np.where(same, plain, penalty)
        transport = kantor.solve(cost, a, b)
        assert_allclose(transport.cost, expected, rtol=1e-11)
        assert_certified(transport, cost, a, b)
        assert np.abs(transport.potentials).max() < 1e4


def test_float32_rounding_does_not_leak(rng):
    labels, (a, b) = blocks(rng, 90, tails=False)
    cost = np.where(labels[0][:, None] == labels[1], rng.random((90, 90)), 1e18)
    narrow = kantor.solve(cost, a.astype(np.float32), b.astype(np.float32))
    assert_allclose(narrow.cost, kantor.solve(cost, a, b).cost, rtol=1e-6)


def test_a_real_imbalance_is_not_taken_for_rounding():
    a, b = np.array([0.5 + 2.0**-40, 0.5 - 2.0**-40]), np.array([0.5, 0.5])
    assert kantor.solve([[0, 2.0**60], [2.0**60, 0]], a, b).cost == 2.0**20
    with pytest.raises(kantor.InfeasibleError):
        kantor.solve([[0, np.inf], [np.inf, 0]], a, b)


def test_a_tiny_weight_with_nowhere_to_go_is_infeasible():
    with pytest.raises(kantor.InfeasibleError):
        kantor.solve([[1, 2], [np.inf, np.inf]], [1, 1e-200], [0.5, 0.5])


def test_a_used_penalty_does_not_blur_the_rest_of_the_plan(rng):
    cost = rng.random((400, 400))
    best = linear_sum_assignment(cost[1:, 1:])[1]
    cost[0, :] = cost[:, 0] = np.inf
    cost[0, 0] = 1e30
    assert_array_equal(kantor.solve(cost).plan()[1:, 1:].argmax(axis=1), best)


def test_a_common_offset_does_not_blur_the_plan(rng):
    cost = rng.integers(1000, size=(400, 400))
    plan = kantor.solve(cost + 2.0**46, np.ones(400), np.ones(400)).plan()
    assert (plan * cost).sum() == cost[linear_sum_assignment(cost)].sum()


def test_nearly_identical_clouds(rng):
    x = rng.random((400, 2))
    cost = cdist(x, x + 1e-10 * rng.normal(size=x.shape), "sqeuclidean")
    assert_allclose(kantor.solve(cost).cost, np.diag(cost).mean(), rtol=1e-12)
    assert kantor.solve(cdist(x, x)).cost == 0


def test_nearly_identical_histograms(rng):
    positions = np.sort(rng.random(400))
    a = rng.integers(2**39, 2**40, 400)
    b = a + rng.permutation(np.arange(400) % 2 * 200 - 100)
    expected = np.abs(np.cumsum(a - b))[:-1] @ np.diff(positions)
    assert_allclose(
        kantor.solve(np.abs(positions[:, None] - positions), a, b).cost, expected, rtol=1e-9
    )


def test_costs_at_the_ends_of_the_double_range(rng):
    cost, (a, b) = rng.uniform(-1, 1, (8, 8)), simplex_point(rng, 2, 8)
    expected = kantor.solve(cost, a, b).cost
    assert_allclose(kantor.solve(cost * 1e308, a, b).cost, expected * 1e308, rtol=1e-12)
    assert_allclose(
        kantor.solve(cost * 1e-310, a * 1e100, b * 1e100).cost, expected * 1e-210, rtol=1e-11
    )
    with pytest.raises(OverflowError, match="float64"):
        kantor.solve([[1e308]], [10], [10])
    with pytest.raises(OverflowError, match="float32"):
        kantor.solve(np.float32([[1e38]]), [10], [10])


@pytest.mark.parametrize("mass", [1e-9, 1e-30, 1e-200])
def test_a_tiny_partial_mass_takes_the_cheapest_pair(rng, mass):
    cost = 1 + rng.random((30, 40))
    assert_allclose(kantor.solve(cost, mass=mass).cost, mass * cost.min(), rtol=1e-12)


@pytest.mark.parametrize("penalty", [1e18, np.inf])
@pytest.mark.parametrize(("dtype", "size"), [(np.float64, 100), (np.float32, 20), (np.float32, 60)])
def test_rounding_does_not_leak_from_the_tails_of_a_gaussian(rng, penalty, dtype, size):
    a = np.exp(-0.5 * ((np.linspace(0, 1, size) - 0.3) / 0.05) ** 2).reshape(-1, 2)
    b = a.sum(axis=1, keepdims=True) * rng.dirichlet([1, 1], len(a))
    labels = np.arange(size) // 2
    cost = np.where(labels[:, None] == labels, 1, penalty)
    a, b = (
        np.maximum(weights.ravel() / a.sum(), np.finfo(dtype).tiny).astype(dtype)
        for weights in (a, b)
    )
    assert_allclose(kantor.solve(cost, a, b).cost, 1, rtol=1e-6)


def test_counts_are_exact():
    a, b = np.float32([4e6, 4e6]), np.float32([4e6 + 1, 4e6 - 1])
    assert kantor.solve([[0, 1], [1, 0]], a, b).cost == 1
