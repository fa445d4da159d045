"""Checks of the estimators' arguments and parameters."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from kantor import _arrays, _checks
from kantor._arrays import ArrayLike, Floats
from kantor._host import finite_numbers, non_negative
from kantor.adapt._pipeline import refuse_untransformed_target


def _is_clean(X: ArrayLike) -> bool:
    """Tell a matrix that needs none of scikit-learn's checks, which outlast a small fit."""
    is_matrix = type(X) is np.ndarray and X.ndim == 2 and X.size > 0
    is_float = is_matrix and X.dtype in (_arrays.FLOAT64, _arrays.FLOAT32)
    return is_float and bool(np.count_nonzero(np.isfinite(X)) == X.size)


def _points(estimator: Any, X: ArrayLike, *, reset: bool) -> Floats:
    if _is_clean(X) and not hasattr(estimator, "feature_names_in_"):
        if reset:
            estimator.n_features_in_, estimator._columns = X.shape[1], []
        if X.shape[1] == estimator.n_features_in_:
            return cast(Floats, X)
    points = validate_data(
        estimator, X, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32]
    )
    # scikit-learn compares the columns only if they are named by strings.
    columns = list(getattr(X, "columns", ()))
    if reset:
        estimator._columns = columns
    elif columns != estimator._columns and Counter(columns) == Counter(estimator._columns):
        raise ValueError("the columns of X must be in the same order as those of the source")
    return _arrays.as_numbers(points, "X")


def check_estimator(estimator: Any, *kinds: str) -> None:
    """Raise unless `estimator` is None, or a classifier or a regressor as `kinds` allow."""
    if estimator is None:
        return
    can_predict = hasattr(estimator, "predict") and not isinstance(estimator, type)
    if not can_predict or get_tags(estimator).estimator_type not in (None, *kinds):
        raise TypeError(f"estimator must be a scikit-learn {' or '.join(kinds)}, got {estimator!r}")


def read_domains(
    estimator: Any, X: ArrayLike, X_target: ArrayLike, *, copy: bool = True
) -> tuple[Floats, Floats]:
    """Return the source and the target as rows of doubles, and record their columns."""
    source = _points(estimator, X, reset=True)
    if X_target is None:
        raise ValueError("X_target is required: pass the points of the target domain to fit")
    refuse_untransformed_target(X_target)
    try:
        target = _points(estimator, X_target, reset=False)
    except (TypeError, ValueError) as error:
        raise type(error)(f"in X_target: {error}") from None
    source, target = (
        points.astype(np.float64, order="C", copy=copy or not points.flags.aligned)
        for points in (source, target)
    )
    return source, target


def read_new_points(estimator: Any, X: ArrayLike) -> Floats:
    """Return points with the columns that a fitted estimator knows, as floats."""
    if not hasattr(estimator, "n_features_in_"):
        check_is_fitted(estimator)
    return _points(estimator, X, reset=False)


def shaped_like(X: ArrayLike, points: Floats) -> Any:
    """Return `points` with the columns and index of `X`, if that is a DataFrame."""
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(X, pandas.DataFrame):
        return pandas.DataFrame(points, index=X.index, columns=X.columns, copy=False)
    return points


def one_each(values: ArrayLike, name: str, count: int, of: str) -> NDArray[Any]:
    """Return an array that has an entry, or a row, for each point."""
    array = _arrays.as_array(values, name)
    if array.shape[:1] != (count,):
        raise ValueError(f"{name} has shape {array.shape}, but {of} has {count} points")
    return array


def _refuse_missing(labels: NDArray[Any], name: str) -> None:
    if labels.dtype.kind == "f":
        _checks.finite(labels, name)
    elif labels.dtype == object:
        try:
            np.sort(labels)
        except TypeError:
            raise ValueError(f"{name} has missing labels, or labels of mixed types") from None


def read_classes(y: ArrayLike, count: int, advice: str) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return the classes in `y`, and each point's index among them."""
    if y is None:
        raise ValueError(f"fit requires y to be passed, but the target y is None; {advice}")
    labels = column_or_1d(one_each(y, "y", count, "X"), warn=True)
    _refuse_missing(labels, "y")
    try:
        check_classification_targets(labels)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold class labels; {advice}. {error}") from None
    return np.unique(labels, return_inverse=True)


def read_responses(y: ArrayLike, name: str, count: int, of: str) -> Floats:
    """Return a finite number, or a row of them, for each point."""
    if y is None:
        raise ValueError(f"fit requires {name} to be passed, but the target {name} is None")
    values = one_each(finite_numbers(y, name), name, count, of).copy()
    if values.ndim > 2:
        raise ValueError(f"{name} must have shape ({count},) or ({count}, k), got {values.shape}")
    return values


def read_target_labels(
    y_target: ArrayLike | None, labelled: ArrayLike | None, count: int
) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Return the target points whose labels are known, and those labels."""
    if y_target is None:
        if labelled is not None:
            raise ValueError("labelled needs y_target")
        return np.empty(0, np.intp), np.empty(0)
    # As objects, or a placeholder such as "?" would turn numbers into strings.
    labels = one_each(np.asarray(y_target, dtype=object), "y_target", count, "X_target")
    if labelled is None:
        return np.arange(count), labels
    mask = one_each(labelled, "labelled", count, "X_target")
    if mask.ndim != 1 or not np.isin(mask, (0, 1)).all():
        raise ValueError("labelled must be a boolean mask over the points of X_target")
    known = np.flatnonzero(mask)
    return known, labels[known]


def codes_among(known: NDArray[Any], labels: NDArray[Any], name: str, of: str) -> NDArray[np.intp]:
    """Return the position of each label among the `known` ones."""
    positions = {label: code for code, label in enumerate(known.tolist())}
    try:
        return np.array([positions[label] for label in labels.ravel().tolist()], np.intp)
    except KeyError as error:
        raise ValueError(f"{name} holds {error}, which is not in {of}") from None


def read_weights(weights: ArrayLike | None, name: str, count: int, of: str) -> Floats:
    """Return non-negative weights, equal by default."""
    if weights is None:
        return np.ones(count)
    array = non_negative(weights, name)
    if array.shape != (count,):
        raise ValueError(f"{name} has shape {array.shape}, but there are {count} {of}")
    if not array.any():
        raise ValueError(f"{name} must not be all zero")
    return array


def read_sources(
    domains: ArrayLike | None, domain_weights: Any, weights: Floats
) -> tuple[NDArray[Any], NDArray[np.intp], Floats]:
    """Return the names of the source domains, each point's index among them, and their shares."""
    if domains is None:
        if domain_weights is not None:
            raise ValueError("domain_weights needs domains, the source domain of each point of X")
        return np.zeros(1, np.intp), np.zeros(len(weights), np.intp), np.ones(1)
    labels = column_or_1d(one_each(domains, "domains", len(weights), "X"))
    _refuse_missing(labels, "domains")
    names, codes = np.unique(labels, return_inverse=True)
    sizes = np.bincount(codes, weights)
    if domain_weights is None:
        return names, codes, sizes / sizes.sum()
    # A pandas Series is read by its labels, like a mapping.
    if isinstance(domain_weights, Mapping) or hasattr(domain_weights, "keys"):
        if missing := [name for name in names.tolist() if name not in domain_weights]:
            raise ValueError(f"domain_weights has no weight for the domain {missing[0]!r}")
        domain_weights = [domain_weights[name] for name in names.tolist()]
    shares = read_weights(domain_weights, "domain_weights", len(names), "domains")
    _checks.refuse(shares, (shares > 0) & (sizes == 0), "domain_weights", "weighs an empty domain")
    return names, codes, shares / shares.sum()


def is_auto(value: object) -> bool:
    """Tell the parameter ``"auto"`` from a number or an array."""
    return isinstance(value, str) and value == "auto"


def number_or(default: float, value: object, name: str, *, strict: bool = True) -> float:
    """Return a positive parameter, or if not `strict` a non-negative one, or its default."""
    return default if is_auto(value) else _checks.number(value, name, strict=strict)


def read_tolerance(tol: object, default: float) -> float | None:
    """Return the tolerance of a Frank-Wolfe loop; None stands for a fixed budget."""
    return None if tol is None else number_or(default, tol, "tol")
