"""The learner: what it learns, and scikit-learn's conventions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import kantor
from benchmarks import metric_workloads as workloads
from kantor.metric_learning import GroundMetricLearner, MatrixMetric, nearest_metric

from .metric_oracles import assert_metric

QUICK = {"max_iter": 2, "steps": 2}
PLANTED = [workloads.blocks, workloads.tree, workloads.graph, workloads.strings]
EMPTY_ROWS = dict.fromkeys(
    [
        "check_estimators_dtypes",
        "check_estimator_sparse_tag",
        "check_estimator_sparse_array",
        "check_estimator_sparse_matrix",
    ],
    "its data has a row of zeros, which is no histogram",
)


@parametrize_with_checks(
    [GroundMetricLearner(**QUICK)], expected_failed_checks=lambda _: EMPTY_ROWS
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("make", [*PLANTED, workloads.digits_from_pixels])
def test_the_defaults_lower_the_held_out_error(make):
    task = make(np.random.default_rng(1), 100, 200)
    learner = GroundMetricLearner(task.structure).fit(task.train, task.train_labels)
    assert_metric(learner.structure_.matrix(), is_strict=make is not workloads.strings)
    before, after = (workloads.error(task, each) for each in (task.structure, learner.structure_))
    assert after < 0.8 * before


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.integers(2, 7), st.integers(3, 12), st.integers(1, 5))
def test_the_loss_is_that_of_the_definition_on_awkward_classes(seed, bins, size, count):
    """Classes may have one member, and histograms may be equal."""
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(size, bins)) + np.eye(bins)[rng.integers(bins, size=size)]
    y = np.r_[0, 0, 1, rng.integers(4, size=size - 3)]
    learner = GroundMetricLearner(n_neighbors=count, loss="difference", **QUICK).fit(X, y)
    assert_metric(learner.cost_)
    own, others = [], []
    for k, row in enumerate(kantor.pairwise(X, cost=learner.cost_)):
        own.extend(np.sort(row[(y == y[k]) & (np.arange(size) != k)])[:count])
        others.extend(np.sort(row[y != y[k]])[:count])
    assert min(learner.loss_curve_) == pytest.approx(np.mean(own) - np.mean(others), abs=1e-6)


@pytest.mark.parametrize("make", PLANTED)
def test_the_result_goes_into_pairwise_and_the_loss(rng, make):
    torch = pytest.importorskip("torch")
    from kantor.nn import WassersteinLoss

    task = make(rng, 20, 4)
    learner = GroundMetricLearner(task.structure, **QUICK)
    within = learner.fit_transform(task.train, task.train_labels)
    assert_allclose(within, kantor.pairwise(task.train, cost=learner.cost_), 1e-9, 1e-12)
    found = pickle.loads(pickle.dumps(learner)).transform(task.test)
    assert_allclose(found, kantor.pairwise(task.test, task.train, cost=learner.cost_), 1e-9, 1e-12)

    rows = [sparse.csr_array(side[:4], dtype=float).toarray() for side in (task.test, task.train)]
    predicted, target = (torch.tensor(side / side.sum(axis=1, keepdims=True)) for side in rows)
    loss = WassersteinLoss(learner.cost_, reduction="none")(predicted.clip(1e-30).log(), target)
    assert_allclose(loss, found.diagonal(), 1e-8, 1e-12)


@pytest.mark.parametrize("make", PLANTED)
def test_every_form_of_the_data_gives_the_same_metric(rng, make):
    structure, X, y, *_ = make(rng, 24, 1)
    X = sparse.csr_array(X).toarray()
    learner = GroundMetricLearner(structure, **QUICK)
    start, expected = structure.matrix(), clone(learner).fit(X, y).structure_.matrix()
    names = np.array(list("zyxwvu"))[y]
    for rows, labels in [
        (X / X.sum(axis=1, keepdims=True), names.tolist()),
        (sparse.coo_matrix(X), pd.Series(names, dtype="category")),
        (pd.DataFrame(X).add_prefix("bin"), pd.Series(names)),
        (np.asfortranarray(X * rng.uniform(1, 9, (len(X), 1))), y),
        (X.astype(np.uint8), y),
        (X.astype(np.float32), y),
    ]:
        assert_array_equal(learner.fit(rows, labels).structure_.matrix(), expected)
    assert not np.allclose(expected, start)
    assert_array_equal(structure.matrix(), start)


@pytest.mark.threads
@pytest.mark.parametrize("make", [workloads.blocks, workloads.strings])
def test_threads_change_no_bit(rng, make):
    structure, X, y, *_ = make(rng, 40, 60)
    fits = [GroundMetricLearner(structure, threads=count, **QUICK).fit(X, y) for count in (1, 3)]
    assert_array_equal(fits[0].cost_, fits[1].cost_)


@pytest.mark.parametrize("loss", ["softmax", "difference"])
@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_the_result_has_the_units_of_the_start(rng, loss, scale):
    X, y = rng.random((20, 6)), np.arange(20) % 2
    start = nearest_metric(1 + rng.random((6, 6)))
    plain, scaled = (
        GroundMetricLearner(MatrixMetric(start * unit), loss=loss, **QUICK).fit(X, y).cost_ / unit
        for unit in (1, scale)
    )
    assert_allclose(scaled, plain, rtol=1e-6)


def test_equal_histograms_leave_the_start():
    learner = GroundMetricLearner().fit(np.ones((6, 3)), [0, 1] * 3)
    assert_array_equal(learner.cost_, 1 - np.eye(3))
    assert learner.n_iter_ == 1


def test_a_pipeline_is_tuned_by_a_grid_search(rng):
    task = workloads.tree(rng, 60, 60)
    model = make_pipeline(
        GroundMetricLearner(task.structure, **QUICK), KNeighborsClassifier(metric="precomputed")
    )
    search = GridSearchCV(model, {"groundmetriclearner__loss": ["softmax", "difference"]}, cv=2)
    search.fit(task.train, task.train_labels.astype(str))
    assert search.score(task.test, task.test_labels.astype(str)) > 0.6


@pytest.mark.parametrize(
    ("options", "X", "y", "message"),
    [
        ({}, [[1, 0], [0, 0], [1, 1]], [0, 0, 1], r"X\[1\] has no mass"),
        ({}, [[1, 0], [0, -1], [1, 1]], [0, 0, 1], "Negative values in data passed to X"),
        ({}, np.eye(3), [0, 0, 0], "at least 2 classes"),
        ({}, np.eye(3), [0, 1, 2], "a class of at least 2"),
        ({}, np.eye(3), [0.5, 0.5, 1.2], "Unknown label type"),
        ({}, np.ones((3, 2000)), [0, 0, 1], "X has 2,000 bins"),
        ({"structure": MatrixMetric(4)}, np.eye(3), [0, 0, 1], "the 4 bins of structure"),
        ({"structure": np.eye(3)}, np.eye(3), [0, 0, 1], "structure must be a MatrixMetric"),
        ({"loss": "hinge"}, np.eye(3), [0, 0, 1], "loss must be one of"),
        ({"steps": 0}, np.eye(3), [0, 0, 1], "steps must be at least 1"),
        ({"learning_rate": -1}, np.eye(3), [0, 0, 1], "learning_rate must be"),
    ],
)
def test_bad_input_is_named_and_the_last_fit_stays(options, X, y, message):
    rows = np.eye(5) + 1
    learner = GroundMetricLearner(**QUICK).fit(rows, [0, 0, 1, 1, 1])
    expected = learner.transform(rows)
    with pytest.raises((TypeError, ValueError), match=message):
        learner.set_params(**options).fit(X, y)
    assert_array_equal(learner.transform(rows), expected)


def test_a_subnormal_metric_is_learnt_like_any_other(rng):
    rows, labels = rng.random((8, 6)), np.arange(8) % 2
    start = cdist(*[rng.random((6, 2))] * 2)
    usual, tiny = (
        GroundMetricLearner(MatrixMetric(scale * start), max_iter=1).fit(rows, labels).loss_curve_
        for scale in (1, 1e-310)
    )
    assert_allclose(tiny, usual, 1e-6)
