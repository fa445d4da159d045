"""The estimators, and the bounds on their risk."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.datasets import load
from kantor import bounds
from kantor._blas import SERIAL_BLAS
from kantor.classify import LabelDistributionLearner, WassersteinClassifier
from kantor.losses import EmbeddingCost, OrdinalCost, wasserstein_loss

from .loss_oracles import dense_solver, slope


@parametrize_with_checks(
    [
        WassersteinClassifier(),
        WassersteinClassifier("ordinal", epsilon=0.1, cross_entropy=0.5),
        LabelDistributionLearner(),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture
def ranks(rng):
    X = rng.normal(size=(200, 3))
    return X, np.digitize(X @ [1, 0.5, 0] + 0.3 * rng.normal(size=200), [-1, 0, 1])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("is_multilabel", [False, True])
def test_the_fit_is_stationary_for_the_stated_objective(rng, ranks, is_multilabel, fit_intercept):
    X, y = ranks
    X, cost = X * [1, 30, 0.1] + [0, 5, 2], 3 * OrdinalCost(4, p=2).matrix()
    hot = np.eye(4)[y]
    if is_multilabel:
        y = hot = np.maximum(hot, rng.random(hot.shape) < 0.2)
    model = WassersteinClassifier(
        cost, epsilon=0.5, cross_entropy=0.3, alpha=0.01, fit_intercept=fit_intercept, tol=1e-13
    ).fit(X, y)

    def objective(unknowns):
        logits = X @ unknowns[:3] + fit_intercept * unknowns[3]
        transport = dense_solver(logits, hot, cost, 0.5)[0] / 3
        entropy = -(hot * np.log(softmax(logits, axis=1))).sum(axis=1) / hot.sum(axis=1)
        return (transport + 0.3 * entropy).mean() + 0.005 * (unknowns[:3] ** 2).sum()

    fitted, direction = np.vstack([model.coef_.T, model.intercept_]), rng.normal(size=(4, 4))
    assert abs(slope(objective, fitted, direction, step=1e-7)) < 1e-4
    assert fit_intercept or not model.intercept_.any()


def ordinal_objective(model, X, y):
    loss = wasserstein_loss(X @ model.coef_.T + model.intercept_, y, model.cost_)
    return loss + model.alpha / 2 * (model.coef_**2).sum()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("flaw", ["outlier", "offset"])
def test_the_default_fit_converges_on_awkward_features(rng, form, flaw):
    X = rng.normal(size=(400, 6))
    y = (X @ rng.normal(size=(6, 3)) + 0.5 * rng.normal(size=(400, 3))).argmax(axis=1)
    clean = WassersteinClassifier("ordinal", alpha=1e-3, tol=1e-12).fit(X, y)
    if flaw == "outlier":
        # The surest row is moved far out, where it stays right.
        X[np.sort(clean.predict_proba(X))[:, -2].argmin()] *= 1e4
    best = ordinal_objective(clean, X, y)
    X += 1e8 * (flaw == "offset")
    model = WassersteinClassifier("ordinal", alpha=1e-3).fit(form(X), y)
    assert ordinal_objective(model, X, y) < best + 1e-5


def test_heavy_cross_entropy_gives_logistic_regression(ranks):
    model = WassersteinClassifier(cross_entropy=1e5, alpha=1e5 / 200, tol=1e-14).fit(*ranks)
    expected = LogisticRegression(tol=1e-10).fit(*ranks).predict_proba(ranks[0])
    assert_allclose(model.predict_proba(ranks[0]), expected, atol=1e-4)


def test_the_prediction_has_the_least_expected_cost():
    X, y = np.zeros((100, 1)), np.repeat([0, 1, 2], [45, 15, 40])
    assert WassersteinClassifier().fit(X, y).predict(X[:1]) == 0
    assert WassersteinClassifier("ordinal").fit(X, y).predict(X[:1]) == 1
    assert WassersteinClassifier([[0, 1, 9], [9, 0, 9], [1, 1, 0]]).fit(X, y).predict(X[:1]) == 2


def test_the_form_of_the_data_and_the_scale_of_the_cost_do_not_matter(ranks):
    X, y = ranks
    names, cost = np.array(["poor", "fair", "good", "best"]), OrdinalCost(4).matrix()
    expected = WassersteinClassifier(cost, alpha=0.01).fit(X, y).predict_proba(X)
    for features, labels, options in [
        (sparse.csc_array(X), names[y], {"cost": 1e-9 * cost, "classes": names}),
        (pd.DataFrame(X), pd.Series(names[y]), {"cost": pd.DataFrame(cost, names, names)}),
        (X.tolist(), pd.Series(pd.Categorical(names[y], names, True)), {"cost": "ordinal"}),
    ]:
        model = WassersteinClassifier(alpha=0.01, **options).fit(features, labels)
        assert_array_equal(model.classes_, np.sort(names))
        assert_allclose(model.predict_proba(features), expected[:, names.argsort()], atol=1e-6)
        assert_array_equal(model.predict(features), names[expected.argmax(axis=1)])


def test_far_mistakes_being_dear_loses_no_class(rng):
    sites, y = np.indices((5, 5)).reshape(2, -1).T, np.arange(25).repeat(10)
    X = sites[y] + 0.1 * rng.normal(size=(250, 2))
    assert WassersteinClassifier(EmbeddingCost(sites, p=4)).fit(X, y).score(X, y) > 0.98


def test_a_fold_may_lack_a_class(ranks):
    X, y = ranks
    model = WassersteinClassifier(OrdinalCost(4)).fit(X[y != 2], y[y != 2])
    assert model.classes_.tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="pass classes="):
        model.fit(X[y < 3], y[y < 3] + 1)


def test_tags_are_recovered_and_rows_without_any_are_left_out(rng):
    sets = np.array([[1, 1, 0, 0], [0, 0, 1, 0], [0, 1, 1, 1], [0, 0, 0, 0]])
    kinds = rng.integers(4, size=80)
    X, y, has_tags = np.eye(4)[kinds], sets[kinds], kinds < 3
    model = WassersteinClassifier("ordinal").fit(X, sparse.csr_array(y))
    assert_array_equal(model.predict(X[has_tags]), y[has_tags])
    assert_allclose(
        WassersteinClassifier("ordinal").fit(X[has_tags], y[has_tags]).coef_, model.coef_
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": "nominal"}, "cost must be one of"),
        ({"cost": np.ones((3, 3))}, "cost has 3 labels, and there are 4"),
        ({"classes": [0, 1, 2]}, "label 3, which is not in classes"),
        ({"classes": [0, 1, 2, 3, 3]}, "distinct"),
        ({"alpha": -1}, "alpha must be"),
        ({"threshold": 2}, "threshold must be"),
    ],
)
def test_bad_options_are_named(ranks, options, message):
    with pytest.raises(ValueError, match=message):
        WassersteinClassifier(**options).fit(*ranks)


def test_an_unfinished_fit_warns(ranks):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        WassersteinClassifier(max_iter=2).fit(*ranks)


@pytest.fixture
def distributions(rng):
    X = rng.normal(size=(60, 3))
    return X, softmax(X @ rng.normal(size=(3, 5)) + rng.normal(size=(60, 5)), axis=1)


@pytest.mark.parametrize("epsilon", [None, 0.1])
def test_learning_the_kernel_lowers_the_stated_objective(distributions, epsilon):
    X, y = distributions
    model = LabelDistributionLearner(stiffness=0.5, epsilon=epsilon).fit(X, y)
    prior = LabelDistributionLearner(stiffness=1e12, epsilon=epsilon).fit(X, y).kernel_
    assert_allclose(prior / prior.sum(), y.T @ y / len(y), rtol=1e-9)
    assert (np.diff(model.objectives_) < 1e-9).all()
    assert np.linalg.eigvalsh(model.kernel_).min() > -1e-12

    def objective(kernel):
        cost = kernel.diagonal() + kernel.diagonal()[:, None] - 2 * kernel
        loss = dense_solver(np.log(model.predict(X)), y, cost, epsilon)[0].mean()
        return loss + 5e-4 * (model.coef_**2).sum() + 0.25 * ((kernel - prior) ** 2).sum()

    assert_allclose(model.objectives_[-1], objective(model.kernel_), atol=1e-8)
    for other in (prior, 0.95 * model.kernel_, 1.05 * model.kernel_):
        assert objective(other) > model.objectives_[-1]


def test_distributions_may_be_counts_and_are_scored_by_overlap(distributions):
    X, y = distributions
    model = LabelDistributionLearner().fit(X, y)
    counts = pd.DataFrame(y * np.arange(1, 61)[:, None])
    assert_allclose(LabelDistributionLearner().fit(X, counts).coef_, model.coef_, atol=1e-4)
    assert_allclose(model.score(X, counts), 1 - np.abs(model.predict(X) - y).sum(axis=1).mean() / 2)
    with pytest.raises(ValueError, match="positive semi-definite"):
        LabelDistributionLearner(1 - np.eye(5)).fit(X, y)


def test_sjaffe_is_learned_better_than_by_its_mean():
    data = load("label_distributions")
    X, y, is_test = data["X_sjaffe"], data["Y_sjaffe"], np.arange(213) % 5 == 0
    X = (X - X[~is_test].mean(axis=0)) / X[~is_test].std(axis=0)
    model = LabelDistributionLearner(alpha=0.1).fit(X[~is_test], y[~is_test])
    learned, mean = (
        np.abs(predicted - y[is_test]).max(axis=1).mean()
        for predicted in (model.predict(X[is_test]), y[~is_test].mean(axis=0))
    )
    assert learned < mean == pytest.approx(0.1227, abs=1e-4)


SIZES = {"rademacher": 1e-4, "n_samples": 5000, "n_labels": 3, "max_cost": 2, "delta": np.exp(-1)}


def test_the_terms_of_the_bounds():
    bound = bounds.wasserstein_risk_bound(0.7, **SIZES)
    assert bound.terms == pytest.approx(
        {"best_risk": 0.7, "complexity": 0.0192, "confidence": 0.04}
    )
    semantic = bounds.semantic_risk_bound(0.7, **SIZES)
    assert semantic.value == pytest.approx(3 * 0.7592)
    assert (bound.vacuous, semantic.vacuous, semantic.trivial) == (False, True, 2)
    empirical = bounds.empirical_risk_bound(0.7, **SIZES)
    assert empirical.value == pytest.approx(0.7 + 0.0096 + 0.06 * np.sqrt(1 + np.log(2)))


@pytest.mark.parametrize("changes", [{"delta": 1}, {"n_samples": 0}, {"max_cost": 0.5}])
def test_bad_arguments_of_a_bound_are_named(changes):
    with pytest.raises(ValueError, match=next(iter(changes))):
        bounds.wasserstein_risk_bound(0.7, **SIZES | changes)


def test_the_linear_complexity_is_a_close_bound_on_a_simulated_one(rng):
    X = rng.normal(size=(50, 20))
    signs = rng.choice([-1, 1], (2000, 50))
    simulated = 3 * np.linalg.norm(signs @ np.c_[X, np.ones(50)], axis=1).mean() / 50
    for features in (X, sparse.coo_array(X)):
        assert simulated < bounds.linear_rademacher(features, 3, intercept=True) < 1.03 * simulated


def test_the_facts_that_the_bounds_rest_on(rng):
    cost, labels = rng.random((6, 6)), rng.integers(6, size=500)
    logits, moves = rng.normal(size=(2, 500, 6))
    losses, moved = (
        wasserstein_loss(z, labels, cost, reduction="none") for z in (logits, logits + moves)
    )
    assert (cost[logits.argmax(axis=1), labels] <= 6 * losses).all()
    assert (np.abs(moved - losses) <= cost.max() / 2 * np.linalg.norm(moves, axis=1)).all()


def test_a_named_cost_is_aligned_with_classes_and_with_named_columns(ranks):
    X, y = ranks
    names, shuffled = np.array(list("abcd")), list("cadb")
    cost = pd.DataFrame(np.triu(OrdinalCost(4, p=2).matrix()) + 1 - np.eye(4), names, names)
    model = WassersteinClassifier(cost, cross_entropy=1, tol=1e-12)
    expected = model.fit(X, names[y]).predict_proba(X)

    hot = pd.DataFrame(np.eye(4)[y], columns=names)[shuffled]
    found = pd.DataFrame(model.fit(X, hot).predict_proba(X), columns=shuffled)
    assert_allclose(found[names], expected, atol=1e-4)
    with pytest.raises(ValueError, match="y has the label 'e', which cost does not name"):
        model.fit(X, hot.rename(columns={"a": "e"}))
    found = model.set_params(classes=shuffled).fit(X, names[y]).predict_proba(X)
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_constant_feature_gets_no_weight_without_a_penalty(ranks, form):
    X, y = ranks
    model = WassersteinClassifier(alpha=0, cross_entropy=1)
    expected = model.fit(X, y).coef_
    found = model.fit(form(np.c_[X, np.full(len(X), 0.1)]), y).coef_
    assert_allclose(found, np.c_[expected, np.zeros(4)], atol=1e-6)


def test_extreme_scales_are_fitted_or_refused(ranks):
    X, y = ranks
    model = WassersteinClassifier(cross_entropy=1)
    expected = model.fit(X, y).coef_
    assert_allclose(model.fit(X, y, np.full(len(X), 1e307)).coef_, expected)
    with pytest.raises(OverflowError, match="squares of X"):
        model.fit(X * 1e160, y)
    with pytest.raises(TypeError, match="fit_intercept"):
        model.set_params(fit_intercept="no").fit(X, y)


def test_features_at_the_ends_of_the_range_are_refused(ranks):
    X, y = ranks
    with pytest.raises(OverflowError, match="logits of X"):
        WassersteinClassifier().fit(X, y).predict_proba(X / abs(X).max() * 1.7e308)
    with pytest.raises(ValueError, match="squares of X are too small"):
        WassersteinClassifier(alpha=0).fit(X * 1e-200, y)


def test_correlated_features_take_no_more_iterations(rng):
    X = rng.normal(size=(1000, 20))
    y = (X @ rng.normal(size=(20, 4)) + 3 * rng.gumbel(size=(1000, 4))).argmax(axis=1)
    model = WassersteinClassifier(alpha=0, cross_entropy=1)
    plain = model.fit(X, y).n_iter_
    assert model.fit(X + 5 * X[:, :1], y).n_iter_ <= plain + 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_during_another_threads_fit_has_its_blas_threads():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        before = threadpool_info()
        pool.submit(SERIAL_BLAS.__enter__).result()
        if not (child := os.fork()):
            is_lifted = threadpool_info() == before
            with SERIAL_BLAS:
                os._exit(0 if is_lifted and SERIAL_BLAS.before is not None else 1)
        pool.submit(SERIAL_BLAS.__exit__).result()
        assert os.waitpid(child, 0)[1] == 0


def test_fits_in_several_threads_leave_blas_as_it_was(rng):
    X, y = rng.normal(size=(4000, 100)), rng.integers(3, size=4000)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(3) as pool:
        before = threadpool_info()
        list(pool.map(lambda tol: WassersteinClassifier(tol=tol).fit(X, y), [1e-2, 3e-2, 1e-1]))
        assert threadpool_info() == before
