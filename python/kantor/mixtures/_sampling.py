"""Data from location mixtures, and posteriors of their mixing measures."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from kantor import _checks
from kantor._arrays import ArrayLike, Floats
from kantor._host import finite_numbers
from kantor.mixtures._chain import Chain
from kantor.mixtures._measures import MixingMeasure, as_cloud, check_weights

_KERNELS = ("gaussian", "laplace")
_PRIORS = ("finite", "dirichlet_process")


def sample_data(
    measure: Any, n: int, *, kernel: str = "gaussian", scale: float = 1.0, rng: Any = None
) -> Floats:
    """Draw points from a location mixture.

    Parameters
    ----------
    measure
        One pair ``(weights, atoms)``, as for `mixing_distance`.
    n
        The number of points.
    kernel, scale, rng
        As for `sample_posterior`.

    Returns
    -------
    numpy.ndarray
        Shape ``(n, d)``, or ``(n,)`` if the atoms are a vector.

    Examples
    --------
    >>> from kantor import mixtures
    >>> mixtures.sample_data(([0.4, 0.6], [-2, 2]), 500, kernel="laplace", rng=0).shape
    (500,)
    """
    is_sequence = isinstance(measure, tuple | list)
    if not (is_sequence and len(measure) == 2):
        found = f"{len(measure)} items" if is_sequence else type(measure).__name__
        raise TypeError(f"measure must be (weights, atoms), got {found}")
    atoms = finite_numbers(measure[1], "measure.atoms")
    cloud = as_cloud(atoms, None, "measure.atoms")
    weights = (
        np.ones(len(cloud)) if measure[0] is None else finite_numbers(measure[0], "measure.weights")
    )
    if (
        _checks.weights_batch(weights, "measure.weights", cloud.shape[-2], "atoms")
        or cloud.ndim > 2
    ):
        raise ValueError("measure must be one mixing measure, got a batch")
    check_weights(weights, "measure.weights")
    generator = _checks.generator(rng)
    noise = (
        generator.laplace
        if _checks.choice(kernel, "kernel", _KERNELS) == "laplace"
        else generator.normal
    )
    centres = generator.choice(atoms, _checks.count(n, "n"), p=weights / weights.sum())
    return np.asarray(noise(centres, _checks.number(scale, "scale", strict=True)))


def sample_posterior(
    data: ArrayLike,
    components: int,
    *,
    prior: str = "finite",
    kernel: str = "gaussian",
    scale: float = 1.0,
    concentration: float = 1.0,
    prior_mean: ArrayLike | None = None,
    prior_scale: float | None = None,
    draws: int = 1000,
    burn_in: int = 500,
    thin: int = 1,
    rng: Any = None,
) -> MixingMeasure:
    """Draw mixing measures from the posterior of a location mixture, by Gibbs sampling.

    Parameters
    ----------
    data
        Shape ``(n, d)``, or ``(n,)`` on a line.
    components
        The number of atoms, or the level at which the process is truncated.
    prior
        ``"finite"``, a symmetric Dirichlet on the weights, or ``"dirichlet_process"``, their
        stick-breaking prior.
    kernel
        ``"gaussian"`` or ``"laplace"``, independently in each coordinate.
    scale
        The kernel's known scale: the standard deviation, or the mean absolute deviation.
    concentration
        The parameter of the Dirichlet distribution or process.
    prior_mean, prior_scale
        The mean and standard deviation of the isotropic normal prior on each atom. By default, the
        middle of the data's range and the farthest that a coordinate lies from the mean, or
        ``scale`` if that is more.
    draws, burn_in, thin
        After ``burn_in`` sweeps, every ``thin``-th is kept until there are ``draws``.
    rng
        A seed or a ``numpy.random.Generator``.

    Returns
    -------
    MixingMeasure
        NumPy arrays of shapes ``(draws, components)`` and ``(draws, components, d)``. Labels may
        switch between draws, so average distances and never atoms.

    Examples
    --------
    >>> from kantor import mixtures
    >>> truth = [0.4, 0.6], [-2, 2]
    >>> data = mixtures.sample_data(truth, 2000, rng=0)
    >>> posterior = mixtures.sample_posterior(data, 2, draws=200, burn_in=50, rng=0)
    >>> bool(mixtures.mixing_distance(posterior, truth, p=1).mean() < 0.2)
    True
    """
    points = as_cloud(finite_numbers(data, "data"), None, "data")
    if points.ndim > 2:
        raise ValueError(f"data must have shape (n,) or (n, d), got {points.shape}")
    scale = _checks.number(scale, "scale", strict=True)
    origin = _prior_mean(prior_mean, points)
    standard = np.ascontiguousarray((points - origin).T / scale)
    reach = max(float(np.abs(standard).max()), 1.0)
    width = (
        reach
        if prior_scale is None
        else _checks.number(prior_scale, "prior_scale", strict=True) / scale
    )
    if not (reach < 1e100 and 1e-100 < width < 1e100):
        raise ValueError(
            f"scale must be within 1e100 of prior_scale and the data's range, got {scale}"
        )
    chain = Chain(
        standard,
        _checks.count(components, "components"),
        is_laplace=_checks.choice(kernel, "kernel", _KERNELS) == "laplace",
        is_process=_checks.choice(prior, "prior", _PRIORS) == "dirichlet_process",
        concentration=_checks.number(concentration, "concentration", strict=True),
        prior_precision=width**-2,
        rng=_checks.generator(rng),
    )
    thin = _checks.count(thin, "thin")
    if _checks.number(burn_in, "burn_in") > 0:
        _checks.count(burn_in, "burn_in")
    first = int(burn_in) + thin - 1
    weights = np.empty((_checks.count(draws, "draws"), chain.components))
    atoms = np.empty((*weights.shape, len(standard)))
    for k, state in zip(
        range(draws), itertools.islice(chain.states(), first, None, thin), strict=False
    ):
        weights[k], atoms[k] = state[0], state[1].T
    return MixingMeasure(weights, origin + scale * atoms)


def _prior_mean(given: ArrayLike | None, points: Floats) -> Floats:
    if given is None:
        return np.asarray(points.min(axis=0) / 2 + points.max(axis=0) / 2)
    mean = finite_numbers(given, "prior_mean")
    if mean.shape not in ((), points.shape[1:]):
        raise ValueError(
            f"prior_mean must be a number or have shape {points.shape[1:]}, got {mean.shape}"
        )
    return mean
