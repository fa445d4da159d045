"""The dual estimate of W1, and the diagnosis of a critic."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, pdist
from scipy.stats import wasserstein_distance

import kantor
from kantor import gan
from kantor.gan import _ascent, _cones


def matching_cost(x, y):
    cost = cdist(x, y)
    return cost[linear_sum_assignment(cost)].mean()


def assert_close_below(estimate, exact, tol=0.1):
    assert (1 - tol) * exact * (1 - 1e-6) <= estimate <= exact * (1 + 1e-6)


def sphere(z):
    return z / np.linalg.norm(z, axis=1, keepdims=True)


SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "uniform": lambda rng, size: rng.uniform(-1.7, 1.7, size),
    "sphere": lambda rng, size: sphere(rng.normal(size=size)),
    "cauchy": lambda rng, size: rng.standard_cauchy(size),
    "lattice": lambda rng, size: rng.integers(-1, 2, size).astype(float),
    "clusters": lambda rng, size: rng.integers(2, size=(size[0], 1)) + rng.normal(0, 1e-4, size),
    "needle": lambda rng, size: rng.normal(size=size) * 0.1 ** np.arange(size[1]),
}


@settings(max_examples=100)
@given(
    st.sampled_from(list(SHAPES)),
    st.sampled_from(list(SHAPES)),
    st.integers(1, 200),
    st.integers(1, 8),
    st.integers(0, 2**32),
)
def test_unlike_shapes(first, second, n, d, seed):
    rng = np.random.default_rng(seed)
    x, y = SHAPES[first](rng, (n, d)), SHAPES[second](rng, (n, d))
    assert_close_below(gan.estimate_w1(x, y, rng=seed), matching_cost(x, y))


def with_far_points(z, count):
    return z + 300.0 * (np.arange(len(z)) < count)[:, None]


AWKWARD = {
    "jitter": lambda x, y: (x, x + 1e-9 * y),
    "translation": lambda x, y: (x, x + 1e-3),
    "dilation": lambda x, y: (x, 1.02 * x),
    "turned circle": lambda x, y: (sphere(x), sphere(x) @ [[1, 0.03], [-0.03, 1]]),
    "outlier": lambda x, y: (x, with_far_points(y, 1)),
    "uneven far group": lambda x, y: (with_far_points(x, 1), with_far_points(y, 2)),
    "mostly shared": lambda x, y: (x, np.concatenate([x[3:], y[:3]])),
    "one point": lambda x, y: (0 * x, y),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_pairs(rng, name):
    x, y = AWKWARD[name](*rng.normal(size=(2, 500, 2)))
    assert_close_below(gan.estimate_w1(x, y, rng=0), matching_cost(x, y))


def test_many_cones_on_few_cells():
    rng = np.random.default_rng(20002)
    x, y = sphere(rng.normal(size=(20_000, 2))), rng.normal(0, 0.5, (20_000, 2))
    # Radial moves are optimal between the laws; the samples' angles add a little.
    radial = abs(np.linalg.norm(y, axis=1) - 1).mean()
    assert gan.estimate_w1(x, y, rng=0) == pytest.approx(radial, rel=0.1)


def test_heavy_tails_take_few_rounds(monkeypatch):
    monkeypatch.setattr(_ascent, "_MOST_ROUNDS", 20)
    x, y = np.random.default_rng(1).standard_t(2, (2, 8000, 2))
    assert_close_below(gan.estimate_w1(x, y, rng=0), kantor.wasserstein(x, y, p=1))


def test_a_large_sample_on_a_line(rng):
    x, y = rng.normal(size=50_000), rng.normal(size=30_000)
    assert_close_below(gan.estimate_w1(x, y), wasserstein_distance(x, y))


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e9), (1e-4, -1e6)])
def test_units(rng, scale, offset):
    x, y = rng.normal(size=(100, 3)), rng.uniform(-2, 2, (100, 3))
    estimate = gan.estimate_w1(x * scale + offset, y * scale + offset, rng=0)
    assert_close_below(estimate / scale, matching_cost(x, y))


def test_unequal_sizes_and_a_tighter_tol(rng):
    x, y = rng.normal(size=(60, 2)), rng.uniform(-2, 2, (180, 2))
    exact = matching_cost(x.repeat(3, axis=0), y)
    assert_close_below(gan.estimate_w1(x, y, tol=0.02, rng=0), exact, 0.02)
    assert_close_below(gan.estimate_w1(y, x, tol=0.02, rng=0), exact, 0.02)


def test_equal_laws_give_zero(rng):
    x = rng.normal(size=(50, 3))
    assert gan.estimate_w1(x, rng.permutation(x.repeat(2, axis=0))) == 0
    assert not gan.fit_critic(x, x)(torch.ones(2, 3)).any()


@pytest.mark.parametrize(("m", "d"), [(90, 1), (90, 2), (300, 5)])
def test_the_estimate_is_the_value_of_a_1_lipschitz_critic(rng, monkeypatch, m, d):
    monkeypatch.setattr(kantor._libraries.Library, "run", None)  # No solver can be called.
    x, y = 50 + 7 * rng.normal(size=(150, d)), 50 + 7 * rng.uniform(-2, 2, (m, d))
    critic = gan.fit_critic(x, y, rng=1)
    value = critic(torch.tensor(x)).mean() - critic(torch.tensor(y)).mean()
    assert gan.estimate_w1(x, y, rng=1) == pytest.approx(value.item(), rel=1e-9)
    probes = np.concatenate([x, y, 50 + 20 * rng.normal(size=(200, d))])
    rises = pdist(critic(torch.tensor(probes)).numpy()[:, None])
    assert (rises <= pdist(probes) * (1 + 1e-4) + 1e-9).all()


def test_data_as_users_hold_it(rng):
    x, y = rng.integers(9, size=(40, 2)), rng.integers(5, size=(30, 2))
    expected = gan.estimate_w1(x.astype(float), y.astype(float), rng=0)
    for convert in (np.ndarray.tolist, pd.DataFrame, np.asfortranarray, np.uint8):
        assert gan.estimate_w1(convert(x), convert(y), rng=0) == expected
    assert gan.estimate_w1(x + 2**60, y + 2**60, rng=0) == expected
    result = gan.estimate_w1(torch.tensor(x).float().requires_grad_(), y.tolist(), rng=0)
    assert result.dtype == torch.float32
    assert result.item() == pytest.approx(expected)


@pytest.mark.parametrize(("gap", "count", "d"), [(1e15, 150, 1), (1e30, 1, 3), (1e200, 1, 3)])
def test_a_distance_lost_in_rounding_is_refused(rng, gap, count, d):
    x, y = rng.normal(size=(2, 300, d))
    x[:count, 0] += gap
    y[:count, 0] += gap
    with pytest.raises(kantor.ConvergenceError, match="too small beside the spread"):
        gan.estimate_w1(x, y, rng=0)


def test_a_far_point_on_the_left_costs_the_rest_no_digits(rng):
    x, y = rng.normal(size=(2, 2000))
    x[0], y[0] = -1e15, -1e15 + 1
    assert gan.estimate_w1(x, y) == pytest.approx(wasserstein_distance(x, y), rel=0.01)
    assert gan.estimate_w1(-x, -y) == pytest.approx(wasserstein_distance(x, y), rel=0.01)


@pytest.mark.parametrize(
    ("points", "message"),
    [(torch.ones(2, 3), "samples of 1 values"), (torch.tensor([np.nan]), "points contains NaN")],
)
def test_bad_points_for_a_fitted_critic(points, message):
    with pytest.raises(ValueError, match=message):
        gan.fit_critic([0.0], [1.0])(points)


def test_an_unproved_estimate_raises(rng, monkeypatch):
    monkeypatch.setattr(_ascent, "_MOST_ROUNDS", 1)
    with pytest.raises(kantor.ConvergenceError, match="short of tol"):
        gan.estimate_w1(*rng.normal(size=(2, 200, 2)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": [np.nan]}, "x contains NaN"),
        ({"y": []}, "y has no samples"),
        ({"y": [[1, 2]]}, "x has 1 coordinates but y has 2"),
        ({"x": np.ones((2, 2, 1))}, "x must have shape"),
        ({"tol": 0}, "tol must be"),
        ({"tol": 1}, "tol must be"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        gan.estimate_w1(**{"x": [0.0], "y": [1.0]} | arguments)


def test_diagnosis_of_a_linear_critic(rng):
    critic = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(2, 1))
    critic[1].weight.data = torch.tensor([[3.0, 4.0]])
    x = rng.normal(size=(50, 2))
    diagnosis = gan.diagnose(critic, x + np.array([2, 0]), x)
    assert isinstance(diagnosis, gan.Diagnosis)
    found = diagnosis.value, diagnosis.lipschitz, diagnosis.exact, diagnosis.tightness
    assert found == pytest.approx((6, 5, 2, 0.6), rel=1e-4)
    assert critic.training
    assert critic[1].weight.grad is None


def test_the_exact_distance_is_not_rounded_to_the_critics_type(rng):
    x = 1e8 + rng.normal(size=(20, 2))
    assert gan.diagnose(gan.Critic(2), x, x + 1).exact == pytest.approx(2**0.5)


def test_diagnosis_finds_a_cliff_between_the_samples():
    critic = torch.nn.Hardtanh(0, 1e-3)
    diagnosis = gan.diagnose(critic, [5.0, 6.0], [-5.0, -6.0], rng=0)
    assert 0.9 < diagnosis.tightness <= 1


def test_diagnosis_of_the_fitted_critic(rng):
    x, y = rng.normal(size=(300, 4)), rng.random((200, 4))
    with torch.inference_mode():
        diagnosis = gan.diagnose(gan.fit_critic(x, y, rng=0), x, y, rng=0)
    assert diagnosis.lipschitz == pytest.approx(1, abs=1e-4)
    assert 0.9 <= diagnosis.tightness <= 1


def test_autocast_does_not_reach_the_estimate(rng):
    x, y = torch.tensor(rng.normal(size=(2, 200, 3))).float()
    with torch.autocast("cpu"):
        estimate = gan.estimate_w1(x, y, rng=0)
    assert estimate == gan.estimate_w1(x, y, rng=0)


def test_pruning_keeps_the_lowest_cone(rng):
    apexes, offsets, points = rng.normal(size=(300, 2)), rng.random(300), rng.normal(size=(5000, 2))
    scores = _cones.ConeCritic(apexes, offsets, error=1e-6)(torch.tensor(points))
    np.testing.assert_allclose(scores, (cdist(points, apexes) + offsets).min(axis=1), atol=1e-9)
