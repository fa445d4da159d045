"""f-divergences between Gaussians in closed form."""

from __future__ import annotations

import enum

import numpy as np

from kantor._arrays import Floats


class Formula(enum.IntEnum):
    """What the extension evaluates between components; mirrors ``mixtures::Formula``."""

    KL = 0
    #: Squared.
    HELLINGER = 1
    #: The Mahalanobis distance, or -1 unless the covariances are equal.
    SEPARATION = 2


def total_variation(shift: Floats, ratio: Floats | float) -> Floats:
    """Return the total variation between ``N(0, ratio**2)`` and ``N(shift, 1)``.

    The ratio is at most 1 and the shift at least 0. The narrow density is the greater between the
    two points where they cross, and the result is the mass that it has there in excess.
    """
    from scipy.special import erf, ndtr

    # Beyond these bounds the result is 1 to rounding.
    shift, ratio = np.minimum(shift, 100), np.maximum(ratio, 1e-100)
    log_ratio, narrowing = np.log(ratio), (1 - ratio) * (1 + ratio)
    reach = ratio * shift + np.sqrt(shift**2 - 2 * log_ratio * narrowing)
    with np.errstate(divide="ignore", invalid="ignore"):
        lower, upper = -reach / narrowing, (shift**2 - 2 * log_ratio) / reach
    below_lower, below_upper = (ndtr(z) - ndtr(ratio * z - shift) for z in (lower, upper))
    excess = (below_upper - below_lower).clip(0, 1)
    return np.asarray(np.where(ratio == 1, erf(shift / np.sqrt(8)), excess))
