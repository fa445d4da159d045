"""The dual estimate of W1, from a critic that is trained until it is provably close."""

from __future__ import annotations

from itertools import starmap
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kantor import _arrays, _checks
from kantor._arrays import Array, ArrayLike, Floats
from kantor._blas import SERIAL_BLAS
from kantor._errors import ConvergenceError
from kantor._libraries import Inputs, library_of, untraced
from kantor.gan._ascent import cone_critics
from kantor.gan._cells import Cloud, lengths
from kantor.gan._random import as_generator
from kantor.gan._ridge import RidgeCritic, ridge_critics
from kantor.gan._samples import as_rows, check_batch, check_finite

_LEAST_TOL = 0.02
_USE_THE_SOLVER = "kantor.wasserstein(x, y, p=1) gives the exact value"


@untraced
def estimate_w1(x: ArrayLike, y: ArrayLike, *, tol: float = 0.1, rng: Any = None) -> Array:
    """Estimate W1 between two samples as ``mean f(x) - mean f(y)``, for a critic f trained on them.

    The critic is 1-Lipschitz by construction, so the estimate is never above W1. Training ends
    when the cost of a feasible plan proves it to be at least ``(1 - tol) * W1``. No transport
    solver is called.

    Parameters
    ----------
    x, y
        Points of shapes ``(n, d)`` and ``(m, d)``, at any scale and offset. A 1-D array is points
        on a line.
    tol
        The largest relative error, from 0.02 up to but excluding 1.
    rng
        A seed or a ``numpy.random.Generator``. By default, ``torch.manual_seed`` fixes the draws.

    Returns
    -------
    Array
        A scalar in the units of the data. It has no gradient; `fit_critic` gives one.

    Raises
    ------
    ConvergenceError
        If training ends without that proof, or W1 is lost in the rounding of the critic's scores.

    Examples
    --------
    >>> from kantor import gan
    >>> rng = np.random.default_rng(0)
    >>> x, y = rng.normal(size=(500, 3)), rng.random((400, 3))
    >>> estimate = gan.estimate_w1(x, y, rng=0)
    >>> bool(0.9 <= estimate / kantor.wasserstein(x, y, p=1) <= 1)
    True
    """
    inputs = Inputs(x=x, y=y)
    _, value = _fit(*_samples(inputs, shift=True), tol, rng)
    estimate = _arrays.narrow_exactly(np.float64(value), inputs.dtype, "the estimate")
    return inputs.library.outward(estimate)


@untraced
def fit_critic(x: ArrayLike, y: ArrayLike, *, tol: float = 0.1, rng: Any = None) -> nn.Module:
    """Return the critic whose value `estimate_w1` reports for the same arguments.

    It maps a tensor of points, in the units of the data, to one float64 score each, higher on
    ``x``. It is 1-Lipschitz, and differentiable in the points.

    Examples
    --------
    >>> import torch
    >>> from kantor import gan
    >>> x, y = torch.tensor([[0.0, 0.0], [0.0, 1.0]]), torch.tensor([[3.0, 4.0], [3.0, 5.0]])
    >>> critic = gan.fit_critic(x, y)
    >>> round(float(critic(x).mean() - critic(y).mean()), 6)
    5.0
    """
    return _fit(*_samples(Inputs(x=x, y=y), shift=False), tol, rng)[0]


class FittedCritic(nn.Module):
    """``scale * critic((z - origin) / |scale|)``, which has the Lipschitz constant of `critic`."""

    def __init__(self, critic: nn.Module, origin: Floats, scale: float) -> None:
        super().__init__()
        self.critic = critic
        self.register_buffer("origin", torch.from_numpy(origin))
        self.scale = scale

    def forward(self, points: Tensor) -> Tensor:
        check_batch(points, "points")
        check_finite(points, "points")
        rows = as_rows(points.to(self.origin), len(self.origin))
        return (self.scale * self.critic((rows - self.origin) / abs(self.scale))).to(points.device)


def _samples(inputs: Inputs, *, shift: bool) -> tuple[Floats, Floats]:
    clouds = []
    for name, array in inputs.arrays.items():
        shape = _checks.cloud_shape(array, name)
        if len(shape) > 2:
            raise ValueError(f"{name} must have shape (n,) or (n, d), got {shape}; flatten it")
        clouds.append(library_of(array).to_numpy(array).reshape(shape))
        _checks.finite(clouds[-1], name)
    x, y = clouds
    if x.shape[1] != y.shape[1]:
        raise ValueError(f"x has {x.shape[1]} coordinates but y has {y.shape[1]}")
    return _arrays.as_points(x, y, shift=shift)


def _fit(x: Floats, y: Floats, tol: float, rng: Any) -> tuple[FittedCritic, float]:
    tol = _checks.fraction(_checks.number(tol, "tol", least=_LEAST_TOL), "tol", strict=True)
    rng = as_generator(rng)
    points, surplus = _difference(x, y)
    if len(points) == 0:
        flat = RidgeCritic(np.zeros(x.shape[1]), np.zeros(1), np.zeros(1))
        return FittedCritic(flat, np.zeros(x.shape[1]), 1.0), 0.0

    sample = points[:: len(points) // 1024 + 1]
    origin = np.partition(sample, middle := (len(sample) - 1) // 2, axis=0)[middle]
    with np.errstate(over="ignore"):
        points -= origin
    scale = _arrays.magnitude(points)
    if scale == np.inf:
        raise OverflowError("x and y are too far apart for float64; rescale the input")
    points /= scale
    count = np.count_nonzero(surplus > 0)
    mass = surplus[:count].sum()
    sides = [
        Cloud(points[:count], surplus[:count] / mass),
        Cloud(points[count:], surplus[count:] / -mass),
    ]
    # Cones go on the side with fewer points, where they are cheaper to evaluate.
    sign = 1 if 2 * count >= len(points) else -1
    high, low = sides[::sign]
    critic, value = _train(high, low, tol, rng)
    return FittedCritic(critic, origin, sign * scale), value * (mass / (len(x) * len(y))) * scale


def _difference(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return the points and masses, times ``n * m``, of the signed measure that W1 depends on.

    The positive masses come first. On a line, the points of each sign are in rising order.
    """
    points = np.ascontiguousarray(np.concatenate([x, y]))
    points += 0.0  # This turns -0.0 into 0.0.
    surplus = np.repeat([float(len(y)), -float(len(x))], [len(x), len(y)])
    if points.shape[1] == 1:
        for side in np.split(points[:, 0], [len(x)]):
            side.sort()
    firsts = np.sort(points[:, 0])
    if (firsts[1:] != firsts[:-1]).all():  # No point is repeated.
        return points, surplus
    rows = points.view(f"V{points[0].nbytes}" if points.shape[1] > 1 else float).ravel()
    _, first, inverse = np.unique(rows, return_index=True, return_inverse=True)
    surplus = np.bincount(inverse, surplus)
    kept = np.concatenate([np.flatnonzero(surplus > 0), np.flatnonzero(surplus < 0)])
    return points[first[kept]], surplus[kept]


def _train(x: Cloud, y: Cloud, tol: float, rng: np.random.Generator) -> tuple[nn.Module, float]:
    """Return the first critic whose value is within `tol` of an upper bound, and that value."""
    best: tuple[nn.Module, float] = nn.Identity(), -np.inf
    upper = np.inf
    # The value is a difference of means of scores, each about as large as its point.
    rounding = 2 * np.finfo(float).eps * sum(side.weights @ lengths(side.points) for side in (x, y))

    def is_proved(critic: nn.Module, value: float, bound: float) -> bool:
        nonlocal best, upper
        best, upper = max(best, (critic, value), key=lambda pair: pair[1]), min(upper, bound)
        if rounding > tol * upper:
            raise ConvergenceError(
                "W1 is too small beside the spread of x and y for a critic in float64 to resolve; "
                + _USE_THE_SOLVER
            )
        return best[1] >= (1 - tol) * upper

    if any(starmap(is_proved, ridge_critics(x, y))):
        return best
    with SERIAL_BLAS:
        if any(starmap(is_proved, cone_critics(x, y, upper, tol, rng))):
            return best
    raise ConvergenceError(
        f"the critic was proved to reach only {best[1] / upper:.0%} of W1, short of tol={tol:g}; "
        + _USE_THE_SOLVER
    )
