"""Bounds on the risk in a target domain.

They are by Redko, Habrard and Sebban (2017). Given `varsigma`, each has its published form, which
needs samples beyond an unknown size. Given `diameter`, it has a form that holds at every size.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from kantor import _checks
from kantor._arrays import ArrayLike, Floats
from kantor._host import non_negative
from kantor.bounds._bound import Bound, read_delta, read_losses
from kantor.bounds._shift import Geometry, Kernel, Sampling, read_samples

#: The weight of each mean loss that has any, and the number of points that it is over.
_Means: TypeAlias = list[tuple[float, int]]


def single_source_bound(
    X: ArrayLike,
    X_target: ArrayLike,
    *,
    source_risk: float | ArrayLike,
    joint_risk: float,
    max_loss: float,
    kernel: Kernel | None = None,
    lipschitz: float | None = None,
    diameter: float | None = None,
    varsigma: float | None = None,
    delta: float = 0.05,
) -> Bound:
    """Bound the target risk of a hypothesis by its source risk and the distance between domains.

    The loss must obey the triangle inequality.

    Parameters
    ----------
    X, X_target
        Independent samples of the source and the target.
    source_risk
        The hypothesis's losses on held-out source points, which adds a term for their sampling
        error; or one number, if the true risk is known.
    joint_risk
        The least sum of source and target risks of a hypothesis. Unlabelled data cannot tell it.
    max_loss
        The largest value of the loss.
    kernel, lipschitz
        One of them. With ``kernel(x, y)``, the loss between any two hypotheses lies in the unit
        ball of its space, and the cost is the distance there. With `lipschitz`, the hypotheses have
        that constant, the loss is the absolute difference, and the cost is Euclidean.
    diameter, varsigma
        One of them: the largest cost between any two possible points, known in advance; or the
        constant of the transport inequality that the two laws obey.
    delta
        The probability that the bound fails.

    Examples
    --------
    >>> from kantor import bounds
    >>> X = np.linspace(0, 0.9, 2000)
    >>> bound = bounds.single_source_bound(
    ...     X, X + 0.1, source_risk=0.05, joint_risk=0.02, max_loss=1, lipschitz=1, diameter=1
    ... )
    >>> {name: round(term, 3) for name, term in bound.terms.items()}
    {'source_risk': 0.05, 'shift': 0.2, 'shift_sampling': 0.077, 'joint_risk': 0.02}
    """
    source, target = read_samples(X, X_target)
    geometry, sampling = Geometry.read(kernel, lipschitz), Sampling.read(diameter, varsigma)
    delta, max_loss = read_delta(delta), _checks.number(max_loss, "max_loss", strict=True)
    joint_risk = _checks.number(joint_risk, "joint_risk")
    losses = read_losses(source_risk, "source_risk", max_loss)
    terms = {"source_risk": float(losses.mean() if losses.ndim else losses)}
    if losses.ndim:
        delta /= 2
        terms["source_sampling"] = max_loss * math.sqrt(-math.log(delta) / (2 * losses.size))
    terms["shift"] = geometry.factor * geometry.distance(source, target, sampling.diameter)
    terms["shift_sampling"] = geometry.factor * sampling.error(len(source), len(target), delta)
    return Bound(terms | {"joint_risk": joint_risk}, max_loss)


def combined_bound(
    X: ArrayLike,
    X_target: ArrayLike,
    *,
    target_weight: float,
    n_source_labels: int,
    n_target_labels: int,
    best_target_risk: float,
    joint_risk: float,
    kappa: float,
    max_loss: float,
    kernel: Kernel | None = None,
    lipschitz: float | None = None,
    diameter: float | None = None,
    varsigma: float | None = None,
    delta: float = 0.05,
) -> Bound:
    """Bound the target risk of the hypothesis that is best on a mix of source and target labels.

    Parameters
    ----------
    target_weight
        The weight, from 0 to 1, of the mean target loss in what was minimised. The mean source loss
        has the rest.
    n_source_labels, n_target_labels
        How many labelled points those means are over.
    best_target_risk
        The least target risk over the hypotheses.
    kappa
        The largest value of a non-negative kernel whose unit ball holds the losses.
    X, X_target, joint_risk, max_loss, kernel, lipschitz, diameter, varsigma, delta
        As for `single_source_bound`.

    Examples
    --------
    >>> from kantor import bounds
    >>> bound = bounds.combined_bound(
    ...     [0, 1], [1, 2], target_weight=1, n_source_labels=2, n_target_labels=10_000, kappa=1,
    ...     best_target_risk=0.1, joint_risk=0.3, max_loss=1, lipschitz=1, diameter=2,
    ... )
    >>> round(bound.value, 3)
    0.144
    """
    share = _checks.fraction(target_weight, "target_weight")
    means = _means([1 - share], [n_source_labels], "n_source_labels")
    means += _means([share], [n_target_labels], "n_target_labels")
    kappa, delta = _checks.number(kappa, "kappa", strict=True), read_delta(delta)
    sampling = Sampling.read(diameter, varsigma)
    if sampling.varsigma is None:
        delta /= 1 + (share < 1)
        estimation = _estimation(means, kappa, delta)
    else:
        estimation = _published_deviation(means, kappa, delta)
        estimation += 4 * math.sqrt(kappa) * sum(alpha / n**1.5 for alpha, n in means)
    shifts = _shift_terms(
        [read_samples(X, X_target)],
        [1 - share],
        [_checks.number(joint_risk, "joint_risk")],
        Geometry.read(kernel, lipschitz),
        sampling,
        kappa,
        delta,
    )
    return _excess_bound(best_target_risk, estimation, shifts, max_loss)


def multi_source_bound(
    sources: Sequence[ArrayLike],
    X_target: ArrayLike,
    *,
    weights: ArrayLike,
    best_target_risk: float,
    joint_risks: ArrayLike,
    kappa: float,
    max_loss: float,
    n_labels: Sequence[int] | None = None,
    kernel: Kernel | None = None,
    lipschitz: float | None = None,
    diameter: float | None = None,
    varsigma: float | None = None,
    delta: float = 0.05,
) -> Bound:
    """Bound the target risk of the hypothesis that is best on a weighted mix of sources.

    Parameters
    ----------
    sources
        A sample of each source domain.
    weights
        The weight of each source's mean loss in what was minimised. They add up to 1.
    joint_risks
        The `joint_risk` of each source with the target.
    n_labels
        How many labelled points each mean is over; by default the sizes of the samples.
    X_target, best_target_risk, kappa, max_loss, kernel, lipschitz, diameter, varsigma, delta
        As for `combined_bound`.

    Examples
    --------
    >>> from kantor import bounds
    >>> X = np.linspace(0, 0.5, 1000)
    >>> bound = bounds.multi_source_bound(
    ...     [X, X + 0.5], X + 0.1, weights=[0.75, 0.25], joint_risks=[0, 0], best_target_risk=0,
    ...     kappa=1, max_loss=1, lipschitz=0.5, diameter=1,
    ... )
    >>> round(bound.terms["shift"], 3)
    0.35
    """
    if not np.iterable(sources):
        raise TypeError(f"sources must be a list of samples, got {sources!r}")
    pairs = [read_samples(X, X_target, f"sources[{k}]") for k, X in enumerate(sources)]
    shares = _one_per_source(weights, "weights", len(pairs))
    if not math.isclose(sum(shares), 1, rel_tol=1e-6):
        raise ValueError(f"weights must add up to 1, got {sum(shares):g}")
    risks = _one_per_source(joint_risks, "joint_risks", len(pairs))
    if n_labels is None:
        n_labels = [len(source) for source, _ in pairs]
    else:
        _one_per_source(n_labels, "n_labels", len(pairs))
    means = _means(shares, n_labels, "n_labels")
    kappa, delta = _checks.number(kappa, "kappa", strict=True), read_delta(delta)
    geometry, sampling = Geometry.read(kernel, lipschitz), Sampling.read(diameter, varsigma)
    if sampling.varsigma is None:
        delta /= 1 + len(means)
        estimation = _estimation(means, kappa, delta)
    else:
        estimation = _published_deviation(means, kappa, delta)
        estimation += 2 * math.sqrt(kappa * sum(alpha / n for alpha, n in means))
    shifts = _shift_terms(pairs, shares, risks, geometry, sampling, kappa, delta)
    return _excess_bound(best_target_risk, estimation, shifts, max_loss)


def _estimation(means: _Means, kappa: float, delta: float) -> float:
    """Twice the Rademacher complexity of a kernel's unit ball, plus McDiarmid's deviation."""
    complexity = sum(alpha * math.sqrt(kappa / n) for alpha, n in means)
    return 2 * complexity + math.sqrt(
        -2 * kappa * math.log(delta) * sum(alpha**2 / n for alpha, n in means)
    )


def _published_deviation(means: _Means, kappa: float, delta: float) -> float:
    return 2 * math.sqrt(2 * kappa * sum(alpha**2 / n for alpha, n in means) * math.log(2 / delta))


def _shift_terms(
    pairs: Sequence[tuple[Floats, Floats]],
    weights: Sequence[float],
    joint_risks: Sequence[float],
    geometry: Geometry,
    sampling: Sampling,
    kappa: float,
    delta: float,
) -> dict[str, float]:
    """Return what is paid for training on sources: twice each one's terms, at its weight."""
    terms = dict.fromkeys(("shift", "shift_sampling", "joint_risk"), 0.0)
    for (source, target), weight, risk in zip(pairs, weights, joint_risks, strict=True):
        if weight:
            distance = geometry.distance(source, target, sampling.diameter, kappa)
            error = sampling.error(len(source), len(target), delta)
            terms["shift"] += 2 * weight * geometry.factor * distance
            terms["shift_sampling"] += 2 * weight * geometry.factor * error
            terms["joint_risk"] += 2 * weight * risk
    return terms


def _excess_bound(
    best_target_risk: float, estimation: float, shifts: dict[str, float], max_loss: float
) -> Bound:
    best = _checks.number(best_target_risk, "best_target_risk")
    terms = {"best_target_risk": best, "estimation": estimation, **shifts}
    return Bound(terms, _checks.number(max_loss, "max_loss", strict=True))


def _means(weights: Sequence[float], counts: Sequence[object], name: str) -> _Means:
    """Read numbers of labelled points, which may be zero only where they have no weight."""
    read = [
        (weight, _checks.count(count, name))
        for weight, count in zip(weights, counts, strict=True)
        if weight or count != 0
    ]
    return [(weight, count) for weight, count in read if weight]


def _one_per_source(values: ArrayLike, name: str, count: int) -> list[float]:
    array = non_negative(values, name)
    if array.shape != (count,):
        raise ValueError(f"{name} has shape {array.shape}, but there are {count} sources")
    return list(array.tolist())
