"""Posterior sampling through a map from the prior, of the least degree that fits."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kantor import _checks
from kantor._arrays import Array, ArrayLike, Floats
from kantor._errors import ConvergenceError
from kantor._host import Given
from kantor._libraries import untraced
from kantor.geometry._inputs import read_factors, read_rows
from kantor.geometry._posterior_fit import Fit, Function, Map, Model, fit_affine
from kantor.geometry._triangular import Design, count_terms

# The Jacobian of T is dense, with at least `_SAMPLES_PER_TERM` rows for each of its columns.
_MOST_TERMS = 1500
_SAMPLES_PER_TERM = 8
# A map is judged on this many times the draws that it was fitted on, to see more of its tails.
_UNSEEN = 8


@dataclass(frozen=True, eq=False)
class PosteriorMap:
    """A monotone triangular map that turns draws from the prior into draws from the posterior.

    Attributes
    ----------
    log_evidence
        The log of the likelihood's mean under the prior, by importance sampling through the map.
    variance
        The variance of the log importance weights, on draws that the fit has not seen. It is zero
        for an exact map, and about twice the KL divergence from the posterior for a good one.
    degree
        Of the polynomials.

    Examples
    --------
    >>> from kantor import geometry
    >>> posterior = geometry.posterior_map(lambda x: -(x[:, 0] ** 2), 0, 1, rng=0)
    >>> posterior.degree, posterior.sample(5, rng=0).shape
    (1, (5, 1))
    """

    log_evidence: float
    variance: float
    degree: int
    _mean: Floats = field(repr=False)
    _factor: Floats = field(repr=False)
    _map: Map = field(repr=False)

    @untraced
    def __call__(self, points: ArrayLike) -> Array:
        """Map draws from the prior, of shape ``(..., d)``."""
        given = Given(points=points)
        z = np.linalg.solve(self._factor, (read_rows(given, len(self._mean)) - self._mean).T).T
        return given.out(self._push(z).reshape(given.inputs.arrays["points"].shape))

    def sample(self, size: int, *, rng: Any = None) -> Floats:
        """Draw independent samples, of shape ``(size, d)``."""
        shape = _checks.count(size, "size"), len(self._mean)
        return self._push(_checks.generator(rng).standard_normal(shape))

    def _push(self, z: Floats) -> Floats:
        return self._mean + self._map(z)[0] @ self._factor.T


@untraced
@np.errstate(all="ignore")  # a fit that leaves the range of doubles has infinite variance
def posterior_map(
    log_likelihood: Function,
    prior_mean: ArrayLike,
    prior_covariance: ArrayLike,
    *,
    gradient: Function | None = None,
    tol: float = 1e-2,
    max_degree: int = 9,
    samples: int = 2000,
    rng: Any = None,
) -> PosteriorMap:
    """Fit a map from a Gaussian prior to the posterior, to sample it without a Markov chain.

    The degree rises until the variance diagnostic meets ``tol``. A mode that the map never reaches
    is noticed only if draws from the prior find it. This is the Knothe map, and not the one that
    is optimal for W2.

    Parameters
    ----------
    log_likelihood
        Takes a NumPy array of shape ``(n, d)`` and returns ``n`` values. It must be smooth and
        finite everywhere, so transform a constrained parameter first.
    prior_mean, prior_covariance
        Shapes ``(d,)`` and ``(d, d)``, or scalars. For another prior, add the log of its ratio to
        this Gaussian to the likelihood.
    gradient
        That of ``log_likelihood``, of shape ``(n, d)``. By default central differences.
    tol
        The greatest `PosteriorMap.variance` to accept.
    max_degree
        The highest degree to try. A map has at most 1,500 coefficients.
    samples
        How many prior draws to fit on; at least eight for each coefficient are taken.
    rng
        A seed or a ``numpy.random.Generator``.

    Raises
    ------
    ConvergenceError
        If no degree meets ``tol``, or the map is seen to miss a part of the posterior.

    Examples
    --------
    One observation, 2, with unit noise halves the prior's variance:

    >>> from kantor import geometry
    >>> posterior = geometry.posterior_map(lambda x: -((x[:, 0] - 2) ** 2) / 2, 0, 1, rng=0)
    >>> posterior([0, 2**0.5]).round(6)
    array([1., 2.])
    """
    model = _read_model(log_likelihood, gradient, prior_mean, prior_covariance)
    tol, max_degree = (
        _checks.number(tol, "tol", strict=True),
        _checks.count(max_degree, "max_degree"),
    )
    samples, random, dims = (
        _checks.count(samples, "samples"),
        _checks.generator(rng),
        len(model.mean),
    )

    least = math.inf
    known: dict[tuple[int, tuple[int, ...]], float] = {}
    for degree in range(1, max_degree + 1):
        if (count := count_terms(dims, degree)) > _MOST_TERMS:
            break
        size = max(samples, _SAMPLES_PER_TERM * count, 100)
        draws, weights = _wide_draws(size, dims, random)
        design = Design(draws, degree)
        if degree == 1:
            fitted = fit_affine(model, design, weights)
        start = np.array([known.get(term, 0.0) for term in design.terms])
        fitted = Fit(model, fitted, design, weights).flatten(start)
        known = dict(zip(design.terms, fitted.coefficients, strict=True))

        u, rest = fitted(random.standard_normal((_UNSEEN * size, dims)))
        logs = model.log_density(u) + rest
        variance = float(logs.var()) if np.isfinite(logs).all() else math.inf
        if variance <= tol:
            evidence = float(np.logaddexp.reduce(logs)) - math.log(len(logs))
            _require_all_mass(model, evidence, random.standard_normal((len(logs), dims)))
            return PosteriorMap(evidence, variance, degree, model.mean, model.factor, fitted)
        least = min(least, variance)
    raise ConvergenceError(
        f"the least variance of any map tried is {least:.3g}, which does not meet tol={tol:g}; "
        "raise tol, samples or max_degree, or reparametrise the model"
    )


def _require_all_mass(model: Model, log_evidence: float, draws: Floats) -> None:
    """Raise if draws from the prior show clearly more evidence than the map has found.

    T is as flat for a map onto a part of the posterior as for one onto the whole.
    """
    logs = model.log_density(draws) + np.square(draws).sum(axis=1) / 2 - log_evidence
    ratios = np.exp(np.minimum(logs[~np.isnan(logs)], 100))
    # A mean that rests on a few draws is within five standard errors of zero.
    if ratios.mean() - 5 * ratios.std() / math.sqrt(len(ratios)) > 1.05:
        raise ConvergenceError(
            f"the map reaches only about {1 / ratios.mean():.0%} of the posterior, which probably "
            "has several modes; reparametrise the model, or fit each mode under its own prior"
        )


def _read_model(
    log_likelihood: Function, gradient: Function | None, mean: ArrayLike, covariance: ArrayLike
) -> Model:
    if not callable(log_likelihood):
        raise TypeError(f"log_likelihood must be a function, got {log_likelihood!r}")
    if not (gradient is None or callable(gradient)):
        raise TypeError(f"gradient must be a function or None, got {gradient!r}")
    given = Given(prior_mean=mean, prior_covariance=covariance)
    centre = np.array(given["prior_mean"], ndmin=1)
    if centre.ndim != 1 or not 0 < count_terms(len(centre), 1) <= _MOST_TERMS:
        raise ValueError(f"prior_mean must have shape (d,) with d up to 53, got {centre.shape}")
    factor = read_factors(given, "prior_covariance", (), len(centre))
    if not factor[:, -1].any():
        raise ValueError("prior_covariance must be positive definite, and is singular")
    return Model(log_likelihood, gradient, centre, np.linalg.cholesky(factor @ factor.T))


def _wide_draws(size: int, dims: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Draw weighted Gaussian points that reach into the tails, where polynomials stray."""
    width = 1 + 1 / math.sqrt(dims)
    draws = random.standard_normal((size, dims))
    draws[::2] *= width
    log_ratios = np.square(draws).sum(axis=1) * (1 - width**-2) / 2 - dims * math.log(width)
    weights = np.exp(-np.logaddexp(0, log_ratios))
    return draws, weights / weights.sum()
