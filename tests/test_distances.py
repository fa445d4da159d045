"""The Sinkhorn divergence and the sliced distance."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist

import kantor

from .oracles import simplex_point

pytestmark = pytest.mark.kernels

COSTS = [("euclidean", 1), ("euclidean", 1.5), ("euclidean", 2), ("cityblock", 1), ("cosine", 1)]


@given(
    st.integers(0, 2**32), st.sampled_from(COSTS), st.integers(-4, 2), st.sampled_from([None, 0.5])
)
def test_divergence_is_the_difference_of_objectives(seed, cost, exponent, relax):
    rng = np.random.default_rng(seed)
    x, y = (rng.normal(size=(rng.integers(1, 20), 3)) for _ in "xy")
    a, b = simplex_point(rng, len(x)), simplex_point(rng, len(y))
    options = {"metric": cost[0], "p": cost[1], "epsilon": 10.0**exponent, "relax": relax}
    terms = [
        kantor.solve_points(*term, **options).objective
        for term in ((x, y, a, b), (x, x, a, a), (y, y, b, b))
    ]
    divergence = kantor.sinkhorn_divergence(x, y, 5 * a, b, **options)
    assert divergence > 0
    assert_allclose(divergence, terms[0] - terms[1] / 2 - terms[2] / 2, rtol=1e-6)


@pytest.mark.parametrize(("metric", "p"), COSTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_divergence_of_equal_inputs_is_zero(rng, metric, p, dtype):
    x = rng.normal(size=(60, 2)).astype(dtype)
    options = {"metric": metric, "p": p, "epsilon": 0.01}
    assert kantor.sinkhorn_divergence(x, x.copy(), **options) == 0
    assert 0 <= kantor.sinkhorn_divergence(x, rng.permutation(x), **options) < 1e-5
    assert kantor.sinkhorn_divergence(np.stack([x, x + 1]), x, **options)[0] == 0


def test_divergence_limits(rng):
    x, y = rng.normal(size=(2, 30, 2))
    assert_allclose(
        kantor.sinkhorn_divergence(x, y, epsilon=1e-5), kantor.wasserstein(x, y) ** 2, rtol=1e-4
    )
    energy = cdist(x, y).mean() - cdist(x, x).mean() / 2 - cdist(y, y).mean() / 2
    assert_allclose(kantor.sinkhorn_divergence(x, y, epsilon=1e6, p=1), energy, rtol=1e-4)


@pytest.mark.parametrize(("metric", "p"), [("euclidean", 2.1), ("cityblock", 2), ("cosine", 2)])
def test_divergence_refuses_costs_on_which_it_could_be_negative(metric, p):
    with pytest.raises(ValueError, match="could be negative"):
        kantor.sinkhorn_divergence([[1.0]], [[2.0]], epsilon=1, metric=metric, p=p)


def test_sliced_agrees_with_scipy_on_each_line(rng):
    x, y, a, b = rng.normal(size=(40, 4)), rng.random((55, 4)), rng.random(40), rng.random(55)
    directions = rng.normal(size=(9, 4))
    units = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    expected = np.mean([stats.wasserstein_distance(x @ u, y @ u, a, b) for u in units])
    assert_allclose(kantor.sliced_wasserstein(x, y, a, b, p=1, projections=directions), expected)


def test_sliced_distance_of_a_translation(rng):
    x, shift = rng.normal(size=(50, 4)), np.array([3.0, 0, 4, 0])
    distance = kantor.sliced_wasserstein(x, x + shift, projections=45_000, rng=1)
    assert_allclose(distance, 5 / 2, rtol=0.01)


def test_sliced_is_reproducible_and_scale_free(rng):
    x, y = rng.integers(99, size=(2, 30, 3)).astype(float)
    expected = kantor.sliced_wasserstein(x, y, p=9, rng=7)
    assert kantor.sliced_wasserstein(x, y, p=9, rng=np.random.default_rng(7)) == expected
    assert_allclose(kantor.sliced_wasserstein(x + 1e15, y + 1e15, p=9, rng=7), expected, rtol=1e-12)
    assert_allclose(kantor.sliced_wasserstein(x * 1e200, y * 1e200, p=9, rng=7), expected * 1e200)
    padded, weights = np.r_[np.full((1, 3), 1e30), x], np.arange(31) > 0
    assert_allclose(kantor.sliced_wasserstein(padded, y, weights, p=9, rng=7), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("distance", "options"),
    [(kantor.sliced_wasserstein, {"rng": 0}), (kantor.sinkhorn_divergence, {"epsilon": 0.5})],
)
def test_batches(rng, distance, options):
    x, y, b = rng.normal(size=(3, 1, 9, 2)), rng.normal(size=(11, 2)), rng.random((2, 11))
    x[1] += 1e12
    expected = [[distance(cloud[0], y, None, w, **options) for w in b] for cloud in x[::2]]
    assert_allclose(distance(x[::2], y, None, b, **options), expected, rtol=1e-9)
    if distance is kantor.sliced_wasserstein:
        assert_allclose(distance(x[::-1][1:], y, None, b, **options)[1], expected[0], rtol=1e-9)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"projections": 0}, ValueError, "projections must be at least 1"),
        ({"projections": np.ones((3, 5))}, ValueError, r"shape \(k, 2\)"),
        ({"projections": np.zeros((3, 2))}, ValueError, "length zero"),
        ({"rng": "seed"}, TypeError, "rng must be"),
        ({"x": [[0, np.nan]]}, ValueError, r"x contains NaN: x\[0, 1\]"),
        ({"a": [0, 0]}, ValueError, "a must have a positive, finite total, got"),
    ],
)
def test_bad_sliced_arguments(options, error, words):
    with pytest.raises(error, match=words):
        kantor.sliced_wasserstein(**{"x": np.eye(2), "y": np.eye(2), **options})


@pytest.mark.parametrize("weights", [None, np.ones(20), np.ones((2, 20))])
@pytest.mark.parametrize("far", [1, 15])
def test_sliced_keeps_its_digits_beside_shared_far_points(rng, weights, far):
    x, y = rng.random((2, 20, 2))
    expected = kantor.sliced_wasserstein(x[far:], y[far:], projections=np.eye(2))
    expected *= (1 - far / 20) ** 0.5
    x[:far] = y[:far] = 1e20
    found = kantor.sliced_wasserstein(x, y, weights, weights, projections=np.eye(2))
    np.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize(("dims", "epsilon"), [(2, 0.2), (10, 1), (100, 10)])
def test_the_divergence_between_nearly_equal_single_clouds_keeps_its_digits(dims, epsilon):
    # That of a translation is its squared length.
    x = np.random.default_rng(0).integers(-3000, 3000, size=(100, dims)).astype(np.float32) / 1024
    shift = np.float32(2**-10)
    found = kantor.sinkhorn_divergence(x, x + shift, epsilon=epsilon)
    assert found.dtype == np.float32
    assert_allclose(found, dims * shift**2, rtol=1e-3)


def test_the_divergence_tends_to_the_squared_gap_of_the_means_as_epsilon_grows(rng):
    x, y = rng.random((5, 2)), rng.random((6, 2))
    expected = np.sum((x.mean(axis=0) - y.mean(axis=0)) ** 2)
    assert_allclose(kantor.sinkhorn_divergence(x, y, epsilon=1e20), expected, rtol=1e-9)


def test_a_loose_single_divergence_keeps_to_its_budget():
    x = np.random.default_rng(0).normal(size=(200, 2)).astype(np.float32)
    found = kantor.sinkhorn_divergence(x, x + 0.25, epsilon=0.1, tol=1e-2, max_iter=15)
    assert_allclose(found, 0.125, rtol=0.05)


@pytest.mark.parametrize("batch", [(), (2,)])
def test_a_distance_beyond_the_range_is_refused_without_a_warning(batch):
    x = np.full((*batch, 2, 2), 1.7e308)
    with pytest.raises(OverflowError, match="too large for float64"):
        kantor.wasserstein(x, -x)
