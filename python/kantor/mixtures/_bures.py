"""The Wasserstein distance between two Gaussians, which needs no plan."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from kantor import _arrays, _checks, _native
from kantor._arrays import Array, ArrayLike, Floats
from kantor._gaussian import alignment, bures
from kantor._host import native_call
from kantor._libraries import Inputs, untraced
from kantor._operation import CORE_AXES, Arrays, Operation, Shape, Spec, Values, sum_to

_MEANS = ("first_mean", "second_mean")
_COVARIANCES = ("first_covariance", "second_covariance")


@untraced
def bures_wasserstein(
    first_mean: ArrayLike,
    first_covariance: ArrayLike,
    second_mean: ArrayLike,
    second_covariance: ArrayLike,
    *,
    threads: int | None = None,
) -> Array:
    """Compute the 2-Wasserstein distance, root taken, between two Gaussians.

    Parameters
    ----------
    first_mean, second_mean
        Shape ``(..., d)``.
    first_covariance, second_covariance
        Shape ``(..., d, d)``, symmetric and positive semidefinite. Leading axes are a batch, and
        broadcast over all four arguments. On a line, scalars serve for means and variances.
    threads
        As for `kantor.solve`.

    Examples
    --------
    >>> from kantor import mixtures
    >>> float(mixtures.bures_wasserstein([0, 0], [[9, 0], [0, 0]], [0, 0], [[0, 0], [0, 16]]))
    5.0
    """
    inputs = Inputs(
        first_mean=first_mean,
        first_covariance=first_covariance,
        second_mean=second_mean,
        second_covariance=second_covariance,
    )
    return inputs.library.value(_Distance(inputs, threads), inputs.arrays)


def _read_shapes(arrays: Arrays) -> tuple[Shape, int]:
    """Give scalars their axes, and return the batch and the number of coordinates."""
    batches = {}
    for name, array in arrays.items():
        if array is None:
            raise TypeError(f"{name} must be an array of real numbers, got None")
        if array.ndim > CORE_AXES[name]:
            batches[name] = tuple(array.shape[: -CORE_AXES[name]])
    for name in _MEANS:
        if arrays[name].ndim == 0:
            arrays[name] = arrays[name][None]
    dims, other = arrays["first_mean"].shape[-1], arrays["second_mean"].shape[-1]
    if _checks.size(dims, "first_mean", "coordinates") != other:
        raise ValueError(f"first_mean has {dims} coordinates and second_mean has {other}")
    for name in _COVARIANCES:
        if not (shape := arrays[name].shape):
            arrays[name] = arrays[name][None, None]
        elif shape[-2:] != (dims, dims):
            raise ValueError(f"the shape of {name} must end in {(dims, dims)}, got {tuple(shape)}")
    return _checks.broadcast(**batches) if batches else (), dims


class _Distance(Operation):
    """The state is each problem's gradients, which take little more time than its distance."""

    differentiable = (*_MEANS, *_COVARIANCES)
    differentiable_values = 1

    def __init__(self, inputs: Inputs, threads: int | None) -> None:
        self.batch, self.dims = _read_shapes(inputs.arrays)
        self.dtype = inputs.dtype
        self.precisions = inputs.precisions
        self.call = native_call(threads)

    def evaluate(self, arrays: Arrays) -> tuple[Values, Arrays]:
        x, y, f, g = self.read(arrays)
        distance = self.distance(x, y, alignment.distances(f, g, self.call))
        return [_arrays.narrow_exactly(distance, self.dtype, "the distance")], {}

    def forward(self, arrays: Arrays) -> tuple[Values, Arrays]:
        x, y, f, g = self.read(arrays)
        rotation = alignment.rotations(f, g, self.call)
        pull = f - g @ rotation
        flat = pull.reshape(*pull.shape[:-2], self.dims**2)
        unlike = _native.euclidean_distances(flat, np.zeros(self.dims**2), self.call)
        distance = self.distance(x, y, unlike)
        value = _arrays.narrow_exactly(distance, self.dtype, "the distance")
        # At distance zero there is a kink, where zero is a subgradient.
        length = (distance + (distance == 0))[..., None]
        pull = pull / length[..., None]
        return [value], {
            "in_means": (x - y) / length,
            "in_first_covariance": bures.covariance_gradient(f, pull, self.call),
            "in_second_covariance": -bures.covariance_gradient(g, pull @ rotation.mT, self.call),
        }

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        seed, gradients = cotangents[0][..., None], {}
        for name in wanted:
            shape = arrays[name].shape
            if name in _MEANS:
                gradient = arrays["in_means"] * (seed if name == "first_mean" else -seed)
            else:
                gradient = arrays[f"in_{name}"] * seed[..., None]
                if shape[-1] < self.dims:  # one variance for all coordinates
                    gradient *= np.eye(self.dims)
            gradients[name] = sum_to(gradient, shape)
        return gradients

    def read(self, arrays: Arrays) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the two means, and the factors of the two covariances."""
        x, y = _arrays.as_points(arrays["first_mean"], arrays["second_mean"], shift=True)
        f, g = [
            bures.factors(arrays[name], self.dims, self.precisions[name], name, self.call)
            for name in _COVARIANCES
        ]
        return x, y, f, g

    def distance(self, x: Floats, y: Floats, unlike: Floats) -> Floats:
        """Join the distance between the means with that between the covariances."""
        apart = _native.euclidean_distances(x, y, self.call)
        if not (apart[()] < np.inf if apart.ndim == 0 else (apart < np.inf).all()):
            _checks.finite(x, "first_mean")
            _checks.finite(y, "second_mean")
            raise OverflowError("first_mean is too far from second_mean for float64; rescale them")
        return np.asarray(np.hypot(apart, unlike))

    def value_specs(self) -> Sequence[Spec]:
        return [Spec((), self.dtype)]

    def state_specs(self) -> dict[str, Spec]:
        matrices = {f"in_{name}": Spec((self.dims,) * 2, np.float64) for name in _COVARIANCES}
        return {"in_means": Spec((self.dims,), np.float64), **matrices}
