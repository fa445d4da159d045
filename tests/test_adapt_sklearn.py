"""The adaptation estimators within scikit-learn: pipelines, searches, checks and bad input."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import estimator_checks_generator

from kantor.adapt import (
    AdaptedClassifier,
    AdaptedRegressor,
    GaussianAdapter,
    JDOTClassifier,
    JDOTRegressor,
    MappingAdapter,
    TransportAdapter,
    transported_score,
)

from .test_adapt_estimators import PREDICTORS

ADAPTERS = [TransportAdapter, MappingAdapter, GaussianAdapter]


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize("kind", PREDICTORS)
@pytest.mark.usefixtures("routing")
def test_a_pipeline_scales_both_domains(moons, kind):
    x, y, z, _ = moons
    x, z = x * [1, 100], z * [1, 100]
    scaler = StandardScaler().fit(x)
    by_hand = kind().fit(scaler.transform(x), y, X_target=scaler.transform(z))
    pipeline = make_pipeline(StandardScaler(), kind(), transform_input=["X_target"])
    assert_allclose(pipeline.fit(x, y, X_target=z).predict(z), by_hand.predict(scaler.transform(z)))


@pytest.mark.parametrize("kind", PREDICTORS + ADAPTERS)
def test_a_pipeline_may_not_carry_the_target_around_a_step(moons, kind):
    x, y, z, _ = moons
    pipeline = Pipeline([("scale", StandardScaler()), ("last", kind())])
    with pytest.raises(ValueError, match="transform_input"):
        pipeline.fit(x, y, last__X_target=z)
    with sklearn.config_context(enable_metadata_routing=True):
        inner = make_pipeline(StandardScaler(), kind(), transform_input=["X_target"])
        for careless in (pipeline, make_pipeline(StandardScaler(), inner)):
            with pytest.raises(ValueError, match="transform_input"):
                careless.fit(x, y, X_target=z)
    assert pipeline.set_params(scale="passthrough").fit(x, y, last__X_target=z)[-1].n_features_in_


@pytest.mark.parametrize("kind", ADAPTERS)
def test_an_adapter_is_no_step_of_a_pipeline(moons, kind):
    x, y, z, _ = moons
    pipeline = Pipeline([("adapt", kind()), ("classify", SVC())])
    with pytest.raises(TypeError, match="AdaptedClassifier"):
        pipeline.fit(x, y, adapt__X_target=z)
    with (
        sklearn.config_context(enable_metadata_routing=True),
        pytest.raises(TypeError, match="Ada"),
    ):
        pipeline.fit(x, y, X_target=z)


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (AdaptedClassifier(), {"last__adapter__epsilon": [1e3, "auto"]}),
        (JDOTClassifier(), {"last__epsilon": [1e3, None]}),
    ],
)
@pytest.mark.parametrize("scoring", [None, transported_score])
@pytest.mark.usefixtures("routing")
def test_a_search_scores_transported_folds(moons, model, grid, scoring):
    x, y, z, labels = moons
    pipeline = Pipeline(
        [("scale", StandardScaler()), ("last", model)], transform_input=["X_target"]
    )
    search = GridSearchCV(pipeline, grid, scoring=scoring, cv=3, error_score="raise")
    search.fit(x, y, X_target=z)
    assert search.best_index_ == 1
    assert min(search.best_score_, np.mean(search.predict(z) == labels)) > 0.85


@pytest.mark.parametrize("kind", PREDICTORS)
@pytest.mark.usefixtures("routing")
def test_the_default_score_of_a_fold_is_transported(moons, kind):
    x, y, z, _ = moons
    options = {"params": {"X_target": z}, "cv": 2, "error_score": "raise"}
    expected = cross_val_score(kind(), x, y, scoring=transported_score, **options)
    assert_array_equal(cross_val_score(kind(), x, y, **options), expected)


def test_the_default_adapter_takes_parameters():
    adapter = AdaptedRegressor().set_params(adapter__epsilon=2).adapter
    assert (adapter.penalty, adapter.epsilon) == (None, 2)


@pytest.mark.parametrize("columns", [["across", "up"], [0, 1]])
def test_reordered_columns_are_refused(moons, columns):
    x, y, z, _ = moons
    x, z = (pd.DataFrame(points, columns=columns) for points in (x, z))
    with pytest.raises(ValueError, match=r"(?s)in X_target.*same order"):
        AdaptedClassifier().fit(x, y, X_target=z[columns[::-1]])
    with pytest.raises(ValueError, match="same order"):
        AdaptedClassifier().fit(x, y, X_target=z).predict(z[columns[::-1]])


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (AdaptedClassifier(LinearRegression()), "estimator"),
        (AdaptedClassifier(TransportAdapter()), "estimator"),
        (AdaptedClassifier(SVC), "estimator"),
        (AdaptedRegressor(SVC()), "estimator"),
        (JDOTRegressor(SVC()), "estimator"),
        (JDOTClassifier("svc"), "estimator"),
        (AdaptedClassifier(adapter=StandardScaler()), "adapter"),
    ],
)
def test_a_part_of_the_wrong_kind_is_named(moons, model, name):
    x, y, z, _ = moons
    with pytest.raises(TypeError, match=f"{name} must"):
        model.fit(x, y, X_target=z)


def test_the_inner_estimator_sees_the_columns(moons):
    x, y, z, labels = moons
    x, z = (pd.DataFrame(points, columns=["across", "up"]) for points in (x, z))
    inner = make_pipeline(make_column_transformer((StandardScaler(), ["up", "across"])), SVC())
    for model in (AdaptedClassifier(inner), JDOTClassifier(inner)):
        assert model.fit(x, y, X_target=z).score(z, labels) > 0.85


@pytest.mark.parametrize(
    "model", [k() for k in PREDICTORS + ADAPTERS] + [TransportAdapter(penalty=None)], ids=repr
)
def test_clone_pickle_and_a_failed_fit(moons, model):
    x, y, z, _ = moons
    method = "predict" if hasattr(model, "predict") else "transform"
    with pytest.raises(ValueError, match="X_target is required"):
        model.fit(x, y)
    with pytest.raises(NotFittedError):
        getattr(model, method)(z)
    fresh = pickle.dumps(model.fit(x, y, X_target=z))
    expected = getattr(model, method)(z)
    with pytest.raises(ValueError, match="in X_target: X has 2 features"):
        model.fit(x[:, :1], y, X_target=z)
    used = pickle.dumps(model)
    for copy in (
        model,
        pickle.loads(fresh),
        pickle.loads(used),
        clone(model).fit(x, y, X_target=z),
    ):
        assert_array_equal(getattr(copy, method)(z), expected)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (TransportAdapter(penalty="l2"), {}, "penalty must be"),
        (TransportAdapter(epsilon=None), {}, "group lasso needs epsilon"),
        (TransportAdapter(epsilon=0), {}, "epsilon must be"),
        (TransportAdapter(strength=-1), {}, "strength must be"),
        (TransportAdapter(penalty=None, strength=1), {}, "strength needs a penalty"),
        (TransportAdapter(penalty=None, epsilon=None, relax=1), {}, "relax needs epsilon"),
        (
            TransportAdapter(relax=1e-3, epsilon=1e-3),
            {"X_target": [[1e3, 0], [1e3, 1]]},
            "relax is so",
        ),
        (TransportAdapter(), {"y": None}, "penalty=None does not"),
        (TransportAdapter(), {"y": [0.5, 0.1, 0.2, 0.3]}, "y must hold class labels"),
        (TransportAdapter(), {"y": [0, 1]}, "y has shape"),
        (TransportAdapter(), {"X_target": [[0, np.nan]]}, "in X_target.*NaN"),
        (TransportAdapter(), {"y_target": [0, 1]}, "y_target has shape"),
        (TransportAdapter(), {"y_target": [0, 1, -1]}, "y_target holds -1"),
        (TransportAdapter(), {"labelled": [True] * 3}, "labelled needs y_target"),
        (TransportAdapter(), {"y_target": [0, 1, 1], "labelled": [0, 1, 2]}, "boolean mask"),
        (TransportAdapter(), {"sample_weight": [1, -1, 1, 1]}, "sample_weight has a negative"),
        (TransportAdapter(domain_weights=[1, 2]), {}, "domain_weights needs domains"),
        (TransportAdapter(domain_weights={"a": 1}), {"domains": list("aabb")}, "domain 'b'"),
        (TransportAdapter(), {"y": ["a", None, "a", "b"]}, "y has missing labels"),
        (TransportAdapter(), {"domains": ["a", None, "a", "b"]}, "domains has missing labels"),
        (AdaptedClassifier(adapter=MappingAdapter()), {"domains": [0] * 4}, "domains needs a"),
        (MappingAdapter(kernel="poly"), {}, "kernel must be"),
        (GaussianAdapter(shrinkage=2), {}, "shrinkage must be"),
        (AdaptedClassifier(train_on="both"), {}, "train_on must be"),
        (AdaptedRegressor(adapter=TransportAdapter()), {}, "needs classes"),
        (JDOTRegressor(alpha=0), {}, "alpha must be"),
        (JDOTRegressor(), {"y": [0, 1, np.nan, 2]}, "y contains NaN"),
    ],
)
def test_bad_input_is_named(model, arguments, message):
    good = {"X": np.eye(4, 2), "y": [0, 1, 0, 1], "X_target": np.eye(3, 2)}
    with pytest.raises(ValueError, match=message):
        model.fit(**good | arguments)


@pytest.mark.parametrize("kind", [TransportAdapter, MappingAdapter, JDOTClassifier])
def test_a_dense_problem_beyond_the_limit_is_refused(rng, kind):
    x = rng.random((20_000, 2))
    with pytest.raises(ValueError, match="20,000 x 20,000 entries, and the limit"):
        kind().fit(x, np.arange(20_000) % 2, X_target=x)


def onto_itself(kind):
    """scikit-learn's checks know of no target domain, and take any transformer for a step."""

    class Checked(kind):
        def fit(self, X, y=None):
            return super().fit(X, y, X_target=X)

        if kind in ADAPTERS:

            def fit_transform(self, X, y=None):
                return self.fit(X, y).transform(X)

    Checked.__qualname__ = Checked.__name__ = f"Checked{kind.__name__}"
    globals()[Checked.__name__] = Checked
    return Checked


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", PREDICTORS + ADAPTERS)
def test_the_checks_of_scikit_learn(kind):
    for estimator, check in estimator_checks_generator(onto_itself(kind)()):
        if "array_api" not in repr(check):
            check(estimator)


def test_bounds_and_maps_work_without_scikit_learn():
    code = (
        "import sys, kantor.bounds, kantor.geometry as g; g.barycentric_map([0], [1])([2]);"
        "sys.exit('sklearn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
