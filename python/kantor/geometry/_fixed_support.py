"""Entropic barycenters of histograms, on a support that is given."""

from __future__ import annotations

from typing import Literal

import numpy as np

from kantor import _checks
from kantor._arrays import Array, ArrayLike, Floats
from kantor._host import Given
from kantor._libraries import untraced
from kantor.geometry._bregman import DEFAULT_MAX_ITER, Barycenters, Support
from kantor.geometry._debiased import debiased_barycenter, for_divergence
from kantor.geometry._inputs import read_stack


@untraced
def barycenter(
    histograms: ArrayLike,
    cost: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    epsilon: float,
    debiased: bool = False,
    tol: float | Literal["auto"] = "auto",
    max_iter: int | None = None,
    threads: int | None = None,
) -> Array:
    """Find the histogram whose weighted entropic transport cost to several others is least.

    Parameters
    ----------
    histograms
        Shape ``(k, n)``, one in each row. Each is scaled to total 1.
    cost
        Finite, of shape ``(n, m)``: from the bins of the histograms to those of the barycenter.
    weights
        Of the ``k`` histograms, equal by default. They are scaled to total 1.
    epsilon
        Each plan pays ``epsilon * sum(P * log(P))``, which blurs the result.
    debiased
        Minimise Sinkhorn divergences instead, which removes the blur. The cost must be symmetric,
        and ``exp(-cost / epsilon)`` positive definite, as for Euclidean distances or their squares.
        The minimiser is often a comb of spikes about ``sqrt(epsilon)`` apart, so for a smooth
        result take an ``epsilon`` near the cost between neighbouring bins.
    tol
        How far, in L1, the marginal of any plan may be from the barycenter: by default 1e-6, or
        1e-4 if the input is float32. With ``debiased``, a duality gap also proves the objective
        to be within ``tol * epsilon`` of the least.
    max_iter
        The most iterations, by default 100,000.
    threads
        As for `kantor.solve`.

    Returns
    -------
    Array
        Shape ``(m,)``, with total 1.

    Raises
    ------
    ConvergenceError
        If ``tol`` is not reached.

    Examples
    --------
    >>> from kantor import geometry
    >>> cost = np.subtract.outer(range(3), range(3)) ** 2
    >>> geometry.barycenter([[1, 0, 0], [0, 0, 1]], cost, epsilon=0.01).round(6)
    array([0., 1., 0.])
    """
    given = Given(histograms=histograms, cost=cost, weights=weights)
    stack, matrix = read_stack(given, "histograms"), given["cost"]
    support = Support.of_matrix(matrix, stack)
    if _checks.flag(debiased, "debiased"):
        support = for_divergence(support, epsilon, given.inputs.precisions["cost"])
    return _run(given, support, stack, epsilon, debiased, tol, max_iter, threads)


@untraced
def grid_barycenter(
    images: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    epsilon: float,
    spacing: ArrayLike = 1.0,
    debiased: bool = False,
    tol: float | Literal["auto"] = "auto",
    max_iter: int | None = None,
    threads: int | None = None,
) -> Array:
    """Find the entropic barycenter of signals, images or volumes, without a cost matrix.

    The cost is the squared Euclidean distance between cells.

    Parameters
    ----------
    images
        Shape ``(k, *grid)``. Each is scaled to total 1.
    spacing
        As for `kantor.solve_grid`.
    weights, epsilon, debiased, tol, max_iter, threads
        As for `barycenter`. The blur has a variance of ``epsilon / 2`` along each axis.

    Examples
    --------
    >>> from kantor import geometry
    >>> corners = [[[1, 0, 0], [0, 0, 0], [0, 0, 0]], [[0, 0, 0], [0, 0, 0], [0, 0, 1]]]
    >>> geometry.grid_barycenter(corners, epsilon=0.01).round(6)
    array([[0., 0., 0.],
           [0., 1., 0.],
           [0., 0., 0.]])
    """
    given = Given(images=images, weights=weights)
    stack = read_stack(given, "images")
    support = Support.of_grid(stack.shape[1:], spacing)
    return _run(given, support, stack, epsilon, debiased, tol, max_iter, threads)


def _run(
    given: Given,
    support: Support,
    stack: Floats,
    epsilon: float,
    debiased: bool,
    tol: float | Literal["auto"],
    max_iter: int | None,
    threads: int | None,
) -> Array:
    weights = given.shares("weights", len(stack), "histograms")
    if isinstance(tol, str) and tol == "auto":
        tol = 1e-4 if given.inputs.dtype == np.float32 else 1e-6
    tol = _checks.number(tol, "tol", strict=True)
    max_iter = DEFAULT_MAX_ITER if max_iter is None else _checks.count(max_iter, "max_iter")
    used = weights > 0
    solver = Barycenters(support, stack[used], epsilon, threads)
    if _checks.flag(debiased, "debiased"):
        result = debiased_barycenter(solver, weights[used], tol, max_iter)
    else:
        result, _ = solver.solve(weights[used], tol, max_iter)
    return given.out(result.reshape(support.shape))
