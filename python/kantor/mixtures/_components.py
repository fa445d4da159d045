"""Distributions on a line, with log densities that stay precise far from the origin."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Floats

#: A position, as the nearest double and what that leaves over. Such pairs sort as their sums do.
Place: TypeAlias = tuple[Any, Any]
LogDensity: TypeAlias = Callable[[Floats], Floats]

# SciPy takes the logarithm of the Laplace density, which underflows 745 scales from its centre.
LOG_DENSITIES: dict[str, LogDensity] = {
    "norm": lambda z: -z * z / 2 - math.log(2 * math.pi) / 2,
    "laplace": lambda z: -np.abs(z) - math.log(2),
}


def between(start: Place, end: Place) -> Any:
    """Return how far `end` lies beyond `start`."""
    return (end[0] - start[0]) + (end[1] - start[1])


@dataclass
class Component:
    """The distribution of ``loc + scale * z``. A discrete one is a step on each ``[z, z + 1)``."""

    log_standard: LogDensity
    loc: float = 0.0
    scale: float = 1.0
    #: The ends of the support, in z.
    support: tuple[float, float] = (-math.inf, math.inf)
    #: Where in z the density may be concentrated or may have a kink, besides those ends.
    landmarks: tuple[float, ...] = (0.0,)
    #: The width of the bulk, in z.
    spread: float = 1.0
    is_discrete: bool = False
    #: Whether a density of zero within the support is real, and no underflow.
    has_gaps: bool = False
    #: For an end with a pole or a zero that z is too coarse to reach, the log density of the
    #: distance from that end.
    near_ends: dict[float, LogDensity] = field(default_factory=dict)

    @property
    def is_normal(self) -> bool:
        """Whether z is a standard normal variable."""
        return self.log_standard is LOG_DENSITIES["norm"]

    def place(self, z: float) -> Place:
        """Return ``loc + scale * z``, without the rounding of the sum."""
        total = self.loc + self.scale * z
        return total, math.fsum((self.loc, self.scale * z, -total)) if math.isfinite(z) else 0.0

    def anchors(self) -> list[Place]:
        """Return the places from which quadrature should start."""
        return [self.place(z) for z in (*self.support, *self.landmarks) if math.isfinite(z)]

    def covers(self, anchors: Place, directions: Floats) -> NDArray[np.bool_]:
        """Tell on which sides of anchors the support lies; its own ends are among them."""
        lower, upper = (between(self.place(end), anchors) for end in self.support)
        above, below = (lower >= 0) & (upper < 0), (lower > 0) & (upper <= 0)
        return np.asarray(np.where(directions > 0, above, below))

    def log_density(self, anchors: Place, offsets: Floats) -> Floats:
        """Evaluate at offsets from anchors, all of which are known to be in the support."""
        z = (between((self.loc, 0.0), anchors) + offsets) / self.scale
        if self.is_discrete:
            return self.log_standard(z)
        lower, upper = self.support
        result = self.log_standard(
            z.clip(math.nextafter(lower, upper), math.nextafter(upper, lower))
        )
        for end, log_density in self.near_ends.items():
            rest = np.abs(between(anchors, self.place(end)) - offsets) / self.scale
            is_near = rest < 0.01 * min(upper - lower, abs(end))
            result[is_near] = log_density(rest[is_near])
        return result - math.log(self.scale)


#: Components with positive weights, of total 1.
Density: TypeAlias = list[tuple[float, Component]]


def gaussian(mean: float, deviation: float) -> Component:
    """Return a normal distribution."""
    return Component(LOG_DENSITIES["norm"], mean, deviation)


def is_gaussian(density: Density) -> bool:
    """Tell a normal distribution whose variance a double holds."""
    (_, only), *others = density
    return only.is_normal and not others and 1e-150 < only.scale < 1e150
