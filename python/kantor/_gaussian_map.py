"""The optimal map between two Gaussians."""

from __future__ import annotations

import numpy as np

from kantor._arrays import Floats


def gaussian_map_matrix(first: Floats, second: Floats) -> Floats:
    """Return the symmetric A for which ``x -> m2 + A (x - m1)`` is optimal between two Gaussians.

    For covariances S and T it is ``S^-1/2 (S^1/2 T S^1/2)^1/2 S^-1/2``, so that ``A S A = T``.
    A direction in which S does not vary is left as it is, and the rest is mapped to the projection
    of T on the range of S.
    """
    basis, deviations = _axes(first)
    axes, lengths = _axes(second)
    # The middle root is taken from a factor, since the product would square its condition number.
    left, singular, _ = np.linalg.svd(
        deviations[:, None] * (basis.T @ axes) * lengths, full_matrices=False
    )
    half = (basis / deviations) @ left * np.sqrt(singular)
    return np.asarray(half @ half.T + (np.eye(len(first)) - basis @ basis.T))


def _axes(covariance: Floats) -> tuple[Floats, Floats]:
    """Return the principal axes along which there is variance, and the deviations."""
    variances, axes = np.linalg.eigh(covariance)
    varies = variances > len(variances) * np.finfo(np.float64).eps * variances[-1]
    return axes[:, varies], np.sqrt(variances[varies])
