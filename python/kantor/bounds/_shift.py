"""The distance between two domains, and how far its estimate can fall short."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kantor import _checks
from kantor._arrays import ArrayLike, Floats, polar
from kantor._clouds import refuse_large
from kantor._host import Given, finite_numbers
from kantor._solve import solve, solve_points
from kantor.bounds._bound import SLACK

Kernel: TypeAlias = Callable[[Floats, Floats], ArrayLike]

# A kernel takes about as long on all pairs of this many points as it takes to be called twice.
_BLOCK_POINTS = 300
# Relative to the kernel's greatest value, and enough for one that works in single precision.
_KERNEL_ROUNDING = 1e-5


def read_samples(X: ArrayLike, X_target: ArrayLike, name: str = "X") -> tuple[Floats, Floats]:
    """Return the source and the target as rows of doubles."""
    return Given(**{name: X, "X_target": X_target}).clouds(name, "X_target")


def check_diameter(diameter: float | None, seen: float) -> None:
    """Raise if the data contradict the diameter that is assumed."""
    if diameter is not None and seen > diameter * SLACK:
        raise ValueError(f"diameter is {diameter:g}, but two of the points lie {seen:g} apart")


@dataclass(frozen=True)
class Sampling:
    """What is known of the laws: a `diameter`, or the constant of their transport inequality."""

    diameter: float | None
    varsigma: float | None

    @classmethod
    def read(cls, diameter: object, varsigma: object) -> Sampling:
        """Check that exactly one is given."""
        if (diameter is None) == (varsigma is None):
            raise ValueError(
                "pass exactly one of diameter, for the bound that holds at every sample size, "
                "and varsigma, for the published one"
            )
        if varsigma is None:
            return cls(_checks.number(diameter, "diameter", strict=True), None)
        return cls(None, _checks.number(varsigma, "varsigma", strict=True))

    def error(self, rows: int, cols: int, delta: float) -> float:
        """Return what W1 exceeds its estimate by with probability at most `delta`."""
        if self.varsigma is not None:
            size = 1 / math.sqrt(rows) + 1 / math.sqrt(cols)
            return math.sqrt(-2 * math.log(delta) / self.varsigma) * size
        # Hoeffding's inequality for the optimal potential, whose range is at most the diameter.
        assert self.diameter is not None
        return self.diameter * math.sqrt(-math.log(delta) * (1 / rows + 1 / cols) / 2)


@dataclass(frozen=True)
class Geometry:
    """The cost, and the `factor` by which W1 under it bounds a change in risk."""

    kernel: Kernel | None
    factor: float

    @classmethod
    def read(cls, kernel: Kernel | None, lipschitz: object) -> Geometry:
        """Check that exactly one is given."""
        if (kernel is None) == (lipschitz is None):
            raise ValueError(
                "pass exactly one of kernel, whose unit ball holds the losses, and lipschitz, the "
                "constant of the hypotheses"
            )
        if kernel is None:
            return cls(None, 2 * _checks.number(lipschitz, "lipschitz"))
        if not callable(kernel):
            raise TypeError(f"kernel must be a function of two arrays of points, got {kernel!r}")
        return cls(kernel, 1.0)

    def distance(
        self, source: Floats, target: Floats, diameter: float | None, kappa: float = math.inf
    ) -> float:
        """Return the exact W1 between the samples."""
        if self.kernel is None:
            if diameter is not None:
                check_diameter(diameter, _breadth(np.concatenate([source, target])))
            return float(solve_points(source, target, p=1).cost)
        refuse_large(len(source), len(target), "kernel", "pass samples of X and X_target")
        own, between = self.products(source, target)
        if (largest := own.max()) > kappa * SLACK:
            raise ValueError(f"kappa is {kappa:g}, but the kernel reaches {largest:g}")
        # In eighths, which cannot overflow.
        cost = between * -0.25
        cost += own[: len(source), None] / 8
        cost += own[len(source) :] / 8
        if (least := float(cost.min())) < -_KERNEL_ROUNDING * largest:
            raise ValueError(
                "kernel must be positive semidefinite, but it puts two of the points at a squared "
                f"distance of {8 * least:g}"
            )
        np.sqrt(np.maximum(cost, 0, out=cost), out=cost)
        if diameter is not None:
            check_diameter(diameter, math.sqrt(8) * float(cost.max()))
        return math.sqrt(8) * float(solve(cost).cost)

    def gram(self, x: Floats, y: Floats) -> Floats:
        """Return the kernel between all pairs."""
        assert self.kernel is not None
        gram = finite_numbers(self.kernel(x, y), "kernel")
        if gram.shape != (len(x), len(y)):
            raise ValueError(f"kernel must return shape {(len(x), len(y))}, got {gram.shape}")
        return gram

    def products(self, source: Floats, target: Floats) -> tuple[Floats, Floats]:
        """Return the kernel between each point and itself, and between the two samples."""
        points = np.concatenate([source, target])
        if len(points) <= _BLOCK_POINTS:
            gram = self.gram(points, points)
            return gram.diagonal(), gram[: len(source), len(source) :]
        blocks = np.array_split(points, math.ceil(len(points) / _BLOCK_POINTS))
        own = np.concatenate([self.gram(block, block).diagonal().copy() for block in blocks])
        return own, self.gram(source, target)


def _breadth(points: Floats) -> float:
    """Return at least half of the diameter, by two sweeps to the farthest point."""
    halves = points / 2
    with np.errstate(over="ignore"):
        far = halves[polar(halves - halves[0])[0].argmax()]
        return 2 * float(polar(halves - far)[0].max())
