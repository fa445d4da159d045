"""Bounds on the risk of a softmax model that is trained with the exact Wasserstein loss.

They follow Frogner et al. (2015). The constants have room to spare: for costs in ``[0, C]`` the
loss is ``C / 2``-Lipschitz in the logits, so by Maurer's vector contraction the complexity of the
loss class is at most ``K C / sqrt(2)`` times that of one logit.
"""

from __future__ import annotations

import math

import numpy as np

from kantor import _arrays, _checks
from kantor._arrays import ArrayLike
from kantor._host import finite_numbers
from kantor.bounds._bound import SLACK, Bound, read_delta


def linear_rademacher(X: ArrayLike, radius: float, *, intercept: bool = False) -> float:
    """Bound the empirical Rademacher complexity of linear logits, by ``radius * |X| / N``.

    Parameters
    ----------
    X
        The ``N`` training examples, as dense or sparse rows.
    radius
        A bound on the Euclidean norm of each label's weights, fixed before the data is seen.
    intercept
        Whether each logit has an intercept, which then counts toward that norm.

    Examples
    --------
    >>> from kantor import bounds
    >>> bounds.linear_rademacher(np.ones((100, 4)), radius=2)
    0.4
    """
    radius = _checks.number(radius, "radius")
    if _arrays.is_sparse(X):
        # A copy, in which repeated entries can be summed.
        X = X.tocsr().astype(np.result_type(X.dtype, np.float64))
        X.sum_duplicates()
        entries = finite_numbers(X.data, "X")
    else:
        X = entries = finite_numbers(X, "X")
    if X.ndim != 2:
        raise ValueError(f"X must have shape (N, d), got {X.shape}")
    samples = _checks.size(X.shape[0], "X", "samples")
    flat = entries.ravel("K")
    with np.errstate(over="ignore"):
        size = math.sqrt(flat @ flat) / samples
        if flat.size and not 1e-140 < size < math.inf:
            size = _arrays.polar(flat / samples)[0].item()
    of_ones = samples**-0.5 if _checks.flag(intercept, "intercept") else 0
    result = radius * math.hypot(size, of_ones)
    if not math.isfinite(result):
        raise OverflowError("radius times the norm of X overflows float64; rescale them")
    return result


def wasserstein_risk_bound(
    best_risk: float,
    *,
    rademacher: float,
    n_samples: int,
    n_labels: int,
    max_cost: float,
    delta: float = 0.05,
) -> Bound:
    """Bound the expected loss of the model that minimises the training loss.

    Parameters
    ----------
    best_risk
        The least expected loss of any model in the class.
    rademacher
        The expected Rademacher complexity of one logit's class, on ``n_samples`` examples.
    n_samples, n_labels
        The numbers of independent training examples, and of labels.
    max_cost
        The greatest ground cost. None may be negative.
    delta
        The probability that the bound fails.

    Returns
    -------
    Bound
        With the terms ``"best_risk"``, ``"complexity"`` and ``"confidence"``. It is vacuous from
        ``max_cost`` on.

    Examples
    --------
    >>> from kantor import bounds
    >>> bound = bounds.wasserstein_risk_bound(
    ...     0.1, rademacher=0.01, n_samples=10_000, n_labels=10, max_cost=1
    ... )
    >>> round(bound.value, 2), bound.vacuous
    (3.32, True)
    """
    cost, complexity = _scales(rademacher, n_labels, max_cost)
    terms = {
        "best_risk": _risk(best_risk, "best_risk", cost),
        "complexity": 32 * complexity,
        "confidence": 2 * cost * _deviation(n_samples, delta, events=1),
    }
    return Bound(terms, cost)


def semantic_risk_bound(
    best_risk: float,
    *,
    rademacher: float,
    n_samples: int,
    n_labels: int,
    max_cost: float,
    delta: float = 0.05,
) -> Bound:
    """Bound the expected cost from that model's likeliest label to the true one.

    Targets are single labels. The likeliest has a mass of at least ``1 / n_labels``, so each term
    is ``n_labels`` times that of `wasserstein_risk_bound`, whose arguments it takes.

    Examples
    --------
    >>> from kantor import bounds
    >>> bound = bounds.semantic_risk_bound(
    ...     0.01, rademacher=1e-4, n_samples=10**8, n_labels=3, max_cost=1
    ... )
    >>> round(bound.value, 2), bound.vacuous
    (0.06, False)
    """
    bound = wasserstein_risk_bound(
        best_risk,
        rademacher=rademacher,
        n_samples=n_samples,
        n_labels=n_labels,
        max_cost=max_cost,
        delta=delta,
    )
    return Bound({name: int(n_labels) * term for name, term in bound.terms.items()}, bound.trivial)


def empirical_risk_bound(
    training_loss: float,
    *,
    rademacher: float,
    n_samples: int,
    n_labels: int,
    max_cost: float,
    delta: float = 0.05,
) -> Bound:
    """Bound the expected loss of every model in the class, from the training data alone.

    Parameters
    ----------
    training_loss
        The model's mean exact loss on the training examples.
    rademacher
        The empirical complexity on those examples, as from `linear_rademacher`.
    n_samples, n_labels, max_cost, delta
        As for `wasserstein_risk_bound`.

    Returns
    -------
    Bound
        With the terms ``"training_loss"``, ``"complexity"`` and ``"confidence"``.

    Examples
    --------
    >>> from kantor import bounds
    >>> bound = bounds.empirical_risk_bound(
    ...     0.2, rademacher=0.001, n_samples=10**6, n_labels=3, max_cost=1
    ... )
    >>> round(bound.value, 2), bound.vacuous
    (0.25, False)
    """
    cost, complexity = _scales(rademacher, n_labels, max_cost)
    terms = {
        "training_loss": _risk(training_loss, "training_loss", cost),
        "complexity": 16 * complexity,
        "confidence": 3 * cost * _deviation(n_samples, delta, events=2),
    }
    return Bound(terms, cost)


def _scales(rademacher: float, n_labels: int, max_cost: float) -> tuple[float, float]:
    """Return ``C`` and ``K C R``."""
    cost = _checks.number(max_cost, "max_cost")
    labels = _checks.count(n_labels, "n_labels")
    return cost, labels * cost * _checks.number(rademacher, "rademacher")


def _risk(value: float, name: str, max_cost: float) -> float:
    risk = _checks.number(value, name)
    if risk > max_cost * SLACK:
        raise ValueError(f"{name} cannot exceed max_cost, {max_cost:g}; got {value!r}")
    return risk


def _deviation(n_samples: int, delta: float, events: int) -> float:
    """Return McDiarmid's deviation for a loss in [0, 1], with `delta` shared among the events."""
    delta = read_delta(delta)
    samples = _checks.count(n_samples, "n_samples")
    return math.sqrt((math.log(events) - math.log(delta)) / (2 * samples))
