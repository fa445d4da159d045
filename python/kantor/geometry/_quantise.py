"""Quantisation: k-means as a projection in W2 (Canas and Rosasco 2012)."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from kantor import _arrays, _checks
from kantor._arrays import Array, ArrayLike, Floats
from kantor._blas import SERIAL_BLAS
from kantor._clouds import squared_norms, unit_of
from kantor._extras import optional_imports
from kantor._host import Given
from kantor._libraries import untraced
from kantor._nearest import searcher

_TRIAL_STEPS = 10


class Quantisation(NamedTuple):
    """The result of `quantise`.

    Attributes
    ----------
    points, weights
        The atoms, and the share of the mass that lies nearest to each.
    error
        The exact W2 distance, root taken, between them and the input.

    Examples
    --------
    >>> from kantor import geometry
    >>> sorted(geometry.quantise([3, 1, 3, 3], 2).weights.tolist())
    [0.25, 0.75]
    """

    points: Array
    weights: Array
    error: Array


@untraced
def quantise(
    x: ArrayLike, k: int, a: ArrayLike | None = None, *, restarts: int = 3, rng: Any = None
) -> Quantisation:
    """Approximate a cloud in W2 by at most ``k`` weighted atoms. This needs scikit-learn.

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

    Examples
    --------
    >>> from kantor import geometry
    >>> points, weights, error = geometry.quantise([0, 2, 10, 12], 2, rng=0)
    >>> np.sort(points), weights, float(error)
    (array([ 1., 11.]), array([0.5, 0.5]), 1.0)
    """
    given = Given(x=x, a=a)
    cloud = given.cloud("x")
    shares = given.shares("a", len(cloud), "samples of x")
    k, restarts = _checks.count(k, "k"), _checks.count(restarts, "restarts")
    seed = int(_checks.generator(rng).integers(2**32))
    if not shares.all():
        cloud, shares = cloud[shares > 0], shares[shares > 0]
    unit = unit_of(cloud)
    cloud = cloud / unit

    # The idle threads of BLAS would take the cores from those of k-means.
    with SERIAL_BLAS:
        # One coordinate nearly always shows that enough are distinct.
        if len(np.unique(cloud[:, 0])) > k or len(atoms := np.unique(cloud, axis=0)) > k:
            atoms = _k_means(cloud, shares, k, restarts, seed)
        # The labels of k-means come from dot products, which lose their digits beside a far point.
        labels = searcher(atoms, None)(cloud)
        distance = unit * math.sqrt(shares @ squared_norms(cloud - atoms.take(labels, axis=0)))
    error = _arrays.narrow_exactly(np.asarray(distance), given.inputs.dtype, "the spread of x")
    weights = np.bincount(labels, shares, len(atoms))
    points = unit * atoms.reshape(-1, *given.inputs.arrays["x"].shape[1:])
    return Quantisation(*map(given.out, (points, weights, error)))


def _k_means(cloud: Floats, shares: Floats, k: int, restarts: int, seed: int) -> Floats:
    with optional_imports():
        from sklearn import config_context
        from sklearn.cluster import KMeans

    with config_context(assume_finite=True, skip_parameter_validation=True):
        # A few steps show which start is best, and only that one is taken to the end.
        model = KMeans(k, n_init=restarts, max_iter=_TRIAL_STEPS, tol=0, random_state=seed)
        model.fit(cloud, sample_weight=shares)
        if model.n_iter_ == _TRIAL_STEPS:
            # Its tolerance is a share of the cloud's variance, which far clusters make too loose.
            tol = 1e-4 * model.inertia_ / cloud.var(axis=0).sum()
            model = KMeans(k, init=model.cluster_centers_, tol=tol).fit(cloud, sample_weight=shares)
    return np.asarray(model.cluster_centers_)
