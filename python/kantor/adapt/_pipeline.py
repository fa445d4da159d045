"""What adaptation needs inside scikit-learn's pipelines and searches."""

from __future__ import annotations

import inspect
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from kantor._arrays import ArrayLike


def refuse_untransformed_target(X_target: ArrayLike) -> None:
    """Raise if a pipeline that is being fitted has carried the target around its earlier steps.

    A scaled source beside an unscaled target looks just like a real shift, and scikit-learn tells
    a step nothing about its pipeline: `fit` gets the very arguments of a sound direct call. Only
    the calls in progress can show it.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name not in ("fit", "fit_predict"):
            continue
        pipeline = frame.f_locals.get("self")
        if not isinstance(pipeline, Pipeline):
            continue
        if all(step is None or step == "passthrough" for _, step in pipeline.steps[:-1]):
            continue
        for name, value in frame.f_locals.get("params", {}).items():
            is_target = value is X_target or name.endswith("X_target")
            if is_target and name not in (pipeline.transform_input or ()):
                raise ValueError(
                    "X has been through the earlier steps of the Pipeline and X_target has not. "
                    "Call sklearn.set_config(enable_metadata_routing=True), build it as "
                    'Pipeline(steps, transform_input=["X_target"]), and call '
                    "fit(X, y, X_target=...)"
                )


def transported_score(estimator: Any, X: ArrayLike, y: ArrayLike) -> float:
    """Score held-out source points after carrying them into the target domain.

    Pass it as ``scoring=`` to ``GridSearchCV`` or ``cross_val_score``, whose folds are source
    points. With metadata routing, their default score does the same. It uses no target labels, so
    it cannot see classes that the transport has swapped.

    Parameters
    ----------
    estimator
        A fitted adapted or JDOT estimator, or a ``Pipeline`` that ends in one.
    X, y
        Source points and their labels.

    Examples
    --------
    >>> from kantor import adapt
    >>> model = adapt.AdaptedClassifier().fit([[0], [4]], ["a", "b"], X_target=[[10], [14]])
    >>> adapt.transported_score(model, [[1], [3]], ["a", "b"])
    1.0
    """
    while isinstance(estimator, Pipeline):
        X = estimator[:-1].transform(X) if len(estimator) > 1 else X
        estimator = estimator[-1]
    if not hasattr(estimator, "_to_target"):
        raise TypeError(f"estimator must be an adapted or JDOT estimator, got {estimator!r}")
    check_is_fitted(estimator)
    return float(estimator.score(estimator._to_target(X), y))
