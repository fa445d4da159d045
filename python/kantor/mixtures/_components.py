"""Distributions on a line, with log densities that stay precise far from the origin."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Floats

#: A position, as the nearest double and what that leaves over. Such pairs sort as their sums do.
Place: TypeAlias = tuple[Any, Any]
LogDensity: TypeAlias = Callable[[Floats], Floats]

# SciPy takes the logarithm of the Laplace density, which underflows 745 scales from its centre.
_LOG_DENSITIES: dict[str, LogDensity] = {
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
    #: The log density of ``support[1] - z``, if that end has a pole that z is too coarse to reach.
    log_reflected: LogDensity | None = None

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
        if self.log_reflected is not None:
            rest = (between(anchors, self.place(upper)) - offsets) / self.scale
            is_near = rest < 0.01
            result[is_near] = self.log_reflected(rest[is_near])
        return result - math.log(self.scale)


def gaussian(mean: float, deviation: float) -> Component:
    """Return a normal distribution."""
    return Component(_LOG_DENSITIES["norm"], mean, deviation)


def is_gaussian(component: Component) -> bool:
    """Tell a normal distribution whose variance a double holds."""
    return component.log_standard is _LOG_DENSITIES["norm"] and 1e-150 < component.scale < 1e150


def read_components(components: Any, name: str) -> list[Component]:
    """Read a sequence of SciPy distributions, or a frozen one with a vector of parameters."""
    if hasattr(components, "support"):
        return _read(components, name)
    if isinstance(components, str) or not np.iterable(components):
        raise TypeError(f"{name} must be scipy.stats distributions, got {components!r}")
    return [each for k, item in enumerate(components) for each in _read(item, f"{name}[{k}]")]


def _read(distribution: Any, name: str) -> list[Component]:
    from scipy import stats

    families = stats.rv_continuous, stats.rv_discrete
    if isinstance(distribution, families) and not distribution.shapes:
        return [_member(distribution, name)]
    if isinstance(family := getattr(distribution, "dist", None), families):
        # The one family whose parameter is itself a vector.
        if family.name == "poisson_binom":
            return [
                _discrete(distribution.logpmf, distribution.support(), distribution.median(), name)
            ]
        keys = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
        given = dict(zip(keys, distribution.args, strict=False)) | distribution.kwds
        columns = np.broadcast_arrays(*(np.asarray(value, float) for value in given.values()), [0])
        if columns[0].ndim > 1:
            raise ValueError(f"{name} has parameters of shape {columns[0].shape}; at most one axis")
        rows = np.transpose(columns).tolist()
        return [_member(family, name, **dict(zip(given, row, strict=False))) for row in rows]
    if hasattr(distribution, "icdf") and hasattr(distribution, "logpmf"):
        if np.ndim(median := distribution.median()):
            raise ValueError(f"{name} has arrays for parameters; pass a list of distributions")
        if distribution.pmf(median) > 0:
            return [_discrete(distribution.logpmf, distribution.support(), median, name)]
        return [_continuous(distribution.logpdf, distribution.support(), distribution.icdf, name)]
    raise TypeError(
        f"{name} must be a one-dimensional scipy.stats distribution with its parameters, such as "
        f"stats.laplace(0, 1); got {type(distribution).__name__}. A Gaussian mixture is "
        "(weights, means, covariances)"
    )


def _member(
    family: Any, name: str, loc: float = 0.0, scale: float = 1.0, **shapes: float
) -> Component:
    from scipy import stats

    if not (math.isfinite(loc) and 0 < scale < math.inf):
        raise ValueError(f"{name} needs a finite loc and a positive scale, got {loc} and {scale}")
    for known, log_density in _LOG_DENSITIES.items():
        if type(family) is type(getattr(stats, known)):
            return Component(log_density, loc, scale)
    support = family.support(**shapes)
    if isinstance(family, stats.rv_discrete):
        # A table of values has gaps, and each of its values is a landmark.
        values = getattr(family, "xk", ())
        if loc % 1 or np.any(np.mod(values, 1)):
            raise ValueError(f"{name} is discrete, and must then take integer values")
        component = _discrete(
            partial(family.logpmf, **shapes), support, family.median(**shapes), name
        )
        component.landmarks += tuple(map(float, values))
        component.has_gaps = len(values) > 0
    else:
        quantile = partial(family.ppf, **shapes)
        component = _continuous(partial(family.logpdf, **shapes), support, quantile, name)
        component.has_gaps = isinstance(family, stats.rv_histogram)
        if type(family) is type(stats.beta):
            component.log_reflected = partial(family.logpdf, a=shapes["b"], b=shapes["a"])
    component.loc, component.scale = loc, scale
    return component


def _continuous(log_density: LogDensity, support: Any, quantile: Any, name: str) -> Component:
    low, median, high = map(float, quantile(np.array([0.25, 0.5, 0.75])))
    if not math.isfinite(high - low):
        raise ValueError(f"{name} has invalid parameters")
    lower, upper = map(float, support)
    # Many families have a kink or a pole at zero.
    landmarks = (median, 0.0) if lower < 0 < upper else (median,)
    return Component(
        log_density, support=(lower, upper), landmarks=landmarks, spread=high - low or 1
    )


def _discrete(log_mass: LogDensity, support: Any, median: float, name: str) -> Component:
    if not math.isfinite(median):
        raise ValueError(f"{name} has invalid parameters")
    lower, upper = map(float, support)
    # SciPy gives a point mass, such as a Poisson of rate zero, the support of its family.
    if np.array_equal(log_mass(median + np.array([-1.0, 0.0, 1.0])), [-np.inf, 0, -np.inf]):
        lower = upper = float(median)
    return Component(
        log_mass, support=(lower, upper + 1), landmarks=(float(median),), is_discrete=True
    )
