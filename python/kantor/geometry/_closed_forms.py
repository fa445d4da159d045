"""W2 barycenters that need no solver: on a line, and of Gaussians."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kantor import _checks, _native
from kantor._arrays import Array, ArrayLike, Floats
from kantor._bottleneck import cumulative_shares
from kantor._errors import ConvergenceError
from kantor._libraries import untraced
from kantor.geometry._inputs import Given, native_call, read_measures
from kantor.mixtures import _alignment, _bures


@untraced
def line_barycenter(
    clouds: Sequence[ArrayLike],
    masses: Sequence[ArrayLike] | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """Find the exact W2 barycenter of measures on a line, by averaging their quantiles.

    Parameters
    ----------
    clouds
        One array of positions for each measure, of any lengths.
    masses
        The masses at those positions, equal by default. Each array is scaled to total 1.
    weights
        Of the measures, equal by default.

    Returns
    -------
    points, masses
        The atoms in increasing order, and their masses with total 1.

    Examples
    --------
    >>> geometry.line_barycenter([[0, 2], [10]])
    (array([5., 6.]), array([0.5, 0.5]))
    """
    given, points, shares = read_measures(clouds, masses, weights=weights)
    if points[0].shape[1] != 1:
        raise ValueError(f"clouds must lie on a line, got {points[0].shape[1]} coordinates")
    quantiles = []
    for cloud, share, weight in zip(
        points, shares, given.shares("weights", len(points), "clouds"), strict=True
    ):
        if weight > 0:
            order = np.argsort(cloud[:, 0])
            quantiles.append((cumulative_shares(share[order])[1:], weight * cloud[order, 0]))
    levels, positions = _add_steps(quantiles)
    widths = np.diff(levels, prepend=0)
    return given.out(positions[widths > 0]), given.out(widths[widths > 0])


def _add_steps(functions: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """Add step functions, each given as the ends of its steps and its values on them.

    Adding by halves keeps the time near linear in the number of steps, however many there are.
    """
    if len(functions) == 1:
        return functions[0]
    halves = _add_steps(functions[::2]), _add_steps(functions[1::2])
    levels = np.union1d(halves[0][0], halves[1][0])
    first, second = (values[np.searchsorted(ends, levels)] for ends, values in halves)
    return levels, first + second


@untraced
def gaussian_barycenter(
    means: ArrayLike,
    covariances: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    tol: float = 1e-9,
    max_iter: int = 10_000,
) -> tuple[Array, Array]:
    """Find the W2 barycenter of Gaussians, which is a Gaussian.

    Parameters
    ----------
    means, covariances
        Shapes ``(k, d)`` and ``(k, d, d)``; on a line both may be ``(k,)``. Covariances may be
        singular.
    weights
        Of the Gaussians, equal by default.
    tol
        The iteration ends when its step, in W2, is this share of the barycenter's deviation.
    max_iter
        Past this many steps it raises `kantor.ConvergenceError`.

    Returns
    -------
    mean, covariance
        Shaped as one item of the input.

    Examples
    --------
    >>> mean, variance = geometry.gaussian_barycenter([0, 4], [1, 9])
    >>> float(mean), round(float(variance), 12)
    (2.0, 4.0)
    """
    given = Given(means=means, covariances=covariances, weights=weights)
    tol, max_iter = _checks.number(tol, "tol", strict=True), _checks.count(max_iter, "max_iter")
    centres = given.cloud("means")
    shares = given.shares("weights", len(centres), "means")
    count, dims = centres.shape
    factors = read_factors(given, "covariances", (count,), dims)
    unit = np.abs(factors).max() or 1.0
    covariance = _mean_covariance(factors / unit, shares, tol, max_iter) * unit * unit
    mean_shape, shape = (given.inputs.arrays[name].shape[1:] for name in ("means", "covariances"))
    return given.out((shares @ centres).reshape(mean_shape)), given.out(covariance.reshape(shape))


def read_factors(given: Given, name: str, leading: tuple[int, ...], dims: int) -> Floats:
    """Check covariance matrices, or variances on a line, and return square factors."""
    matrices, shape = given[name], (*leading, dims, dims)
    if matrices.shape != shape and not (dims == 1 and matrices.shape == leading):
        raise ValueError(f"{name} must have shape {shape}, got {matrices.shape}")
    precision = given.inputs.precisions[name]
    return _bures.factors(matrices.reshape(shape), dims, precision, name, native_call(None))


def _mean_covariance(factors: Floats, shares: Floats, tol: float, max_iter: int) -> Floats:
    """Iterate as Alvarez-Esteban et al. (2016) do, but on factors, so that nothing is inverted."""
    call, dims = native_call(None), factors.shape[-1]
    side_by_side = (np.sqrt(shares)[:, None, None] * factors).swapaxes(0, 1).reshape(dims, -1)
    mean, bases = side_by_side, np.tile(np.eye(dims), (len(factors), 1, 1))
    is_small = dims <= _native.MOST_ALIGNED_DIMS
    for iteration in range(max_iter):
        current = mean
        # The start needs a square factor, and `rotations` a pivoted one.
        if iteration == 0 or not is_small:
            current = _bures.factors(mean @ mean.T, dims, 0.0, "the barycenter", call)
        if is_small:
            mean = _native.aligned_mean(factors, shares, current, bases, call)
        else:
            rotations = _alignment.rotations(np.broadcast_to(current, factors.shape), factors)
            mean = np.tensordot(shares, factors @ rotations, 1)
        change = mean - current
        step, size = np.vdot(change, change) ** 0.5, np.vdot(mean, mean) ** 0.5
        if step <= tol * size:
            return np.asarray(mean @ mean.T)
    raise ConvergenceError(
        f"the step is {step / size:.3g} after {max_iter} iterations, which does not meet "
        f"tol={tol:g}; raise max_iter or tol"
    )
