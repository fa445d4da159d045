"""A critic's value and Lipschitz constant, beside the exact distance."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kantor import _arrays, _checks
from kantor._arrays import ArrayLike
from kantor._solve import solve_points
from kantor.gan._random import as_generator
from kantor.gan._samples import (
    as_samples,
    check_batches,
    evaluating,
    placement,
    scores_and_slopes,
)


@dataclass(frozen=True)
class Diagnosis:
    """How well a critic measures W1 on a sample.

    Attributes
    ----------
    value
        ``mean f(real) - mean f(fake)``.
    lipschitz
        The steepest slope found: of the gradient at the samples and along the routes of the optimal
        plan, and between the ends of those routes. The true constant may be larger.
    exact
        W1 between the two samples.

    Examples
    --------
    >>> from kantor import gan
    >>> diagnosis = gan.Diagnosis(value=6.0, lipschitz=4.0, exact=3.0)
    >>> diagnosis.normalised, diagnosis.tightness
    (1.5, 0.5)
    """

    value: float
    lipschitz: float
    exact: float

    @property
    def normalised(self) -> float:
        """``value / lipschitz``: the estimate in the units of the data, never above `exact`."""
        return self.value / self.lipschitz if self.lipschitz else 0.0

    @property
    def tightness(self) -> float:
        """``normalised / exact``: 1 for an optimal critic, negative for one of the wrong sign."""
        return self.normalised / self.exact if self.exact else 1.0


def diagnose(
    critic: nn.Module, real: ArrayLike, fake: ArrayLike, *, size: int = 2000, rng: Any = None
) -> Diagnosis:
    """Set a critic's value and measured Lipschitz constant beside the exact W1.

    Parameters
    ----------
    critic
        A `Critic`, or any module that gives one score for each sample. It is run in evaluation
        mode, and not changed.
    real, fake
        Samples along the first axis. Distances are Euclidean over the other axes.
    size
        The most samples to use of each; a larger set is subsampled.
    rng
        A seed or a ``numpy.random.Generator``. By default, ``torch.manual_seed`` fixes the draws.

    Examples
    --------
    >>> import torch
    >>> from kantor import gan
    >>> doubling = torch.nn.Linear(1, 1)
    >>> _ = torch.nn.init.constant_(doubling.weight, 2.0)
    >>> diagnosis = gan.diagnose(doubling, [[3.0], [4.0]], [[0.0], [1.0]])
    >>> [round(v, 4) for v in (diagnosis.value, diagnosis.lipschitz, diagnosis.exact)]
    [6.0, 2.0, 3.0]
    """
    if not isinstance(critic, nn.Module):
        raise TypeError(f"critic must be a torch.nn.Module, got {type(critic).__name__}")
    size, rng, place = _checks.count(size, "size"), as_generator(rng), placement(critic)
    real, fake = as_samples(real, "real"), as_samples(fake, "fake")
    check_batches(real, fake)
    real, fake = (_subsample(samples, size, rng) for samples in (real, fake))

    x, y = (samples.reshape(len(samples), -1).cpu().double().numpy() for samples in (real, fake))
    transport = solve_points(x, y, p=1)
    rows, cols = (index.astype(np.intp) for index in transport.sparse_plan().coords)
    # Only now, since the critic's float type may be too narrow for the exact distance.
    real, fake = real.to(*place), fake.to(*place)
    shares = torch.from_numpy(rng.random((len(rows), *[1] * (real.ndim - 1)))).to(real)
    between = real[torch.from_numpy(rows)].lerp(fake[torch.from_numpy(cols)], shares)
    with evaluating(critic):
        measured = scores_and_slopes(critic, torch.cat([real, fake, between]))
    scores, slopes = (part.detach().cpu().double().numpy() for part in measured)
    high, low = scores[: len(x)], scores[len(x) : len(x) + len(y)]
    with np.errstate(all="ignore"):
        # The value is the plan's mean of these rises, so with them value <= lipschitz * exact.
        rises, runs = abs(high[rows] - low[cols]), _arrays.polar(x[rows] - y[cols])[0][:, 0]
        value = float(high.mean() - low.mean())
        lipschitz = float((rises / runs).max(where=runs > 0, initial=slopes.max()))
    if not math.isfinite(value + lipschitz):
        raise FloatingPointError(f"critic has value {value} and Lipschitz constant {lipschitz}")
    return Diagnosis(value, lipschitz, float(transport.cost))


def _subsample(samples: Tensor, size: int, rng: np.random.Generator) -> Tensor:
    if len(samples) <= size:
        return samples
    return samples[torch.from_numpy(rng.choice(len(samples), size, replace=False))]
