"""Posterior sampling through a map from the prior (El Moselhy and Marzouk 2012).

If f pushes the standard Gaussian to the posterior, then
``T(z) = log likelihood(f(z)) + log prior(f(z)) + log det Df(z) - log N(z)`` is the log evidence
at every z. So f is fitted by making T constant.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from kantor import _arrays, _checks
from kantor._arrays import Array, ArrayLike, Floats
from kantor._errors import ConvergenceError
from kantor._libraries import untraced
from kantor.geometry._closed_forms import read_factors
from kantor.geometry._inputs import Given, generator
from kantor.geometry._maps import read_rows
from kantor.geometry._triangular import Design, count_terms

Function: TypeAlias = Callable[[Floats], ArrayLike]

# The Jacobian of T is dense, with at least `_SAMPLES_PER_TERM` rows for each of its columns.
_MOST_TERMS = 1500
_SAMPLES_PER_TERM = 8
# A map is judged on this many times the draws that it was fitted on, to see more of its tails.
_UNSEEN = 8
_AFFINE_ROUNDS = 10
_BLOCK = 4096


@dataclass(frozen=True)
class _Model:
    """The prior is ``mean + factor @ u`` for a standard Gaussian u."""

    log_likelihood: Function
    gradient: Function | None
    mean: Floats
    factor: Floats

    def log_density(self, u: Floats) -> Floats:
        """Return the log of likelihood times prior, less the constant of the Gaussian."""
        values = _call(self.log_likelihood, self.point(u), "log_likelihood", (len(u),))
        return np.asarray(values - np.square(u).sum(axis=1) / 2)

    def slopes(self, u: Floats, axes: Floats) -> Floats:
        """Differentiate that along the columns of `axes`, which are about a deviation long."""
        if self.gradient is not None:
            gradient = _call(self.gradient, self.point(u), "gradient", u.shape)
            return np.asarray((gradient @ self.factor - u) @ axes)
        step = 1e-4
        rises = [self.log_density(u + move) - self.log_density(u - move) for move in step * axes.T]
        return np.stack(rises, axis=1) / (2 * step)

    def point(self, u: Floats) -> Floats:
        return self.mean + u @ self.factor.T


def _call(function: Function, points: Floats, name: str, shape: tuple[int, ...]) -> Floats:
    values: Floats = _arrays.as_float64(_arrays.as_numbers(function(points), f"{name}'s result"))
    if values.shape != shape:
        raise ValueError(
            f"{name} must return shape {shape} for points of shape {points.shape}, "
            f"got {values.shape}"
        )
    return values


@dataclass(frozen=True)
class _Map:
    """``z -> u = shift + scale @ polynomial(z)``, where `scale` is lower triangular."""

    shift: Floats
    scale: Floats
    degree: int
    coefficients: Floats

    def __call__(self, z: Floats) -> tuple[Floats, Floats]:
        """Return u, and T less the model's log density."""
        blocks = np.array_split(z, 1 + len(z) // _BLOCK)
        parts = [self.on(Design(block, self.degree), self.coefficients)[:2] for block in blocks]
        u, rest = map(np.concatenate, zip(*parts, strict=True))
        return u, rest

    def on(self, design: Design, coefficients: Floats) -> tuple[Floats, Floats, list[Any]]:
        """Do so with other coefficients, and also return the polynomial's outputs."""
        outputs = design.outputs(coefficients)
        u = self.shift + np.stack([output.value for output in outputs], axis=1) @ self.scale.T
        rest = sum(output.log_slope for output in outputs) + np.log(np.diag(self.scale)).sum()
        return u, rest + np.square(design.points).sum(axis=1) / 2, outputs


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
    """

    log_evidence: float
    variance: float
    degree: int
    _mean: Floats = field(repr=False)
    _factor: Floats = field(repr=False)
    _map: _Map = field(repr=False)

    @untraced
    def __call__(self, points: ArrayLike) -> Array:
        """Map draws from the prior, of shape ``(..., d)``."""
        given = Given(points=points)
        z = np.linalg.solve(self._factor, (read_rows(given, len(self._mean)) - self._mean).T).T
        return given.out(self._push(z).reshape(given.inputs.arrays["points"].shape))

    def sample(self, size: int, *, rng: Any = None) -> Floats:
        """Draw independent samples, of shape ``(size, d)``."""
        shape = _checks.count(size, "size"), len(self._mean)
        return self._push(generator(rng).standard_normal(shape))

    def _push(self, z: Floats) -> Floats:
        return self._mean + self._map(z)[0] @ self._factor.T


@untraced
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

    >>> posterior = geometry.posterior_map(lambda x: -((x[:, 0] - 2) ** 2) / 2, 0, 1, rng=0)
    >>> posterior([0, 2**0.5]).round(6)
    array([1., 2.])
    """
    model = _read_model(log_likelihood, gradient, prior_mean, prior_covariance)
    tol, max_degree = (
        _checks.number(tol, "tol", strict=True),
        _checks.count(max_degree, "max_degree"),
    )
    samples, random, dims = _checks.count(samples, "samples"), generator(rng), len(model.mean)

    least = math.inf
    known: dict[tuple[int, tuple[int, ...]], float] = {}
    for degree in range(1, max_degree + 1):
        if (count := count_terms(dims, degree)) > _MOST_TERMS:
            break
        size = max(samples, _SAMPLES_PER_TERM * count, 100)
        draws, weights = _wide_draws(size, dims, random)
        design = Design(draws, degree)
        if degree == 1:
            fitted = _fit_affine(model, design, weights)
        start = np.array([known.get(term, 0.0) for term in design.terms])
        fitted = _Fit(model, fitted, design, weights).flatten(start)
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


def _require_all_mass(model: _Model, log_evidence: float, draws: Floats) -> None:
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
) -> _Model:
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
    return _Model(log_likelihood, gradient, centre, np.linalg.cholesky(factor @ factor.T))


def _wide_draws(size: int, dims: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Draw weighted Gaussian points that reach into the tails, where polynomials stray."""
    width = 1 + 1 / math.sqrt(dims)
    draws = random.standard_normal((size, dims))
    draws[::2] *= width
    log_ratios = np.square(draws).sum(axis=1) * (1 - width**-2) / 2 - dims * math.log(width)
    weights = np.exp(-np.logaddexp(0, log_ratios))
    return draws, weights / weights.sum()


class _Fit:
    """T on fixed draws, as a function of the coefficients that follow an affine map."""

    def __init__(self, model: _Model, frame: _Map, design: Design, weights: Floats) -> None:
        self.model, self.frame, self.design, self.weights = model, frame, design, weights

    def values(self, coefficients: Floats) -> Floats:
        u, rest, _ = self.frame.on(self.design, coefficients)
        return self.model.log_density(u) + rest

    def jacobian(self, coefficients: Floats) -> Floats:
        u, _, outputs = self.frame.on(self.design, coefficients)
        slopes = self.model.slopes(u, self.frame.scale)
        return np.hstack(
            [
                slope[:, None] * output.value_jacobian + output.log_slope_jacobian
                for slope, output in zip(slopes.T, outputs, strict=True)
            ]
        )

    def raise_mean(self, start: Floats, steps: int) -> Floats:
        """Lower the KL divergence from the posterior, which is the log evidence less T's mean."""
        from scipy.optimize import minimize

        def objective(coefficients: Floats) -> tuple[float, Floats]:
            values = self.values(coefficients)
            if not np.isfinite(values).all():
                return math.inf, np.zeros_like(start)
            return -float(self.weights @ values), -self.weights @ self.jacobian(coefficients)

        options = {"maxiter": steps, "gtol": 1e-3, "ftol": 0}
        return np.asarray(
            minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
        )

    def flatten(self, start: Floats) -> _Map:
        """Minimise T's variance. Unlike its mean, that finds an exact map from any finite draws."""
        from scipy.optimize import least_squares

        def centred(array: Floats) -> Floats:
            return np.asarray((array - self.weights @ array).T * np.sqrt(self.weights)).T

        # Far from the posterior the variance has false minima, which the mean steers past.
        if self.design.degree > 1:
            start = self.raise_mean(start, 50)
        # A trial step may leave the range of the likelihood; it is then shortened.
        with np.errstate(invalid="ignore", over="ignore"):
            result = least_squares(
                lambda coefficients: centred(self.values(coefficients)),
                start,
                lambda coefficients: centred(self.jacobian(coefficients)),
                ftol=1e-3,
                max_nfev=50,
            )
        return _Map(self.frame.shift, self.frame.scale, self.design.degree, result.x)


def _fit_affine(model: _Model, design: Design, weights: Floats) -> _Map:
    """Fit a Gaussian, again and again in its own frame, so that a narrow one is well scaled."""
    dims = design.points.shape[1]
    zeros = np.zeros(len(design.terms))
    frame = _Map(np.zeros(dims), np.eye(dims), 1, zeros)
    first = model.log_density(design.points)
    _checks.refuse(first, ~np.isfinite(first), "log_likelihood", "must be finite under the prior")
    for _ in range(_AFFINE_ROUNDS):
        coefficients = _Fit(model, frame, design, weights).raise_mean(zeros, 30)
        step = _Map(np.zeros(dims), np.eye(dims), 1, coefficients)
        images = step(np.eye(dims + 1, dims))[0]
        shift, scale = images[-1], (images[:-1] - images[-1]).T
        frame = _Map(frame.shift + frame.scale @ shift, frame.scale @ scale, 1, zeros)
        if np.abs(coefficients).max() < 0.1:
            break
    return frame
