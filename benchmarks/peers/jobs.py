"""What the jobs of `layers` share."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import ot
import torch

jax.config.update("jax_enable_x64", True)

LIBRARIES = {"": np.asarray, ", torch": torch.as_tensor, ", JAX": jax.numpy.asarray}
POINTS = (20, 200, 2000)


class Job(NamedTuple):
    name: str
    peer: str
    #: Maps a generator and a size to kantor's call, and the peer's or None.
    make: Callable
    sizes: tuple[int, int, int] = POINTS
    #: Of the difference between their results, relative to the peer's greatest entry.
    tolerance: float = 1e-6
    compiles: bool = False


def clouds(rng, n, dims=3):
    """Unlike in size and in shape."""
    return rng.laplace(size=(n, dims)), rng.gamma(2, size=(n * 5 // 6, dims))


def covariances(rng, *shape):
    """Their variances fall off as those of real features do."""
    dims = shape[-1]
    roots = rng.normal(size=(*shape, 2 * dims)) / np.sqrt(np.arange(1, 2 * dims + 1))
    return roots @ roots.mT / dims


def pot_plan(cost, a=(), b=()):
    return ot.emd(np.asarray(a, float), np.asarray(b, float), cost, numItermax=10**9)


def pot_cost(cost):
    return ot.emd2([], [], cost, numItermax=10**9)
