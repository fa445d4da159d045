"""Distances between mixing measures."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import kantor
from kantor.mixtures import mixing_distance, mixing_plan

from .oracles import highs, simplex_point


def measure(rng, *shape):
    return simplex_point(rng, *shape[:-1]), rng.normal(size=shape)


@pytest.mark.parametrize("p", [1, 2, 3.5])
@pytest.mark.parametrize("d", [1, 3])
def test_draws_against_highs(rng, p, d):
    draws, (b, y) = measure(rng, 5, 6, d), measure(rng, 3, d)
    costs = np.array([cdist(x, y) ** p for x in draws[1]])
    expected = [highs(cost, a, b) for cost, a in zip(costs, draws[0], strict=True)]
    assert_allclose(mixing_distance(draws, (b, y), p=p) ** p, expected, rtol=1e-10)
    plans = mixing_plan(draws, (7 * b, y), p=p)
    assert_allclose((plans * costs).sum(axis=(1, 2)), expected, rtol=1e-10)
    assert_allclose(plans.sum(axis=2), draws[0])


@pytest.mark.kernels
@settings(max_examples=100)
@given(
    st.sampled_from([1, 2, 5, 16, 64, 65, 128, 129]),
    st.sampled_from([1, 3, 8, 17, 32, 33]),
    st.sampled_from([1, 2, 40]),
    st.sampled_from([1e-200, 1, 1e200]),
    st.integers(0, 2**32),
)
def test_awkward_batches_agree_with_the_simplex(k, m, p, scale, seed):
    rng = np.random.default_rng(seed)
    (a, x), (b, y) = measure(rng, 8, k, 2), measure(rng, 8, m, 2)
    x[0], y[0], a[0], b[0] = x[0].round(), y[0].round(), 1, 1
    a[1, 1:], b[1, 2:] = 0, 0
    a[2], b[2] = a[2] ** 50, b[2] ** 50
    x[3, 0], y[3, 0], a[3, 0], b[3, 0] = 1e9, 1e9, a[3, 1:].sum() or 1, b[3, 1:].sum() or 1
    x[4], y[4] = 0, 0
    x, y = scale * x, scale * y
    assert_allclose(mixing_distance((a, x), (b, y), p=p), kantor.wasserstein(x, y, a, b, p=p), 1e-9)


@pytest.mark.kernels
@pytest.mark.parametrize(("k", "m", "d"), [(3, 2, 2), (30, 10, 5), (9, 100, 35), (128, 32, 3)])
@pytest.mark.parametrize("p", [1, 2, 2.5])
def test_ordinary_draws_are_proved_without_the_simplex(rng, monkeypatch, k, m, d, p):
    (a, x), (b, y) = measure(rng, 10, k, d), measure(rng, m, d)
    expected = kantor.wasserstein(x, y, a, b, p=p)
    monkeypatch.delattr("kantor._native.exact_points")
    assert_allclose(mixing_distance((a, np.asfortranarray(x)), (b, y), p=p), expected, rtol=1e-12)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_label_switching_and_split_atoms_change_nothing(rng, d, dtype):
    weights, atoms = (part.astype(dtype) for part in measure(rng, 7, d))
    orders = rng.permuted(np.tile(np.arange(7), (20, 2)), axis=1)
    assert_array_equal(mixing_distance((weights[orders], atoms[orders]), (weights, atoms)), 0)


def test_float32_weights_that_balance_on_paper_send_nothing_far():
    a, b = np.float32([[0.1, 0.2, 0.7]] * 2), np.float32([0.3, 0.7])
    x, y = [[0, 1], [0, 1], [200, 1]], [[0, 0], [200, 0]]
    assert_allclose(mixing_distance((a, x), (b, y)), 1, rtol=1e-6)


@pytest.mark.threads
def test_any_thread_count(rng):
    draws, truth = measure(rng, 3000, 5, 2), measure(rng, 3, 2)
    assert_array_equal(*(mixing_distance(draws, truth, threads=count) for count in (1, 3)))


def test_data_as_it_is_held():
    frame = pd.DataFrame({"count": [1, 3], "x": [0, 4], "y": [0, 3]})
    assert mixing_distance((frame["count"], frame[["x", "y"]]), (None, [[0, 0]]), p=1) == 3.75
    lines = np.array([[0, 1], [2, 3], [4, 5]])
    assert_allclose(mixing_distance((np.ones((3, 2)), lines), ([1], [0]), p=1), [0.5, 2.5, 4.5])
    assert mixing_distance(([1], [2**62 + 1]), ([1], [2**62])) == 1
    assert mixing_distance((np.ones((0, 2)), np.ones((0, 2, 3))), ([1], [[0, 0, 0]])).shape == (0,)


def test_bad_input(rng):
    (a, x), truth = measure(rng, 9, 3, 2), measure(rng, 2, 2)
    x[7, 1, 0] = np.nan
    with pytest.raises(ValueError, match=r"first.atoms\[7, 1, 0\] is nan"):
        mixing_distance((a, x), truth)
    with pytest.raises(ValueError, match=r"first\.atoms of shape \(2, 2\) could be"):
        mixing_distance((np.ones((2, 2)), np.eye(2)), truth)
    with pytest.raises(ValueError, match="do not broadcast"):
        mixing_distance((a, x[:2]), truth)
    with pytest.raises(TypeError, match=r"second must be \(weights, atoms\)"):
        mixing_distance(truth, x)
    with pytest.raises(ValueError, match="p must be"):
        mixing_distance(truth, truth, p=0.5)
