"""The bound on the target risk by Courty, Flamary, Habrard and Rakotomamonjy (2017)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from kantor import _checks, _native
from kantor._arrays import ArrayLike, Floats, as_array
from kantor._clouds import refuse_large
from kantor._host import finite_numbers, native_call
from kantor._solve import solve
from kantor.bounds._bound import SLACK, Bound, read_delta, read_losses
from kantor.bounds._shift import Sampling, check_diameter, read_samples


def jdot_bound(
    X: ArrayLike,
    y: ArrayLike,
    X_target: ArrayLike,
    predictions: ArrayLike,
    *,
    joint_risk: float,
    transfer_lipschitz: float,
    transfer_failure: float,
    predictor_range: float,
    loss_lipschitz: float,
    max_loss: float,
    loss: str | Callable[[Any, Any], ArrayLike] = "absolute",
    diameter: float | None = None,
    varsigma: float | None = None,
    delta: float = 0.05,
) -> Bound:
    """Bound the target risk of a predictor by transport between features and labels together.

    The cost is ``loss_lipschitz * transfer_lipschitz * |x - x'| + loss(y, prediction)``.

    Parameters
    ----------
    X, y, X_target, predictions
        Source points with their labels, and target points with the predictions on them. The
        predictor must not have been trained on either.
    joint_risk
        The source risk plus the target risk of f, the best predictor for both that meets the next
        three conditions.
    transfer_lipschitz, transfer_failure
        Under the optimal coupling, ``|f(x) - f(x')| > transfer_lipschitz * |x - x'|`` has
        probability at most `transfer_failure`.
    predictor_range
        The largest ``|f(x) - f(x')|``.
    loss_lipschitz, max_loss
        The Lipschitz constant of the loss, and its largest value.
    loss
        ``"absolute"``, ``"zero_one"``, or a function of two arrays that broadcast. It must be
        symmetric and obey the triangle inequality, which the squared loss does not.
    diameter, varsigma, delta
        As for `single_source_bound`. The diameter is Euclidean, and of the features alone.

    Examples
    --------
    >>> from kantor import bounds
    >>> X = np.linspace(0, 1, 500)
    >>> bound = bounds.jdot_bound(
    ...     X, X / 2, X, X / 2 + 0.1, joint_risk=0, transfer_lipschitz=1, transfer_failure=0,
    ...     predictor_range=1, loss_lipschitz=1, max_loss=1, diameter=1,
    ... )
    >>> round(bound.terms["joint_shift"], 3), bound.vacuous
    (0.1, False)
    """
    source, target = read_samples(X, X_target)
    refuse_large(len(source), len(target), "jdot_bound", "pass samples of X and X_target")
    sampling, delta = Sampling.read(diameter, varsigma), read_delta(delta)
    max_loss = _checks.number(max_loss, "max_loss", strict=True)
    joint_risk = _checks.number(joint_risk, "joint_risk")
    steepness = _checks.number(loss_lipschitz, "loss_lipschitz", strict=True)
    slope = steepness * _checks.number(transfer_lipschitz, "transfer_lipschitz")
    failure = _checks.fraction(transfer_failure, "transfer_failure")
    transfer = steepness * _checks.number(predictor_range, "predictor_range") * failure

    losses = _pair_losses(loss, y, predictions, (len(source), len(target)))
    cost, farthest = _distances(source, target)
    check_diameter(sampling.diameter, farthest)
    if not slope * farthest + max_loss * SLACK < math.inf:
        raise OverflowError("the costs between X and X_target overflow float64; rescale them")
    cost *= slope
    cost += read_losses(losses, "loss", max_loss)
    if sampling.diameter is None:
        delta /= 2
    else:
        sampling = Sampling(slope * sampling.diameter + max_loss, None)
    terms = {
        "joint_shift": float(solve(cost).cost),
        "shift_sampling": sampling.error(len(source), len(target), delta),
        "joint_risk": joint_risk,
        "transfer": transfer,
    }
    return Bound(terms, max_loss)


def _distances(source: Floats, target: Floats) -> tuple[Floats, float]:
    """Return all distances at any scale, and the greatest."""
    distances = cdist(source, target)
    if not 1e-140 < (farthest := float(distances.max())) < math.inf:
        distances = _native.euclidean_distances(source[:, None], target, native_call(1))
        farthest = float(distances.max())
    return distances, farthest


def _pair_losses(loss: Any, y: ArrayLike, predictions: ArrayLike, shape: tuple[int, int]) -> Any:
    if not (callable(loss) or (isinstance(loss, str) and loss in ("absolute", "zero_one"))):
        raise ValueError(f"loss must be 'absolute', 'zero_one' or a function, got {loss!r}")
    labels = {"y": as_array(y, "y"), "predictions": as_array(predictions, "predictions")}
    for (name, array), count in zip(labels.items(), shape, strict=True):
        if array.shape[:1] != (count,) or (array.ndim > 1 and not callable(loss)):
            raise ValueError(f"{name} must have one label for each of {count} points")
    if loss == "absolute":
        columns = [finite_numbers(array, name)[:, None] for name, array in labels.items()]
        return cdist(*columns, "cityblock")
    first, second = labels["y"][:, None], labels["predictions"][None]
    if loss == "zero_one":
        return first != second
    losses = np.asarray(loss(first, second))
    if losses.shape != shape:
        raise ValueError(f"loss must return shape {shape}, got {losses.shape}")
    return losses
