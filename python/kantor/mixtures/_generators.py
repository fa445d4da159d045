"""The convex functions phi of f-divergences, as integrands ``f phi(g / f)`` kept in range."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from kantor._arrays import Floats

Divergence: TypeAlias = str | Callable[[Any], Any]


class Generator:
    """An f-divergence. A multiple of ``u - 1``, which integrates to zero, may be added to phi."""

    #: The integrand over the greater density, where g is zero and where f is.
    limits: tuple[float, float]
    #: Whether that can grow as a power of the ratio, and so outweigh any decay of the densities.
    is_steep = False

    def terms(self, top: Floats, log_ratio: Floats) -> Floats:
        """Return the integrand, given the log of the greater density and a finite ``log(g / f)``.

        It is NaN where it cannot be known.
        """
        raise NotImplementedError


class Hellinger(Generator):
    """``(sqrt(u) - 1) ** 2 / 2``."""

    limits = 0.5, 0.5

    def terms(self, top: Floats, log_ratio: Floats) -> Floats:
        return np.asarray(np.exp(top) * np.expm1(-np.abs(log_ratio) / 2) ** 2 / 2)


class TotalVariation(Generator):
    """``abs(u - 1) / 2``."""

    limits = 0.5, 0.5

    def terms(self, top: Floats, log_ratio: Floats) -> Floats:
        return np.asarray(np.exp(top) * -np.expm1(-np.abs(log_ratio)) / 2)


class KullbackLeibler(Generator):
    """``u - 1 - log(u)``, which is never negative, so that nothing cancels."""

    limits = math.inf, 1.0

    def terms(self, top: Floats, log_ratio: Floats) -> Floats:
        size = np.abs(log_ratio)
        drop = np.expm1(-size)
        return np.asarray(
            np.exp(top) * np.where(log_ratio < 0, drop + size, -drop - size * (1 + drop))
        )


class Convex(Generator):
    """The caller's own function."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        u = np.exp(np.linspace(-6, 6, 49))
        values = self._phi(u)
        if not np.isfinite(values).all():
            raise ValueError("divergence must be finite for all positive ratios")
        slopes = np.diff(values) / np.diff(u)
        self._size = float(np.abs(values / np.maximum(u, 1))[16:33].max())
        if abs(values[24]) > 1e-12 * self._size:
            raise ValueError(f"divergence must be 0 at 1, got {values[24]:.6g}")
        if (np.diff(slopes) < -1e-9 * (np.abs(slopes[1:]) + self._size)).any():
            raise ValueError("divergence must be a convex function")
        # Less its tangent at 1 the function has one sign, so that nothing cancels.
        below, above = self._phi(np.array([1 - 2.0**-17, 1 + 2.0**-17]))
        self._slope = float(above - below) * 2.0**16
        self._tails = [_Tail(self._profile, sign, self._size) for sign in (-1, 1)]
        self.limits = self._tails[0].limit + self._slope, self._tails[1].limit - self._slope
        self.is_steep = any(tail.rate > 0 for tail in self._tails)

    def _phi(self, u: Floats) -> Floats:
        try:
            with np.errstate(all="ignore"):
                return np.asarray(self._function(u), dtype=np.float64).reshape(u.shape)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"divergence must map an array of ratios to an array of numbers: {error}"
            ) from error

    def _profile(self, log_ratio: Floats) -> Floats:
        u = np.exp(log_ratio.ravel())
        return (self._phi(u) / np.maximum(u, 1)).reshape(log_ratio.shape)

    def terms(self, top: Floats, log_ratio: Floats) -> Floats:
        below, above = self._tails
        density = np.exp(top)
        result = density * self._profile(log_ratio.clip(-below.start, above.start))
        for tail, size in ((below, -log_ratio), (above, log_ratio)):
            is_beyond = size > tail.start
            result[is_beyond] += tail.growth(top[is_beyond], size[is_beyond] - tail.start)
        difference = density * np.sign(log_ratio) * -np.expm1(-np.abs(log_ratio))
        return np.asarray(result - self._slope * difference)


class _Tail:
    """Continues ``phi(u) / max(u, 1)`` to ratios u that no double holds.

    Far from 1, the usual functions are a constant plus a multiple of ``log(u)`` or of a power of u.
    Three samples fit that form, and a fourth tests it.
    """

    def __init__(self, profile: Callable[[Floats], Floats], sign: int, size: float) -> None:
        for self.start in (150.0, 40.0, 6.0):
            step = self.start / 8
            samples = profile(sign * (self.start - step * np.arange(3.0, -1, -1)))
            if np.isfinite(samples).all():
                break
        first, second, third = np.diff(samples).tolist()
        #: The derivative in ``abs(log(u))`` is ``slope * exp(rate * (abs(log(u)) - start))``.
        self.slope, self.rate = 0.0, 0.0
        self.limit = float(samples[-1])
        if abs(third) <= 1e-11 * (size + abs(self.limit)):
            return
        factor = third / second if second else math.nan
        if not (factor > 0 and math.isclose(first * factor, second, rel_tol=1e-7)):
            self.slope, self.limit = math.nan, math.inf if factor > 1 else math.nan
        elif math.isclose(factor, 1):
            self.slope, self.limit = third / step, math.inf
        else:
            self.rate = math.log(factor) / step
            self.slope = third * self.rate * factor / (factor - 1)
            self.limit = math.inf if factor > 1 else self.limit - self.slope / self.rate

    def growth(self, top: Floats, excess: Floats) -> Floats:
        """Return what the integrand gains over its value at the start of the tail."""
        if self.rate == 0:
            return np.asarray(self.slope * excess * np.exp(top))
        return np.asarray(self.slope / self.rate * (np.exp(top + self.rate * excess) - np.exp(top)))


_NAMED = {"hellinger": Hellinger(), "total_variation": TotalVariation(), "kl": KullbackLeibler()}


def generator_for(divergence: object) -> Generator:
    """Read the argument ``divergence``."""
    if callable(divergence):
        return Convex(divergence)
    if not isinstance(divergence, str) or divergence not in _NAMED:
        names = ", ".join(map(repr, _NAMED))
        raise ValueError(f"divergence must be one of {names} or a function, got {divergence!r}")
    return _NAMED[divergence]
