"""What the adapters, and the predictors, have in common."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin

from kantor._arrays import ArrayLike, Floats
from kantor.adapt._inputs import read_new_points, shaped_like

Fit = TypeVar("Fit", bound=Callable[..., Any])


def all_or_nothing(fit: Fit) -> Fit:
    """Leave an estimator as it was if its `fit` raises, and never half fitted."""

    @functools.wraps(fit)
    def guarded(self: Any, *arguments: Any, **options: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *arguments, **options)
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise

    return cast(Fit, guarded)


class TwoDomains(BaseEstimator):
    """An estimator that is fitted to a source and a target."""

    # Routed without a call of `set_fit_request`, since no fit can do without it.
    __metadata_request__fit = {"X_target": True}  # noqa: RUF012

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Adapter(OneToOneFeatureMixin, TransformerMixin, TwoDomains):
    """A map from the source domain to the target domain."""

    _forward: Callable[[Floats], Floats]

    def transform(self, X: ArrayLike) -> Any:
        """Move source points, seen in `fit` or not, into the target domain.

        A DataFrame comes back with its columns and index, and float32 stays float32.
        """
        points = read_new_points(self, X)
        return shaped_like(X, self._forward(points).astype(points.dtype, copy=False))

    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None, **_: Any) -> NoReturn:
        """Refuse, because this is how a ``Pipeline`` would take an adapter for a step."""
        raise TypeError(
            f"{type(self).__name__} has no fit_transform and cannot be a step of a Pipeline, "
            "which would move target points again when it predicts. End the pipeline with "
            "AdaptedClassifier or AdaptedRegressor, or call fit(X, y, X_target=...).transform(X)"
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
