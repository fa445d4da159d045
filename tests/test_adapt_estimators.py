"""What the adapted and JDOT estimators predict."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC

import kantor
from benchmarks import adapt_workloads as workloads
from kantor.adapt import (
    AdaptedClassifier,
    AdaptedRegressor,
    GaussianAdapter,
    JDOTClassifier,
    JDOTRegressor,
    MappingAdapter,
    TransportAdapter,
)
from kantor.adapt._defaults import KernelRegression

PREDICTORS = [AdaptedClassifier, AdaptedRegressor, JDOTClassifier, JDOTRegressor]


def test_office_caltech_with_defaults():
    pairs = (workloads.office(*pair) for pair in itertools.permutations(workloads.OFFICE, 2))
    scores = [
        AdaptedClassifier().fit(x, y, X_target=z).score(z, labels) for x, y, z, labels in pairs
    ]
    assert np.mean(scores) > 0.5


@pytest.mark.parametrize("names", [["left", "right"], [-1, 1], [False, True]])
@pytest.mark.parametrize(
    "model",
    [
        AdaptedClassifier(),
        AdaptedClassifier(SVC(), TransportAdapter(penalty="lp_l1")),
        AdaptedClassifier(adapter=MappingAdapter()),
        AdaptedClassifier(adapter=GaussianAdapter(), train_on="target"),
        JDOTClassifier(),
        JDOTClassifier(SVC(), epsilon=0.02),
        JDOTClassifier(KNeighborsClassifier()),
        JDOTClassifier(SVR()),
        JDOTClassifier(KernelRidge(0.1, kernel="rbf")),
    ],
    ids=repr,
)
def test_classifiers_follow_the_shift(moons, model, names):
    x, y, z, labels = moons
    names = np.array(names)
    assert model.fit(x, names[y], X_target=z).score(z, names[labels]) > 0.85
    assert model.predict(z).dtype == names.dtype
    assert_array_equal(model.classes_, names)


@pytest.mark.parametrize("kind", [AdaptedRegressor, JDOTRegressor])
@pytest.mark.parametrize("estimator", [None, LinearRegression()])
def test_regressors_follow_the_shift(rng, kind, estimator):
    x, hidden = rng.normal(size=(2, 300, 2))
    for weights in ([1, -2], [[1], [-2]], [[1, 0], [-2, 1]]):
        model = kind(estimator).fit(x, x @ weights + 1e3, X_target=3 * hidden + 10)
        assert model.predict(hidden).shape == (hidden @ weights).shape
        assert model.score(3 * hidden + 10, hidden @ weights + 1e3) > 0.9


@pytest.mark.parametrize("kind", PREDICTORS)
def test_units_change_no_prediction(moons, kind):
    x, y, z, _ = moons
    expected = kind().fit(x, y, X_target=z).predict(z + 0.1)
    for unit in (1e3, 1e-3):
        predicted = kind().fit(unit * x, y, X_target=unit * z).predict(unit * (z + 0.1))
        assert_allclose(predicted, expected, atol=1e-7)


@pytest.mark.parametrize("kind", [AdaptedClassifier, AdaptedRegressor])
def test_units_change_no_prediction_where_many_points_go_to_one(rng, kind):
    x, y, z, _ = workloads.blobs(rng, 600, 50, 5)
    model = kind(adapter=TransportAdapter(penalty=None, epsilon=None))
    expected = model.fit(x, y, X_target=z).predict(z)
    assert_allclose(model.fit(1e3 * x, y, X_target=1e3 * z).predict(1e3 * z), expected, atol=1e-9)


@pytest.mark.parametrize("kind", PREDICTORS)
def test_an_offset_changes_no_prediction_in_many_dimensions(rng, kind):
    x, y, z, _ = workloads.blobs(rng, 80, 80, 30)
    expected = kind().fit(x, y, X_target=z).predict(z)
    assert_allclose(kind().fit(x + 1e8, y, X_target=z + 1e8).predict(z + 1e8), expected, atol=1e-5)


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_coincident_points_vote(order):
    x = np.repeat([[0.0], [1.0]], 40, axis=0)
    y = np.repeat([1, 0, 0, 1], [10, 30, 10, 30])
    for train_on in ("source", "target"):
        model = AdaptedClassifier(train_on=train_on).fit(x[order], y[order], X_target=x + 5)
        assert_array_equal(model.predict([[5], [6]]), [0, 1])
    model = AdaptedRegressor().fit(x[order], y[order], X_target=x + 5)
    assert_allclose(model.predict([[5], [6]]), [0.25, 0.75])


@pytest.mark.parametrize(
    ("options", "side", "distance"),
    [
        ({"penalty": "laplacian", "relax": "auto"}, 2, 1e4),
        ({"penalty": "laplacian", "relax": "auto"}, 2, 1e8),
        ({"relax": "auto"}, 0, 1e8),
        ({"penalty": None}, 0, 1e4),
    ],
)
def test_a_far_outlier_does_not_stop_a_fit(rng, options, side, distance):
    x, y, z, labels = arrays = workloads.moons(rng, 120, 100, degrees=20)
    arrays[side][0] = distance
    model = AdaptedClassifier(adapter=TransportAdapter(**options)).fit(x, y, X_target=z)
    assert model.score(z, labels) > 0.9


def test_an_outlier_whose_plan_doubles_cannot_hold_is_refused(rng):
    x, y, z, _ = workloads.moons(rng, 120, 100, degrees=20)
    x[0] = 1e8
    with pytest.raises(kantor.ConvergenceError, match="drop outliers"):
        AdaptedClassifier(adapter=TransportAdapter(penalty=None)).fit(x, y, X_target=z)


def test_objectives_count_an_outlier_in_full(moons):
    x, y, z, _ = moons
    x[0], z[0] = 300, -500
    cost = cdist(x, z, "sqeuclidean")
    adapter = TransportAdapter(penalty=None, epsilon=None).fit(x, X_target=z)
    assert adapter.objective_ == pytest.approx(kantor.solve(cost).cost, rel=1e-12)
    model = JDOTRegressor(alpha=1).fit(x, y, X_target=z)
    cost += np.square(y[:, None] - model.predict(z))
    assert model.history_[-1] == pytest.approx(np.vdot(model.coupling_, cost), rel=1e-12)


def test_default_jdot_improves_on_its_first_plan(rng):
    x, y, z, labels = workloads.blobs(rng, 200, 200, 200)
    first = JDOTClassifier(KNeighborsClassifier(1), max_iter=1).fit(x, y, X_target=z)
    assert JDOTClassifier().fit(x, y, X_target=z).score(z, labels) > first.score(z, labels) + 0.1


def test_the_default_regression_holds_each_point_out(rng):
    points, values = rng.normal(size=(2, 12, 2))
    regression = KernelRegression(points, holds_out=True)
    held_out = regression.refit(values)
    features = regression.kernel.transform(points - regression.centre)
    ridge = Ridge(regression.ridge)
    assert_allclose(held_out, cross_val_predict(ridge, features, values, cv=12), atol=1e-9)
    assert_allclose(regression.predict(points), ridge.fit(features, values).predict(features))


def test_the_estimator_is_trained_on_the_moved_source(moons):
    x, y, z, labels = moons
    adapter = TransportAdapter(penalty=None, epsilon=None)
    model = AdaptedClassifier(LogisticRegression(), adapter).fit(x, y, X_target=z)
    expected = LogisticRegression().fit(adapter.fit(x, X_target=z).transform(x), y)
    assert_allclose(model.predict_proba(z), expected.predict_proba(z))
    assert_allclose(model.decision_function(z), expected.decision_function(z))
    assert not hasattr(AdaptedClassifier(LinearSVC()), "predict_proba")

    flipped = {"y_target": 1 - labels, "labelled": np.arange(100) < 5}
    assert_array_equal(
        AdaptedClassifier().fit(x, y, X_target=z, **flipped).predict(z[:5]), 1 - labels[:5]
    )
    model = AdaptedRegressor(KernelRidge(1e-9, kernel="rbf", gamma=1e6), GaussianAdapter())
    assert_allclose(
        model.fit(x, y, X_target=z, **flipped).predict(z[:5]), 1 - labels[:5], atol=1e-6
    )


def test_a_kernel_machine_is_not_left_with_collapsed_points(rng):
    x, y, z, labels = workloads.blobs(rng, 200, 200, 400)
    literal, auto = (
        AdaptedClassifier(SVC(), train_on=name).fit(x, y, X_target=z) for name in ("source", "auto")
    )
    assert literal.score(z, labels) < 0.4
    assert auto.trained_on_ == "target"
    assert auto.score(z, labels) > 0.8


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_relaxing_copes_with_other_class_proportions(rng, estimator):
    y, labels = np.arange(200) % 2, (np.arange(200) < 20).astype(int)
    x, z = (rng.normal(size=(200, 2)) + 5 * codes[:, None] for codes in (y, labels))
    strict, relaxed = (
        AdaptedClassifier(estimator, TransportAdapter(relax=relax)).fit(x, y, X_target=z + 0.5)
        for relax in (None, "auto")
    )
    weighted = AdaptedClassifier(estimator).fit(x, y, X_target=z + 0.5, sample_weight=9 - 8 * y)
    assert strict.score(z + 0.5, labels) < 0.85
    assert min(relaxed.score(z + 0.5, labels), weighted.score(z + 0.5, labels)) > 0.97


def test_relaxing_refuses_domains_that_lie_far_apart(moons):
    x, y, z, _ = moons
    with pytest.raises(ValueError, match="hardly overlap"):
        TransportAdapter(relax="auto").fit(x, y, X_target=z + 5)


@pytest.mark.parametrize("estimator", [KNeighborsClassifier(15), LogisticRegression()])
def test_domain_weights_reach_the_estimator(moons, estimator):
    x, y, z, labels = moons
    sources, y, domains = np.vstack([x, x + 0.5]), np.r_[y, 1 - y], np.repeat(["true", "liar"], 120)
    for weights, low, high in (({"true": 9, "liar": 1}, 0.75, 1), ([9, 1], 0, 0.25)):
        model = AdaptedClassifier(estimator, TransportAdapter(domain_weights=weights))
        assert low <= model.fit(sources, y, X_target=z, domains=domains).score(z, labels) <= high


def test_jdot_lowers_its_objective_and_ends_on_a_ridge_solution(rng):
    x, z = rng.normal(size=(60, 2)), rng.normal(size=(50, 2)) + 1
    y = np.sin(2 * x[:, 0]) + x[:, 1]
    gram = np.exp(-cdist(z, z, "sqeuclidean"))
    values = []
    for rounds in range(1, 6):
        model = JDOTRegressor(KernelRidge(0.5, kernel="rbf", gamma=1), alpha=0.1, max_iter=rounds)
        plan = model.fit(x, y, X_target=z).coupling_.plan()
        dual = np.linalg.solve(gram + 0.5 * np.eye(50), 50 * plan.T @ y)
        assert_allclose(model.predict(z), gram @ dual, atol=1e-10)
        cost = 0.1 * cdist(x, z, "sqeuclidean") + np.square(y[:, None] - gram @ dual)
        assert model.history_[-1] == pytest.approx(np.vdot(plan, cost))
        values.append(model.history_[-1] + 0.01 * dual @ gram @ dual)
    assert np.diff(values).max() <= 1e-12
    assert values[-1] < values[0]


@pytest.mark.parametrize("estimator", [LogisticRegression(C=1e8, tol=1e-9), LinearSVC(C=1e4)])
def test_jdot_charges_a_classifier_the_loss_that_it_minimises(rng, estimator):
    x, y, z, _ = workloads.blobs(rng, 90, 70, 1, classes=3)
    model = JDOTClassifier(estimator, alpha=30).fit(x, rng.permutation(y), X_target=z)
    assert model.n_iter_ > 1
    assert np.diff(model.history_).max() <= 1e-5


def test_jdot_with_dear_features_propagates_labels_along_the_plain_plan(moons):
    x, y, z, _ = moons
    model = JDOTClassifier(KNeighborsClassifier(1), alpha=1e9).fit(x, y, X_target=z)
    plan = kantor.solve_points(x, z).plan()
    assert_allclose(model.coupling_, plan, atol=1e-15)
    shares = 100 * plan.T @ y
    is_clear = np.abs(shares - 0.5) > 1e-9
    assert_array_equal(model.predict(z)[is_clear], shares[is_clear] > 0.5)


def test_jdot_over_a_regressor_has_scores():
    model = JDOTClassifier(Ridge()).fit([[0], [9]], ["a", "b"], X_target=[[20], [29]])
    assert np.sign(model.decision_function([[21], [28]])).tolist() == [-1, 1]


class RefittedRidge(Ridge):
    """A subclass may predict in any way, so it is fitted in each round."""


@pytest.mark.parametrize("d", [3, 40])
@pytest.mark.parametrize("options", [{}, {"alpha": 30, "fit_intercept": False}, {"alpha": 1e-9}])
def test_jdot_factors_a_ridge_without_changing_its_result(rng, d, options):
    x, y, z, _ = workloads.blobs(rng, 30, 25, d)
    for kind, labels in ((JDOTRegressor, x[:, 0] + 100), (JDOTClassifier, y)):
        quick, slow = (
            kind(ridge(**options), max_iter=3).fit(x, labels, X_target=z)
            for ridge in (Ridge, RefittedRidge)
        )
        assert_allclose(quick.history_, slow.history_, rtol=1e-9)
        assert_allclose(quick.estimator_.coef_, slow.estimator_.coef_, atol=1e-9)


@pytest.mark.parametrize("model", [JDOTRegressor(), JDOTRegressor(Ridge()), AdaptedRegressor()])
def test_values_whose_squares_overflow_are_refused(rng, model):
    x, z = rng.normal(size=(2, 20, 3))
    y = np.tanh(x[:, 0])
    expected = model.fit(x, y, X_target=z).predict(z)
    assert_allclose(model.fit(x, y * 1e140, X_target=z).predict(z) / 1e140, expected, atol=1e-9)
    with pytest.raises(OverflowError, match="y reaches"):
        model.fit(x, y * 1.7e308, X_target=z)


def test_jdot_ignores_the_unit_of_the_source(rng):
    x, z = rng.normal(size=(2, 20, 3))
    plain, scaled = (JDOTRegressor().fit(x * unit, x[:, 0], X_target=z) for unit in (1, 1e20))
    assert_allclose(scaled.predict(z), plain.predict(z), atol=1e-9)


@pytest.mark.parametrize("kind", PREDICTORS)
def test_an_estimator_may_overwrite_its_input(rng, kind):
    x, y, z, _ = workloads.blobs(rng, 40, 30, 3, 2)
    z += 5
    given, results = z.copy(), []
    inner = LogisticRegression() if "Classifier" in kind.__name__ else LinearRegression()
    for copy in (True, False):
        model = kind(make_pipeline(StandardScaler(copy=copy), inner)).fit(x, y, X_target=given)
        results.append(getattr(model, "predict_proba", model.predict)(given))
    assert_allclose(*results)
    assert_array_equal(given, z)
