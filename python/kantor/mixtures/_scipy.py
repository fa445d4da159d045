"""The distributions of ``scipy.stats``, read as components for quadrature."""

from __future__ import annotations

import itertools
import math
from functools import partial
from typing import Any

import numpy as np

from kantor._arrays import Floats
from kantor.mixtures._components import LOG_DENSITIES, Component, Density, LogDensity


def read_components(components: Any, name: str) -> list[Density]:
    """Read a sequence of SciPy distributions, or a frozen one with a vector of parameters."""
    if hasattr(components, "support"):
        return _read(components, name)
    if isinstance(components, str) or not np.iterable(components):
        raise TypeError(f"{name} must be scipy.stats distributions, got {components!r}")
    return [each for k, item in enumerate(components) for each in _read(item, f"{name}[{k}]")]


def _read(distribution: Any, name: str) -> list[Density]:
    from scipy import stats

    families = stats.rv_continuous, stats.rv_discrete
    if isinstance(distribution, families) and not distribution.shapes:
        return [_member(distribution, name)]
    if isinstance(family := getattr(distribution, "dist", None), families):
        # The one family whose parameter is itself a vector.
        if family.name == "poisson_binom":
            support, median = distribution.support(), distribution.median()
            return [[(1.0, _discrete(distribution.logpmf, support, median, name))]]
        keys = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
        given = dict(zip(keys, distribution.args, strict=False)) | distribution.kwds
        columns = np.broadcast_arrays(*(np.asarray(value, float) for value in given.values()), [0])
        if columns[0].ndim > 1:
            raise ValueError(f"{name} has parameters of shape {columns[0].shape}; at most one axis")
        rows = np.transpose(columns).tolist()
        return [_member(family, name, **dict(zip(given, row, strict=False))) for row in rows]
    if hasattr(distribution, "components") and hasattr(distribution, "icdf"):
        parts = zip(distribution.weights, distribution.components, strict=True)
        return [
            [
                (weight * share, component)
                for weight, part in parts
                if weight > 0
                for share, component in _read(part, name)[0]
            ]
        ]
    if hasattr(distribution, "icdf") and hasattr(distribution, "logpdf"):
        if np.ndim(median := distribution.median()):
            raise ValueError(f"{name} has arrays for parameters; pass a list of distributions")
        support = distribution.support()
        if hasattr(distribution, "pmf") and distribution.pmf(median) > 0:  # none in SciPy 1.15
            return [[(1.0, _discrete(distribution.logpmf, support, median, name))]]
        return [[(1.0, _continuous(distribution.logpdf, support, distribution.icdf, name))]]
    raise TypeError(
        f"{name} must be a one-dimensional scipy.stats distribution with its parameters, such as "
        f"stats.laplace(0, 1); got {type(distribution).__name__}. A Gaussian mixture is "
        "(weights, means, covariances)"
    )


def _member(
    family: Any, name: str, loc: float = 0.0, scale: float = 1.0, **shapes: float
) -> Density:
    from scipy import stats

    if not (math.isfinite(loc) and 0 < scale < math.inf):
        raise ValueError(f"{name} needs a finite loc and a positive scale, got {loc} and {scale}")
    for known, log_density in LOG_DENSITIES.items():
        if type(family) is type(getattr(stats, known)):
            return [(1.0, Component(log_density, loc, scale))]
    if isinstance(family, stats.rv_histogram):
        return _bins(family, loc, scale)
    if type(family) is type(stats.vonmises) and family.name == "vonmises":
        if scale != 1 or not 0 <= shapes["kappa"] < math.inf:
            raise ValueError(f"{name} is on the circle, and needs scale 1 and a finite kappa >= 0")
        return [(1.0, _on_circle(partial(family.logpdf, **shapes), shapes["kappa"], loc))]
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
        if type(family) is type(stats.beta):
            component.near_ends[1.0] = partial(family.logpdf, a=shapes["b"], b=shapes["a"])
    component.loc, component.scale = loc, scale
    return [(1.0, component)]


def _bins(histogram: Any, loc: float, scale: float) -> Density:
    """Read a histogram as a mixture of uniform distributions, so that no bin is stepped over."""
    bins = []
    for lower, upper in itertools.pairwise(histogram._hbins.tolist()):
        width = upper - lower
        if (height := histogram.pdf(lower + width / 2)) > 0:
            flat = partial(np.full_like, fill_value=-math.log(width))
            bins.append((height * width, Component(flat, loc, scale, (lower, upper), (), width)))
    return bins


def _on_circle(log_density: LogDensity, concentration: float, mode: float) -> Component:
    """Keep the one period of a von Mises density in which SciPy draws its samples."""
    return Component(
        lambda z: log_density(z - mode),
        support=(-math.pi, math.pi),
        landmarks=(math.remainder(mode, math.tau),),
        spread=(1 + concentration) ** -0.5,
    )


def _continuous(log_density: LogDensity, support: Any, quantile: Any, name: str) -> Component:
    low, median, high = map(float, quantile(np.array([0.25, 0.5, 0.75])))
    if not math.isfinite(high - low):
        raise ValueError(f"{name} has invalid parameters")
    lower, upper = map(float, support)
    # Many families have a kink or a pole at zero.
    landmarks = (median, 0.0) if lower < 0 < upper else (median,)
    result = Component(
        log_density, support=(lower, upper), landmarks=landmarks, spread=high - low or 1
    )
    for end, inward in ((lower, 1), (upper, -1)):
        if 0 < abs(end) < math.inf and (law := _power_law(log_density, end, inward)):
            result.near_ends[end] = law
    return result


def _power_law(log_density: LogDensity, end: float, inward: int) -> LogDensity | None:
    """Return the log density of the distance from an end, if it is a power of that distance."""
    steps = np.ldexp(1.0, math.frexp(end)[1] - np.array([23, 25, 27]))
    with np.errstate(all="ignore"):
        coarse, fine = np.diff(log_density(end + inward * steps)) / np.diff(np.log(steps))
        if not abs(fine - coarse) < 1e-5 * abs(fine):
            return None
    # Richardson's extrapolation removes the error that is linear in the step.
    power = fine + (fine - coarse) / 3

    def near_end(distances: Floats) -> Floats:
        z = end + inward * np.maximum(distances, steps[-1])
        return np.asarray(log_density(z) + power * np.log(distances / np.abs(z - end)))

    return near_end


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
