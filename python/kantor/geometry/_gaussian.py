"""The W2 barycenter of Gaussians."""

from __future__ import annotations

import numpy as np

from kantor import _checks, _native
from kantor._arrays import Array, ArrayLike, Floats
from kantor._errors import ConvergenceError
from kantor._gaussian import alignment, bures
from kantor._host import Given, native_call
from kantor._libraries import untraced
from kantor.geometry._inputs import read_factors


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
    >>> from kantor import geometry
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
            current = bures.factors(mean @ mean.T, dims, 0.0, "the barycenter", call)
        if is_small:
            mean = _native.aligned_mean(factors, shares, current, bases, call)
        else:
            rotations = alignment.rotations(current, factors, call)
            mean = np.tensordot(shares, factors @ rotations, 1)
        change = mean - current
        step, size = np.vdot(change, change) ** 0.5, np.vdot(mean, mean) ** 0.5
        if step <= tol * size:
            return np.asarray(mean @ mean.T)
    raise ConvergenceError(
        f"the step is {step / size:.3g} after {max_iter} iterations, which does not meet "
        f"tol={tol:g}; raise max_iter or tol"
    )
