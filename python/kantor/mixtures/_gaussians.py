"""Wasserstein distances between Gaussian mixtures (Delon and Desolneux 2020)."""

from __future__ import annotations

from typing import Any

import numpy as np

from kantor import _checks
from kantor._arrays import Array
from kantor._libraries import untraced
from kantor.mixtures._gaussian_solvers import gaussian_solver
from kantor.mixtures._geodesic import Geodesic
from kantor.mixtures._measures import Gaussians, read_gaussians


@untraced
def gaussian_mixture_distance(first: Any, second: Any, *, threads: int | None = None) -> Array:
    """Compute the mixture Wasserstein distance MW2, root taken, between two Gaussian mixtures.

    It is transport between the components, at the cost of their squared `bures_wasserstein`
    distances.

    Parameters
    ----------
    first, second
        Each is a fitted scikit-learn ``GaussianMixture`` or ``BayesianGaussianMixture``, or
        ``(weights, means, covariances)``, with weights and means as for `mixing_distance`.
        Covariances may be singular, and have one of scikit-learn's shapes: ``"full"``,
        ``(..., k, d, d)``; ``"tied"``, ``(..., d, d)``; ``"diag"``, ``(..., k, d)``; or
        ``"spherical"``, ``(..., k)``. Where the shape does not tell the type, name it as a fourth
        item. A scalar is the variance of every component and coordinate.
    threads
        As for `kantor.solve`.

    Returns
    -------
    Array
        A scalar, or an array with the shape of the batch.

    Examples
    --------
    >>> from kantor import mixtures
    >>> first = [0.5, 0.5], [[0, 0], [9, 0]], [np.eye(2), np.eye(2)]
    >>> second = [0.5, 0.5], [[9, 3], [0, 3]], [np.diag([1, 25]), np.diag([25, 1])]
    >>> round(float(mixtures.gaussian_mixture_distance(first, second)), 12)
    5.0
    """
    inputs, problem = read_gaussians(first, second, threads)
    return gaussian_solver(inputs, problem).distance(inputs)


@untraced
def gaussian_mixture_plan(first: Any, second: Any, *, threads: int | None = None) -> Array:
    """Match the components of two Gaussian mixtures, as `gaussian_mixture_distance` does.

    Returns
    -------
    Array
        Shape ``(..., k, l)``, as for `mixing_plan`.

    Examples
    --------
    >>> from kantor import mixtures
    >>> mixtures.gaussian_mixture_plan(([1, 3], [0, 0], [1, 9]), ([3, 1], [0, 0], [8, 2]))
    array([[0.  , 0.25],
           [0.75, 0.  ]])
    """
    inputs, problem = read_gaussians(first, second, threads)
    return gaussian_solver(inputs, problem).transport(inputs).plan()


@untraced
def gaussian_mixture_geodesic(
    first: Any, second: Any, t: float, *, threads: int | None = None
) -> Gaussians:
    """Find the mixture a share ``t`` of the way along a shortest path in MW2.

    Parameters
    ----------
    first, second, threads
        As for `gaussian_mixture_distance`.
    t
        From 0, which gives the distribution of ``first``, to 1.

    Returns
    -------
    Gaussians
        A component, with a full covariance, for each pair that the plan matches: fewer than
        ``k + l``, in the same order for every ``t``. A batch is padded with zeros. To automatic
        differentiation the weights, which are the plan, are constants.

    Examples
    --------
    >>> from kantor import mixtures
    >>> middle = mixtures.gaussian_mixture_geodesic(([1], [0], [1]), ([1], [4], [9]), 0.5)
    >>> middle.means.item(), middle.covariances.item()
    (2.0, 4.0)
    """
    t = _checks.fraction(t, "t")
    inputs, problem = read_gaussians(first, second, threads)
    solver = gaussian_solver(inputs, problem)
    state = solver.transport(inputs)._state
    width = problem.rows + problem.cols - 1
    # While JAX traces, the number of matched pairs is not known.
    if isinstance(state["masses"], np.ndarray):
        width = int(np.count_nonzero(state["masses"], axis=-1).max(initial=0))
    operation = Geodesic(solver, t, width, inputs.arrays["x"].shape[-1])
    ends = {key: inputs.arrays[key] for key in operation.differentiable}
    plan = {key: state[key] for key in ("rows", "cols", "masses")}
    (means, covariances, weights), _ = inputs.library.run(operation, ends | plan)
    return Gaussians(weights, means, covariances)
