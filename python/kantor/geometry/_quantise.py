"""Quantisation: k-means as a projection in W2 (Canas and Rosasco 2012)."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from kantor import _checks, _native
from kantor._arrays import Array, ArrayLike
from kantor._clouds import unit_of
from kantor._host import Given, native_call
from kantor._libraries import untraced


class Quantisation(NamedTuple):
    """The result of `quantise`.

    Attributes
    ----------
    points, weights
        The atoms, in order of their first coordinate, and the share of the mass nearest to each.
    error
        The exact W2 distance, root taken, between them and the input.

    Examples
    --------
    >>> from kantor import geometry
    >>> geometry.quantise([3, 1, 3, 3], 2).weights
    array([0.25, 0.75])
    """

    points: Array
    weights: Array
    error: Array


@untraced
def quantise(
    x: ArrayLike,
    k: int,
    a: ArrayLike | None = None,
    *,
    restarts: int = 3,
    rng: Any = None,
    threads: int | None = None,
) -> Quantisation:
    """Approximate a cloud in W2 by at most ``k`` weighted atoms.

    The atoms are a local optimum of k-means. The weights are the best for those atoms.

    Parameters
    ----------
    x, a
        As for `kantor.wasserstein`.
    k
        A cloud with no more distinct points than this comes back as those points.
    restarts
        How many starts of k-means to try.
    rng
        A seed or a ``numpy.random.Generator``.
    threads
        As for `kantor.solve`. The starts are shared among them.

    Examples
    --------
    >>> from kantor import geometry
    >>> points, weights, error = geometry.quantise([0, 2, 10, 12], 2, rng=0)
    >>> points, weights, float(error)
    (array([ 1., 11.]), array([0.5, 0.5]), 1.0)
    """
    given = Given(x=x, a=a)
    cloud = given.cloud("x")
    shares = given.shares("a", len(cloud), "samples of x")
    k, restarts = _checks.count(k, "k"), _checks.count(restarts, "restarts")
    random, call = _checks.generator(rng), native_call(threads)
    if not shares.all():
        cloud, shares = cloud[shares > 0], shares[shares > 0]
    unit = unit_of(cloud)

    draws = random.random((restarts, min(k, len(cloud)), _native.SEED_TRIALS))
    centres, labels, cost = _native.k_means(cloud / unit, shares, draws, call)
    atoms = unit * centres.reshape(-1, cloud.shape[1])
    weights = np.bincount(labels, shares, len(atoms))
    order = np.argsort(atoms[:, 0])
    order = order[weights[order] > 0]
    points = atoms[order].reshape(-1, *given.inputs.arrays["x"].shape[1:])
    return Quantisation(*map(given.out, (points, weights[order], unit * np.sqrt(cost))))
