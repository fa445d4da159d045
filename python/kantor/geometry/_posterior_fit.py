"""Fitting a map from the prior to the posterior (El Moselhy and Marzouk 2012).

If f pushes the standard Gaussian to the posterior, then
``T(z) = log likelihood(f(z)) + log prior(f(z)) + log det Df(z) - log N(z)`` is the log evidence
at every z. So f is fitted by making T constant.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from kantor import _arrays, _checks
from kantor._arrays import ArrayLike, Floats
from kantor._errors import ConvergenceError
from kantor.geometry._triangular import Design

Function: TypeAlias = Callable[[Floats], ArrayLike]

_AFFINE_ROUNDS = 10
_BLOCK = 4096


@dataclass(frozen=True)
class Model:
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
        """Return the parameters that u stands for."""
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
class Map:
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


class Fit:
    """T on fixed draws, as a function of the coefficients that follow an affine map."""

    def __init__(self, model: Model, frame: Map, design: Design, weights: Floats) -> None:
        self.model, self.frame, self.design, self.weights = model, frame, design, weights

    def values(self, coefficients: Floats) -> Floats:
        """Return T at each draw."""
        u, rest, _ = self.frame.on(self.design, coefficients)
        return self.model.log_density(u) + rest

    def jacobian(self, coefficients: Floats) -> Floats:
        """Differentiate that in the coefficients."""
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

    def flatten(self, start: Floats) -> Map:
        """Minimise T's variance. Unlike its mean, that finds an exact map from any finite draws."""
        from scipy.optimize import least_squares

        def centred(array: Floats) -> Floats:
            return np.asarray((array - self.weights @ array).T * np.sqrt(self.weights)).T

        # Far from the posterior the variance has false minima, which the mean steers past.
        if self.design.degree > 1:
            start = self.raise_mean(start, 50)
        if not np.isfinite(self.values(start)).all():
            raise ConvergenceError(
                "log_likelihood is not finite under the best map found; reparametrise the model"
            )
        # A trial step may leave the range of the likelihood; it is then shortened.
        result = least_squares(
            lambda coefficients: centred(self.values(coefficients)),
            start,
            lambda coefficients: centred(self.jacobian(coefficients)),
            ftol=1e-3,
            max_nfev=50,
        )
        return Map(self.frame.shift, self.frame.scale, self.design.degree, result.x)


def fit_affine(model: Model, design: Design, weights: Floats) -> Map:
    """Fit a Gaussian, again and again in its own frame, so that a narrow one is well scaled."""
    dims = design.points.shape[1]
    zeros = np.zeros(len(design.terms))
    frame = Map(np.zeros(dims), np.eye(dims), 1, zeros)
    first = model.log_density(design.points)
    _checks.refuse(first, ~np.isfinite(first), "log_likelihood", "must be finite under the prior")
    for _ in range(_AFFINE_ROUNDS):
        coefficients = Fit(model, frame, design, weights).raise_mean(zeros, 30)
        step = Map(np.zeros(dims), np.eye(dims), 1, coefficients)
        images = step(np.eye(dims + 1, dims))[0]
        shift, scale = images[-1], (images[:-1] - images[-1]).T
        frame = Map(frame.shift + frame.scale @ shift, frame.scale @ scale, 1, zeros)
        if np.abs(coefficients).max() < 0.1:
            break
    return frame
