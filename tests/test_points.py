"""Exact transport between point clouds, and on the line."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import kantor

from .oracles import assert_certified, simplex_point

pytestmark = pytest.mark.kernels

METRICS = ["euclidean", "cityblock", "cosine"]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("p", [1, 1.5, 2, 5])
@pytest.mark.parametrize(("n", "m", "d"), [(13, 21, 3), (430, 390, 2), (350, 500, 19)])
def test_certified_against_scipy_distances(rng, metric, p, n, m, d):
    x, y = rng.normal(size=(n, d)), rng.random((m, d))
    a, b = simplex_point(rng, n), simplex_point(rng, m)
    transport = kantor.solve_points(x, y, a, b, p=p, metric=metric)
    assert_certified(transport, cdist(x, y, metric) ** p, a, b)
    distance = kantor.wasserstein(x, y, 3 * a, 1e-9 * b, p=p, metric=metric)
    assert_allclose(distance, transport.cost ** (1 / p), rtol=1e-12)


@given(st.integers(0, 2**32), st.sampled_from([1, 1.3, 2, 4]), st.booleans(), st.integers(1, 2))
def test_ties_and_zero_weights(seed, p, on_lattice, d):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(1, 40, size=2)
    x, y = (rng.integers(6, size=(k, d)) if on_lattice else rng.normal(size=(k, d)) for k in (n, m))
    a, b = (rng.multinomial(24, np.full(k, 1 / k)) for k in (n, m))
    assert_certified(kantor.solve_points(x, y, a, b, p=p), cdist(x, y) ** p, a, b)
    assert_certified(kantor.solve_points(x, y, a, b, p=p, mass=10), cdist(x, y) ** p, a, b, 10)


@pytest.mark.parametrize("size", [50, 3000, 200_000])
def test_line_agrees_with_scipy(rng, size):
    x, y = rng.standard_cauchy(size), rng.normal(size=size + 3)
    a, b = rng.random(size), rng.random(size + 3)
    assert_allclose(kantor.wasserstein(x, y, p=1), stats.wasserstein_distance(x, y), rtol=1e-9)
    expected = stats.wasserstein_distance(x, y, a, b)
    assert_allclose(kantor.wasserstein(x, y, a, b, p=1), expected, rtol=1e-9)


@pytest.mark.parametrize("d", [1, 2])
def test_rounding_does_not_leak_between_far_clusters(d):
    x = np.array([0, 0, 1e12])[:, None] * np.eye(d)[0]
    y = np.array([1, 1e12 + 1])[:, None] * np.eye(d)[0]
    assert_allclose(kantor.wasserstein(x, y, [0.1, 0.2, 0.7], [0.3, 0.7]), 1, rtol=1e-12)


@pytest.mark.parametrize("d", [1, 2])
def test_a_tiny_far_weight_counts(d):
    x, y = np.array([0, 1e40])[:, None] * np.eye(d)[0], np.zeros((1, d))
    assert_allclose(kantor.wasserstein(x, y, [1, 1e-80]), 1, rtol=1e-12)
    assert_allclose(kantor.wasserstein(x, x, [1, 1e-250], [1, 2e-250]), 1e-85, rtol=1e-12)


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("scale", [1e-300, 1e-170, 1e170, 1e300])
@pytest.mark.parametrize("p", [1, 2, 7.5])
def test_distance_scales_with_the_points(rng, d, scale, p):
    x, y = rng.normal(size=(2, 20, d))
    expected = scale * kantor.wasserstein(x, y, p=p)
    assert_allclose(kantor.wasserstein(scale * x, scale * y, p=p), expected, rtol=1e-12)


@pytest.mark.parametrize("p", [300, 1e4, 1e9, 1e300])
def test_huge_powers_approach_the_bottleneck_distance(rng, p):
    x, y = rng.random((2, 40, 2))
    lengths = cdist(x, y)
    bottleneck = next(
        limit
        for limit in np.sort(lengths, axis=None)
        if not (lengths > limit)[linear_sum_assignment(lengths > limit)].any()
    )
    distance = kantor.wasserstein(x, y, p=p)
    assert bottleneck * 40 ** (-1 / p) * (1 - 1e-12) <= distance <= bottleneck * (1 + 1e-12)


def test_cosine_is_accurate_for_tiny_angles():
    distance = kantor.wasserstein([[1e-200, 0]], [[1e200, 1e190]], p=1, metric="cosine")
    assert_allclose(distance, 0.5e-20, rtol=1e-12)


def test_cosine_allows_zero_vectors_only_as_padding():
    x, y = [[1, 0], [0, 0]], [[0, 2]]
    assert_allclose(kantor.wasserstein(x, y, [1, 0], metric="cosine"), 1)
    with pytest.raises(ValueError, match=r"x has a zero vector at index \[1\]"):
        kantor.wasserstein(x, y, metric="cosine")


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_nanosecond_timestamps_keep_their_last_digits(dtype):
    start = 1_700_000_000_000_000_000
    x, y = (np.array([start + t for t in times], dtype) for times in ([0, 7, 19], [2, 11, 16]))
    assert kantor.wasserstein(x, y, p=1) == pytest.approx(3, rel=1e-14)
    assert kantor.wasserstein(x, y.astype(np.int64), p=1) == pytest.approx(3, rel=1e-14)


@pytest.mark.parametrize("d", [1, 4])
def test_batches_of_clouds(rng, d):
    x, y, b = rng.normal(size=(5, 1, 9, d)), rng.normal(size=(11, d)), rng.random((2, 11))
    distances = kantor.wasserstein(x, y, None, b)
    expected = [[kantor.wasserstein(cloud[0], y, None, weights) for weights in b] for cloud in x]
    assert_allclose(distances, expected, rtol=1e-15)


@pytest.mark.parametrize("far", [1e150, 1e300, np.finfo(float).max])
@pytest.mark.parametrize("p", [1, 2])
def test_a_far_point_in_both_clouds_changes_nothing(rng, far, p):
    x, y = rng.random((2, 12, 2))
    expected = kantor.wasserstein(x[1:], y[1:], p=p)
    x[0] = y[0] = far
    padding = np.arange(12) > 0
    assert_allclose(kantor.wasserstein(x, y, padding, padding, p=p), expected, rtol=1e-12)
    assert_allclose(kantor.wasserstein(x, y, p=p), expected * (11 / 12) ** (1 / p), rtol=1e-12)


@given(
    st.integers(0, 2**32),
    st.integers(1, 80),
    st.sampled_from([0, 1e-3, 0.03, 0.1]),
    st.sampled_from([0, -5, 1e9]),
)
def test_points_that_have_moved_a_little_are_matched_as_scipy_does(seed, n, noise, offset):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 2))
    y = rng.permutation(x + noise * rng.normal(size=x.shape))
    cost = cdist(x, y, "sqeuclidean")
    best = cost[linear_sum_assignment(cost)].mean()
    transport = kantor.solve_points(x, y)
    assert_allclose(transport.cost, best, rtol=1e-12)
    assert_certified(transport, cost)
    assert_certified(kantor.solve(cost + offset), cost + offset)


@pytest.mark.parametrize("metric", METRICS)
def test_long_points_are_compared_in_blocks(rng, metric):
    x, y = rng.normal(size=(330, 300)), rng.laplace(size=(290, 300))
    assert_certified(kantor.solve_points(x, y, p=1, metric=metric), cdist(x, y, metric))
