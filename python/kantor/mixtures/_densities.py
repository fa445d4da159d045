"""Two mixtures whose components have densities, and the divergences between those."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kantor import _arrays
from kantor._arrays import Array, Floats
from kantor._gaussian import bures
from kantor._operation import Shape, sum_to
from kantor.mixtures import _closed_forms
from kantor.mixtures._closed_forms import Normals, all_pairs
from kantor.mixtures._components import Density, gaussian, is_gaussian
from kantor.mixtures._generators import Generator, Hellinger, KullbackLeibler, TotalVariation
from kantor.mixtures._measures import GAUSSIAN_NAMES, check_entries, read_gaussians
from kantor.mixtures._quadrature import divergences
from kantor.mixtures._scipy import read_components

_SIDES = {"first": ("a", "x", "x_cov"), "second": ("b", "y", "y_cov")}


class Densities:
    """The arguments of `composite_distance` or `mixture_divergence`, checked and on the host."""

    def __init__(self, first: Any, second: Any, threads: object) -> None:
        self.names = dict(GAUSSIAN_NAMES)
        #: The components of each side that is not Gaussian.
        self.listed: dict[str, list[Density]] = {}
        mixtures = self._as_gaussians(first, "first"), self._as_gaussians(second, "second")
        self.inputs, self.problem = read_gaussians(*mixtures, threads, self.names)
        self.arrays = {key: self._on_host(key) for key in self.inputs.arrays}
        check_entries(self.arrays, self.names)
        self.arrays["x"], self.arrays["y"] = self.problem.clouds(self.arrays)[:2]
        self.dims = self.arrays["x"].shape[-1]
        self.normals = {side: self._normals(*keys) for side, keys in _SIDES.items()}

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

    def _normals(self, weights_key: str, means_key: str, key: str) -> Normals:
        means, given, name = self.arrays[means_key], self.arrays[key], self.names[key]
        if all(self.arrays[each].shape[-1] == 1 for each in ("x_cov", "y_cov")):
            covariances = (bures.variances(given, name) * np.ones(self.dims))[..., None, None]
            is_singular = (covariances == 0).any(axis=(-3, -2, -1))
            means = means[..., None, None]
        else:
            call = self.problem.weightless_call()
            factors = bures.factors(given, self.dims, self.inputs.precisions[name], name, call)
            is_singular = ~factors[..., -1].any(axis=-1)
            given = _arrays.as_float64(given)
            matrices = (
                given * np.eye(self.dims) if given.shape[-1] == 1 else given / 2 + given.mT / 2
            )
            covariances, means = matrices[..., None, :, :], means[..., None, :, None]
        if is_singular.any():
            weights = self.arrays[weights_key]
            if (counts := is_singular & (True if weights is None else weights > 0)).any():
                index = np.argwhere(counts)[0].tolist()
                raise ValueError(f"{name} is singular at {index}, where a Gaussian has no density")
            # Padding may hold anything.
            covariances[is_singular] = np.eye(covariances.shape[-1])
        parts = means, covariances, np.linalg.cholesky(covariances)
        stack = np.broadcast_shapes(means.shape[:-2], covariances.shape[:-2])
        return Normals(*(np.broadcast_to(part, (*stack, *part.shape[-2:])) for part in parts))

    def outward(self, values: Floats) -> Array:
        """Return results in the caller's library and width. Only what is infinite comes out so."""
        _arrays.narrow_exactly(values[np.isfinite(values)], self.inputs.dtype, "the divergence")
        return self.inputs.library.outward(_arrays.cast(values, self.inputs.dtype))

    def _components(self, side: str, batch: Shape, index: Shape) -> list[Density]:
        if side in self.listed:
            return self.listed[side]
        means, deviations = (
            np.broadcast_to(part, (*batch, *part.shape[-4:]))[index].ravel().tolist()
            for part in (self.normals[side].means, self.normals[side].factors)
        )
        return [[(1.0, each)] for each in map(gaussian, means, deviations)]

    def between_components(self, generator: Generator) -> Floats:
        """Return the divergence of each component of the first mixture from each of the second."""
        first, second = self.normals.values()
        if not self.listed:
            if isinstance(generator, Hellinger):
                return all_pairs(_closed_forms.hellinger, first, second)
            if isinstance(generator, KullbackLeibler):
                cost = self._without_padding(_closed_forms.kl_matrix(first, second))
                # Between Gaussians it is never truly infinite.
                return np.asarray(_arrays.narrow_exactly(cost, _arrays.FLOAT64, "the divergence"))
            if self.dims > 1:
                separations = all_pairs(_closed_forms.separation, first, second)
                return _by_separation(self._without_padding(separations), generator)
            if isinstance(generator, TotalVariation):
                return all_pairs(_total_variation, first, second)

        batch = np.broadcast_shapes(first.means.shape[:-4], second.means.shape[:-4])
        cost = np.empty((*batch, self.problem.rows, self.problem.cols))
        for index in np.ndindex(batch):
            firsts, seconds = (self._components(side, batch, index) for side in _SIDES)
            cost[index] = divergences(firsts, seconds, generator)
        return cost

    def _without_padding(self, pairs: Floats) -> Floats:
        """Put zeros for the pairs that no plan can use, so that those cause no error."""
        a, b = (np.ones(1) if self.arrays[key] is None else self.arrays[key] for key in "ab")
        are_weighted = (a[..., :, None] > 0) & (b[..., None, :] > 0)
        uses = np.broadcast_to(are_weighted, np.broadcast_shapes(are_weighted.shape, pairs.shape))
        return np.where(sum_to(uses, pairs.shape), pairs, 0.0)

    def between_mixtures(self, generator: Generator) -> Floats:
        """Return the divergence between the mixture densities."""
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


def _total_variation(first: Normals, second: Normals) -> Floats:
    f, g = first.factors[..., 0, 0, 0], second.factors[..., 0, 0, 0]
    apart, wider = np.abs(first.means - second.means)[..., 0, 0, 0], np.maximum(f, g)
    return _closed_forms.total_variation(apart / wider, np.minimum(f, g) / wider)


def _by_separation(separations: Floats, generator: Generator) -> Floats:
    """Gaussians of one covariance differ along one line only, where they are unit normals."""
    if np.isnan(separations).any():
        raise ValueError(
            "divergence must be 'hellinger' or 'kl' between Gaussians whose covariances differ in "
            "more than one dimension; no other has a closed form"
        )
    if isinstance(generator, TotalVariation):
        return _closed_forms.total_variation(separations, 1.0)
    shifted = [[(1.0, gaussian(shift, 1.0))] for shift in separations.ravel().tolist()]
    return divergences([[(1.0, gaussian(0.0, 1.0))]], shifted, generator).reshape(separations.shape)
