"""How fast estimates approach the true mixing measure: measured, and in theory."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kantor import _checks
from kantor._arrays import ArrayLike, Floats
from kantor._host import finite_numbers, non_negative
from kantor.mixtures._measures import parts_of
from kantor.mixtures._mixing import mixing_distance


@dataclass(frozen=True, eq=False)
class Contraction:
    """A power law, ``exp(intercept) * n ** slope``, fitted to mean errors.

    Attributes
    ----------
    slope, intercept
        The least-squares line through the logarithms of the sizes and of the mean errors.
    interval
        The confidence interval of the slope. It covers the randomness of the repeats, and not how
        far the sizes are from the asymptotic regime.
    sizes
        The sample sizes.
    errors
        A row for each size and a column for each repeat.

    Examples
    --------
    >>> from kantor import mixtures
    >>> mixtures.fit_contraction([10, 1000], [[1.1, 0.9], [0.11, 0.09]]).errors.mean(axis=1)
    array([1. , 0.1])
    """

    slope: float
    intercept: float
    interval: tuple[float, float]
    sizes: Floats = field(repr=False)
    errors: Floats = field(repr=False)


def contraction_study(
    estimate: Callable[[int, np.random.Generator], Any],
    truth: Any,
    sizes: ArrayLike,
    *,
    repeats: int = 20,
    p: float = 2,
    confidence: float = 0.95,
    rng: Any = None,
    progress: bool = False,
) -> Contraction:
    """Measure how the distance of an estimate from the truth falls with the sample size.

    Parameters
    ----------
    estimate
        ``estimate(n, rng)`` simulates n points and returns what `mixing_distance` takes: one
        fitted mixture, or posterior draws, whose distances are averaged.
    truth
        The true mixing measure.
    sizes
        At least two different sample sizes.
    repeats
        The number of independent data sets of each size, at least 2.
    p
        The power of the Wasserstein distance.
    confidence
        The level of the interval for the slope.
    rng
        A seed or a ``numpy.random.Generator``. Each data set gets a generator of its own.
    progress
        Show a progress bar.

    Examples
    --------
    >>> from kantor import mixtures
    >>> def sample_mean(n, rng):
    ...     return [1], [rng.normal(size=n).mean()]
    >>> study = mixtures.contraction_study(sample_mean, ([1], [0]), [10, 1000], repeats=400, rng=0)
    >>> round(study.slope, 1)
    -0.5
    """
    from tqdm.auto import tqdm

    if not callable(estimate):
        raise TypeError(f"estimate must be a function of (n, rng), got {estimate!r}")
    sizes = _sizes(sizes)
    _checks.refuse(sizes, sizes % 1 != 0, "sizes", "must be whole numbers")
    _checks.refuse(sizes, sizes > 2**53, "sizes", "must be at most 2**53")
    if _checks.count(repeats, "repeats") < 2:
        raise ValueError(f"repeats must be at least 2, got {repeats!r}")
    # Whatever is wrong should be found before the first fit.
    _checks.fraction(confidence, "confidence", strict=True)
    parts_of(truth, "truth", "(weights, atoms)", range(2, 5))
    try:
        own = mixing_distance(truth, truth, p=p)
    except (TypeError, ValueError) as error:
        raise type(error)(str(error).replace("first.", "truth.")) from None
    if own.ndim:
        raise ValueError("truth must be one mixing measure, got a batch")

    runs = np.repeat(sizes, repeats)
    generators = _checks.generator(rng).spawn(len(runs))
    errors = []
    for n, generator in zip(tqdm(runs, "kantor", disable=not progress), generators, strict=True):
        fitted = estimate(int(n), generator)
        parts_of(fitted, "the result of estimate", "(weights, atoms)", range(2, 5))
        errors.append(mixing_distance(fitted, truth, p=p).mean().item())
    return fit_contraction(sizes, np.reshape(errors, (-1, repeats)), confidence=confidence)


def fit_contraction(
    sizes: ArrayLike, errors: ArrayLike, *, confidence: float = 0.95
) -> Contraction:
    """Fit the log-log slope of errors that are already measured.

    Parameters
    ----------
    sizes, confidence
        As for `contraction_study`.
    errors
        A row for each size, of at least two independent repeats.

    Examples
    --------
    >>> from kantor import mixtures
    >>> round(mixtures.fit_contraction([10, 1000], [[1.1, 0.9], [0.11, 0.09]]).slope, 9)
    -0.5
    """
    from scipy.special import stdtrit

    sizes, errors = _sizes(sizes), non_negative(errors, "errors").copy()
    if errors.ndim != 2 or len(errors) != len(sizes) or errors.shape[1] < 2:
        raise ValueError(f"errors must have shape ({len(sizes)}, 2 or more), got {errors.shape}")
    means, repeats = errors.mean(axis=1), errors.shape[1]
    if not means.all():
        raise ValueError(f"errors are all zero at size {sizes[means.argmin()]:g}, so have no slope")

    level = _checks.fraction(confidence, "confidence", strict=True)
    centred = np.log(sizes) - np.log(sizes).mean()
    leverage = centred / (centred @ centred)
    slope = float(leverage @ np.log(means))
    intercept = float(np.mean(np.log(means) - slope * np.log(sizes)))
    # The delta method for each log mean, and Welch's degrees of freedom for their combination.
    variances = leverage**2 * (errors / means[:, None]).var(axis=1, ddof=1) / repeats
    variance = float(variances.sum())
    freedom = (repeats - 1) / np.square(variances / variance).sum() if variance else 1.0
    margin = float(stdtrit(freedom, (1 + level) / 2)) * math.sqrt(variance)
    return Contraction(slope, intercept, (slope - margin, slope + margin), sizes, errors)


def finite_rate(n: ArrayLike) -> Floats:
    """Return ``(log(n) / n) ** (1 / 4)``, the posterior rate in W2 of a finite mixture.

    Like the other rates it is an upper bound, up to a constant, by Nguyen (2013).

    Examples
    --------
    >>> from kantor import mixtures
    >>> mixtures.finite_rate([100, 10_000]).round(3)
    array([0.463, 0.174])
    """
    n = _above_one(n, "n")
    return np.asarray((np.log(n) / n) ** 0.25)[()]


def ordinary_smooth_rate(n: ArrayLike, *, smoothness: float = 2, dims: int = 1) -> Floats:
    """Return the posterior rate in W2 of a Dirichlet-process mixture of an ordinary smooth kernel.

    The kernel's Fourier transform falls as ``abs(w) ** -smoothness``; Laplace's has 2. The rate is
    ``log(n) / n`` to any power below ``2 / ((dims + 2) * (4 + (2 * smoothness + 1) * dims))``,
    and that limit is used here.

    Examples
    --------
    >>> from kantor import mixtures
    >>> mixtures.ordinary_smooth_rate([100, 10_000]).round(3)
    array([0.796, 0.596])
    """
    n, dims = _above_one(n, "n"), _checks.count(dims, "dims")
    smoothness = _checks.number(smoothness, "smoothness", strict=True)
    power = 2 / ((dims + 2) * (4 + (2 * smoothness + 1) * dims))
    return np.asarray((np.log(n) / n) ** power)[()]


def supersmooth_rate(n: ArrayLike, *, smoothness: float = 2) -> Floats:
    """Return the posterior rate in W2 of a Dirichlet-process mixture of a supersmooth kernel.

    The kernel's Fourier transform falls as ``exp(-abs(w) ** smoothness)``; the Gaussian's has 2.
    The rate is ``log(n) ** (-1 / smoothness)``.

    Examples
    --------
    >>> from kantor import mixtures
    >>> mixtures.supersmooth_rate([100, 10_000]).round(3)
    array([0.466, 0.33 ])
    """
    return np.log(_above_one(n, "n")) ** (
        -1 / _checks.number(smoothness, "smoothness", strict=True)
    )


def _above_one(value: ArrayLike, name: str) -> Floats:
    array = finite_numbers(value, name)
    _checks.refuse(array, array <= 1, name, "must be greater than 1")
    return array


def _sizes(value: ArrayLike) -> Floats:
    sizes = finite_numbers(value, "sizes").copy()
    _checks.refuse(sizes, sizes < 1, "sizes", "must be at least 1")
    if sizes.ndim != 1 or len(np.unique(sizes)) < 2:
        raise ValueError(f"sizes must be a list of at least two different numbers, got {value!r}")
    return sizes
