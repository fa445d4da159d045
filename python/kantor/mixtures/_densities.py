"""Two mixtures whose components have densities, and the divergences between those."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kantor import _arrays, _native
from kantor._arrays import Array, Floats
from kantor._gaussian import bures
from kantor._libraries import NUMPY
from kantor._operation import CORE_AXES, Shape, sum_to
from kantor.mixtures._closed_forms import Formula, total_variation
from kantor.mixtures._components import Density, gaussian, is_gaussian
from kantor.mixtures._generators import Generator, Hellinger, KullbackLeibler, TotalVariation
from kantor.mixtures._measures import GAUSSIAN_NAMES, check_entries, read_gaussians
from kantor.mixtures._quadrature import divergences
from kantor.mixtures._scipy import read_components

_SIDES = {"first": ("a", "x", "x_cov"), "second": ("b", "y", "y_cov")}


class Densities:
    """The arguments of `composite_distance` or `mixture_divergence`, on the host.

    Native code notices bad numbers as it reads them, so they are searched for only after it has.
    """

    def __init__(self, first: Any, second: Any, threads: object) -> None:
        self.names = dict(GAUSSIAN_NAMES)
        #: The components of each side that is not Gaussian.
        self.listed: dict[str, list[Density]] = {}
        mixtures = self._as_gaussians(first, "first"), self._as_gaussians(second, "second")
        self.inputs, self.problem = read_gaussians(*mixtures, threads, self.names)
        self.arrays = self.inputs.arrays
        if self.inputs.library is not NUMPY:
            self.arrays = {key: self._on_host(key) for key in self.arrays}
        self.arrays["x"], self.arrays["y"] = self.problem.clouds(self.arrays)[:2]
        self.dims = self.arrays["x"].shape[-1]
        #: The batch axes of the components, without those that only the weights have.
        self.batch: Shape = self.problem.batch and np.broadcast_shapes(
            *(self.arrays[key].shape[: -CORE_AXES[key]] for key in ("x", "x_cov", "y", "y_cov"))
        )

    def _as_gaussians(self, mixture: Any, side: str) -> Any:
        """Give SciPy distributions the form of Gaussians, as which other families only stand in."""
        if not (isinstance(mixture, tuple | list) and len(mixture) == 2):
            return mixture
        name = self.names[_SIDES[side][1]] = f"{side}.components"
        components = read_components(mixture[1], name)
        if not all(map(is_gaussian, components)):
            self.listed[side] = components
            return mixture[0], [0.0] * len(components), 1.0
        normals = [density[0][1] for density in components]
        means, variances = [each.loc for each in normals], [each.scale**2 for each in normals]
        return mixture[0], means, variances, "spherical"

    def _on_host(self, key: str) -> Array:
        array = self.inputs.arrays[key]
        if getattr(array, "requires_grad", False):
            raise TypeError(f"{self.names[key]} has no gradient under an f-divergence; detach it")
        if array is None or isinstance(array, np.ndarray):
            return array
        return self.inputs.library.to_numpy(array)

    def check(self) -> None:
        """Raise for a bad number, or a component that has weight and no density."""
        check_entries(self.arrays, self.names)
        for weights_key, _, key in _SIDES.values():
            given, name, weights = self.arrays[key], self.names[key], self.arrays[weights_key]
            if given.shape[-1] == 1:
                is_singular = (bures.variances(given, name) == 0).any(axis=-1)
            else:
                call = self.problem.weightless_call()
                factors = bures.factors(given, self.dims, self.inputs.precisions[name], name, call)
                is_singular = ~factors[..., -1].any(axis=-1)
            if (counts := is_singular & (True if weights is None else weights > 0)).any():
                index = np.argwhere(counts)[0].tolist()
                raise ValueError(f"{name} is singular at {index}, where a Gaussian has no density")

    def outward(self, values: Floats) -> Array:
        """Return results in the caller's library and width. Only what is infinite comes out so."""
        if self.inputs.dtype != values.dtype:
            _arrays.narrow_exactly(values[np.isfinite(values)], self.inputs.dtype, "the divergence")
            values = _arrays.cast(values, self.inputs.dtype)
        return self.inputs.library.outward(values)

    def _on_line(self, side: str) -> tuple[Floats, Floats]:
        """Return the means and deviations of Gaussians. Padding gets a deviation if it has none."""
        _, means, key = _SIDES[side]
        deviations = np.sqrt(_arrays.as_float64(self.arrays[key][..., 0, 0]))
        return self.arrays[means][..., 0], deviations + (deviations == 0)

    def _components(self, side: str, batch: Shape, index: Shape) -> list[Density]:
        if side in self.listed:
            return self.listed[side]
        parts = self._on_line(side)
        shape = (*batch, parts[0].shape[-1])
        means, deviations = (np.broadcast_to(part, shape)[index].tolist() for part in parts)
        return [[(1.0, each)] for each in map(gaussian, means, deviations)]

    def between_components(self, generator: Generator) -> Floats:
        """Return the divergence of each component of the first mixture from each of the second."""
        if not self.listed:
            if isinstance(generator, Hellinger):
                return self._closed_form(Formula.HELLINGER)
            if isinstance(generator, KullbackLeibler):
                return self._closed_form(Formula.KL)
            if self.dims > 1:
                separations = self._closed_form(Formula.SEPARATION)
                return _by_separation(self._without_padding(separations), generator)
        self.check()
        if not self.listed and isinstance(generator, TotalVariation):
            return _total_variation(*self._on_line("first"), *self._on_line("second"))
        cost = np.empty((*self.batch, self.problem.rows, self.problem.cols))
        for index in np.ndindex(self.batch):
            firsts, seconds = (self._components(side, self.batch, index) for side in _SIDES)
            cost[index] = divergences(firsts, seconds, generator)
        return cost

    def _closed_form(self, formula: Formula) -> Floats:
        sides = self._native_side("x", "x_cov", "y_cov"), self._native_side("y", "y_cov", "x_cov")
        call = self.problem.weightless_call(self.batch)
        values, are_finite = _native.gaussian_divergences(*sides, formula, call)
        if are_finite:
            return values
        self.check()
        values = self._without_padding(values)
        if np.isnan(values).any():
            names = " or ".join(self.names[key] for key in ("x_cov", "y_cov"))
            raise ValueError(f"{names} is singular to rounding, where a Gaussian has no density")
        # Between Gaussians KL is never truly infinite.
        if formula is Formula.KL:
            _arrays.narrow_exactly(values, _arrays.FLOAT64, "the divergence")
        return values

    def _native_side(self, means: str, key: str, other: str) -> tuple[Floats, Floats, float]:
        """Return the means, a row for each covariance, and the tolerance of those.

        The rows are variances if both sides have nothing more, and else flat matrices.
        """
        given, name, dims = _arrays.as_float64(self.arrays[key]), self.names[key], self.dims
        if given.shape[-1] == self.arrays[other].shape[-1] == 1:
            rows = given[..., 0] * np.ones(dims)
        else:
            if given.shape[-1] == 1:
                given = bures.variances(given, name)[..., None] * np.eye(dims)
            rows = given.reshape(*given.shape[:-2], dims * dims)
        return self.arrays[means], rows, bures.tolerance(dims, self.inputs.precisions[name])

    def _without_padding(self, pairs: Floats) -> Floats:
        """Put zeros for the pairs that no plan can use, so that those cause no error."""
        a, b = (np.ones(1) if self.arrays[key] is None else self.arrays[key] for key in "ab")
        are_weighted = (a[..., :, None] > 0) & (b[..., None, :] > 0)
        uses = np.broadcast_to(are_weighted, np.broadcast_shapes(are_weighted.shape, pairs.shape))
        return np.where(sum_to(uses, pairs.shape), pairs, 0.0)

    def between_mixtures(self, generator: Generator) -> Floats:
        """Return the divergence between the mixture densities."""
        self.check()
        if self.problem.rows == self.problem.cols == 1:
            return np.broadcast_to(
                self.between_components(generator)[..., 0, 0], self.problem.batch
            ).copy()
        if self.dims > 1:
            raise ValueError(
                f"first and second must be mixtures on a line, got {self.dims} coordinates; "
                "composite_distance bounds their divergence from above"
            )
        result = np.empty(self.problem.batch)
        for index in np.ndindex(result.shape):
            first, second = (self._density(side, index) for side in _SIDES)
            result[index] = divergences([first], [second], generator)[0, 0]
        return result

    def _density(self, side: str, index: Shape) -> Density:
        batch = self.problem.batch
        components = self._components(side, batch, index)
        given = self.arrays[_SIDES[side][0]]
        weights = np.broadcast_to(1 if given is None else given, (*batch, len(components)))[index]
        weights = _arrays.as_float64(weights) / weights.max()
        shares = (weights / math.fsum(weights)).tolist()
        return [
            (share * weight, each)
            for share, density in zip(shares, components, strict=True)
            for weight, each in density
            if share * weight > 0
        ]


def _total_variation(x: Floats, f: Floats, y: Floats, g: Floats) -> Floats:
    """Between all pairs of Gaussians on a line, given their means and deviations."""
    f, g = f[..., :, None], g[..., None, :]
    wider = np.maximum(f, g)
    with np.errstate(over="ignore"):
        shift = np.abs(x[..., :, None] - y[..., None, :]) / wider
    return total_variation(shift, np.minimum(f, g) / wider)


def _by_separation(separations: Floats, generator: Generator) -> Floats:
    """Gaussians of one covariance differ along one line only, where they are unit normals."""
    if (separations < 0).any():
        raise ValueError(
            "divergence must be 'hellinger' or 'kl' between Gaussians whose covariances differ in "
            "more than one dimension; no other has a closed form"
        )
    if isinstance(generator, TotalVariation):
        return total_variation(separations, 1.0)
    shifted = [[(1.0, gaussian(shift, 1.0))] for shift in separations.ravel().tolist()]
    return divergences([[(1.0, gaussian(0.0, 1.0))]], shifted, generator).reshape(separations.shape)
