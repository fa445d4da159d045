"""The adaptation bounds, against their formulas and against known risks."""

from math import log, sqrt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import wasserstein_distance

from kantor.bounds import Bound, combined_bound, jdot_bound, multi_source_bound, single_source_bound

from .oracles import highs, uniform

X, Z = np.linspace(0, 0.5, 9), np.linspace(0.2, 1, 16)
W1 = wasserstein_distance(X, Z)
SHARED = {"max_loss": 1, "lipschitz": 0.5, "delta": 0.1}
MIXED = SHARED | {"best_target_risk": 0.01, "kappa": 2}
JOINT = {
    "joint_risk": 0.02,
    "transfer_lipschitz": 3,
    "transfer_failure": 0.1,
    "predictor_range": 0.7,
    "loss_lipschitz": 1.5,
    "max_loss": 1,
    "delta": 0.1,
}


def gaussian(x, y):
    return np.exp(-cdist(x, y, "sqeuclidean"))


def published_error(delta, varsigma=4):
    return sqrt(2 * log(1 / delta) / varsigma) * (1 / 3 + 1 / 4)


def hoeffding(delta, diameter=1):
    return diameter * sqrt(log(1 / delta) * (1 / 9 + 1 / 16) / 2)


def test_a_bound_is_the_sum_of_its_terms():
    assert Bound({"a": 0.25, "b": 0.5}, 1).value == 0.75
    assert [Bound({"a": 1.0}, trivial).vacuous for trivial in (0.5, 1, 2)] == [True, True, False]


def test_single_source():
    options = SHARED | {"joint_risk": 0.02}
    published = single_source_bound(X, Z, source_risk=0.1, varsigma=4, **options)
    assert published.value == pytest.approx(0.1 + W1 + published_error(0.1) + 0.02)
    computable = single_source_bound(X, Z, source_risk=[0, 0.2] * 25, diameter=1, **options)
    expected = 0.1 + sqrt(log(20) / 100) + W1 + hoeffding(0.05) + 0.02
    assert computable.value == pytest.approx(expected)


def test_a_kernel_sets_the_cost(rng):
    x, z = rng.normal(size=(140, 2)), rng.normal(size=(5, 2))
    bound = single_source_bound(
        x, z, source_risk=0, joint_risk=0, max_loss=1, kernel=gaussian, diameter=sqrt(2)
    )
    expected = highs(np.sqrt(2 - 2 * gaussian(x, z)), uniform(140), uniform(5))
    assert bound.terms["shift"] == pytest.approx(expected)


@settings(max_examples=30)
@given(st.floats(0.01, 0.99), st.integers(1, 10**6), st.integers(1, 10**6))
def test_combined(alpha, of_source, of_target):
    options = MIXED | {"n_source_labels": of_source, "n_target_labels": of_target}
    options |= {"target_weight": alpha, "joint_risk": 0.02}
    n = of_source + of_target
    beta = of_target / n
    variance = (alpha**2 / beta + (1 - alpha) ** 2 / (1 - beta)) / n
    c1 = 2 * sqrt(4 * variance * log(20))
    c1 += 4 * sqrt(2 / n) * (alpha / (n * beta**1.5) + (1 - alpha) / (n * (1 - beta) ** 1.5))
    expected = 0.01 + c1 + 2 * (1 - alpha) * (W1 + 0.02 + published_error(0.1))
    assert combined_bound(X, Z, varsigma=4, **options).value == pytest.approx(expected)

    c1 = 2 * (alpha * sqrt(2 / of_target) + (1 - alpha) * sqrt(2 / of_source))
    c1 += sqrt(4 * log(20) * variance)
    expected = 0.01 + c1 + 2 * (1 - alpha) * (W1 + 0.02 + hoeffding(0.05))
    assert combined_bound(X, Z, diameter=1, **options).value == pytest.approx(expected)


@pytest.mark.parametrize("form", [{"diameter": 1}, {"varsigma": 4}])
def test_all_weight_on_the_target_removes_the_shift(form):
    labels = {"n_source_labels": 0, "n_target_labels": 100}
    terms = combined_bound(X, Z, target_weight=1, joint_risk=0.5, **labels, **MIXED, **form).terms
    assert terms["shift"] == terms["shift_sampling"] == terms["joint_risk"] == 0


def test_multi_source():
    options = MIXED | {"weights": [0.25, 0.75, 0], "joint_risks": [0.1, 0.2, 0.9]}
    options |= {"n_labels": [100, 400, 0]}
    sources = [X, 2 * X, X]
    shift = 0.25 * (W1 + 0.1) + 0.75 * (wasserstein_distance(2 * X, Z) + 0.2)
    c1 = 2 * sqrt(4 * (0.25**2 / 0.2 + 0.75**2 / 0.8) * log(20) / 500)
    c1 += 2 * sqrt(2 * (0.25 / 100 + 0.75 / 400))
    expected = 0.01 + c1 + 2 * (shift + published_error(0.1))
    assert multi_source_bound(sources, Z, varsigma=4, **options).value == pytest.approx(expected)
    c1 = 2 * sqrt(2) * (0.25 / 10 + 0.75 / 20) + sqrt(4 * log(30) * (0.25**2 / 100 + 0.75**2 / 400))
    expected = 0.01 + c1 + 2 * (shift + hoeffding(0.1 / 3))
    assert multi_source_bound(sources, Z, diameter=1, **options).value == pytest.approx(expected)


def test_jdot(rng):
    y, predicted = rng.random(9), rng.random(16)
    distances = 4.5 * np.abs(X[:, None] - Z)
    rest = highs(distances + np.abs(y[:, None] - predicted), uniform(9), uniform(16)) + 0.125
    published = jdot_bound(X, y, Z, predicted, varsigma=4, **JOINT)
    assert published.value == pytest.approx(rest + published_error(0.05))
    computable = jdot_bound(X, y, Z, predicted, diameter=1, loss=lambda u, v: abs(u - v), **JOINT)
    assert computable.value == pytest.approx(rest + hoeffding(0.1, 5.5))
    names = [np.where(values > 0.5, "a", "b") for values in (y, predicted)]
    terms = jdot_bound(X, names[0], Z, names[1], diameter=1, loss="zero_one", **JOINT).terms
    expected = highs(distances + (names[0][:, None] != names[1]), uniform(9), uniform(16))
    assert terms["joint_shift"] == pytest.approx(expected)


def test_equal_features_with_flipped_labels_leave_only_the_joint_risk():
    bound = single_source_bound(X, X, source_risk=0, joint_risk=1, diameter=1, **SHARED)
    assert bound.terms["shift"] == 0
    assert bound.vacuous


def test_coverage_where_the_bounds_are_tight(rng):
    """Points are 0 or 1, the truth is -x / 2 and the hypothesis x / 2, so the risk is P(x = 1)."""
    single, joint, bare = [], [], []
    options = JOINT | {"joint_risk": 0, "transfer_failure": 0, "transfer_lipschitz": 0.5}
    for _ in range(200):
        x, held_out, z = (rng.random(100) < share for share in (0.1, 0.1, 0.5))
        bound = single_source_bound(x, z, source_risk=held_out, joint_risk=0, diameter=1, **SHARED)
        single.append(bound.value)
        bare.append(bound.terms["source_risk"] + bound.terms["shift"])
        options["loss_lipschitz"] = 1
        joint.append(jdot_bound(x, x / -2, z, z / 2, diameter=1, **options).value)
    assert np.mean(np.array(bare) >= 0.5) < 0.7
    for values in (single, joint):
        assert np.mean(np.array(values) >= 0.5) >= 0.9
        assert np.median(values) < 0.85


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"diameter": None}, "exactly one of diameter"),
        ({"varsigma": 1}, "exactly one of diameter"),
        ({"lipschitz": None}, "exactly one of kernel"),
        ({"diameter": 0.5}, "diameter is 0.5, but"),
        ({"delta": 1}, "delta must be"),
        ({"joint_risk": -1}, "joint_risk must be"),
        ({"source_risk": [0.5, 2]}, "source_risk exceeds max_loss"),
        ({"source_risk": np.nan}, "source_risk contains NaN"),
        ({"source_risk": []}, "source_risk has no"),
        ({"X_target": np.eye(2)}, "X has 1 coordinates per point and X_target has 2"),
    ],
)
def test_bad_input_is_named(change, message):
    good = SHARED | {"X": X, "X_target": Z, "source_risk": 0, "joint_risk": 0, "diameter": 1}
    with pytest.raises(ValueError, match=message):
        single_source_bound(**good | change)


def test_what_data_cannot_give_has_no_default():
    with pytest.raises(TypeError, match="joint_risk"):
        single_source_bound(X, Z, source_risk=0, diameter=1, **SHARED)
    with pytest.raises(ValueError, match="weights must add up to 1"):
        multi_source_bound([X], Z, weights=[0.5], joint_risks=[0], diameter=1, **MIXED)
    options = MIXED | {"lipschitz": None, "kernel": gaussian, "kappa": 0.5, "diameter": 2}
    with pytest.raises(ValueError, match=r"kappa is 0\.5"):
        multi_source_bound([X], Z, weights=[1], joint_risks=[0], **options)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_joint_shift_at_any_scale(unit):
    bound = jdot_bound(X * unit, 0 * X, Z * unit, 0 * Z, **JOINT, varsigma=1)
    slope = JOINT["loss_lipschitz"] * JOINT["transfer_lipschitz"]
    assert bound.terms["joint_shift"] / unit == pytest.approx(slope * W1)


@pytest.mark.parametrize("n", [20, 200])
def test_the_linear_kernel_gives_the_euclidean_shift(rng, n):
    known = {"source_risk": 0, "joint_risk": 0, "max_loss": 1, "varsigma": 1}
    x, z = rng.normal(size=(2, n))
    bound = single_source_bound(x, z, kernel=lambda x, y: x @ y.T, **known)
    assert bound.terms["shift"] == pytest.approx(wasserstein_distance(x, z))


def test_a_distance_is_refused_as_a_kernel():
    with pytest.raises(ValueError, match="kernel must be positive semidefinite"):
        single_source_bound(X, Z, source_risk=0, joint_risk=0, max_loss=1, varsigma=1, kernel=cdist)
