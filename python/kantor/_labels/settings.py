"""The options of the loss, checked."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kantor import _checks
from kantor._arrays import FLOAT64
from kantor._problem import Problem, Relax, Tolerance

LINKS = ("softmax", "sigmoid", "exp")


@dataclass(frozen=True, slots=True)
class Settings:
    """What defines the loss of one example, besides the cost."""

    #: Zero for the exact loss.
    epsilon: float
    #: Infinite where the marginal is a constraint.
    relax: tuple[float, float]
    link: str
    tol: float
    #: Zero for as many as the process may use.
    threads: int

    @classmethod
    def read(
        cls,
        epsilon: float | None,
        relax: Relax = None,
        link: str | None = None,
        tol: Tolerance = "auto",
        threads: int | None = None,
        dtype: np.dtype[Any] = FLOAT64,
    ) -> Settings:
        """Check the options as the solvers do, and fill in the defaults."""
        if tol is None:
            raise TypeError("tol must be a real number or 'auto', got None")
        is_plain = epsilon is None and relax is None and link is None and threads is None
        if is_plain and isinstance(tol, str) and tol == "auto":
            return _DEFAULTS
        problem = Problem((), 1, 1, 0.0)
        problem.set_options(None, threads, False)
        problem.set_entropy(epsilon, relax, tol, None, dtype)
        if link is None:
            link = "sigmoid" if problem.is_relaxed else "softmax"
        if _checks.choice(link, "link", LINKS) != "softmax" and not problem.is_relaxed:
            raise ValueError(f"link={link!r} needs relax; without it the masses must sum to 1")
        if (entropy := problem.entropy) is None:
            return replace(_DEFAULTS, threads=problem.threads)
        return cls(entropy.epsilon, entropy.relax, link, entropy.tol, problem.threads)

    @property
    def is_relaxed(self) -> bool:
        """Whether the two sides may differ in total."""
        return min(self.relax) < math.inf


_DEFAULTS = Settings(0.0, (math.inf, math.inf), "softmax", 0.0, 0)


def integer(value: object, name: str) -> int:
    """Return an integer of either sign."""
    if isinstance(value, bool) or not isinstance(value, int | numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    return int(value)
