"""Permutation tests with transport statistics (Ramdas, Garcia Trillos and Cuturi 2017)."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kantor import _checks
from kantor._arrays import ArrayLike, Floats
from kantor._clouds import unit_of
from kantor._host import Given
from kantor._libraries import untraced
from kantor._sliced import random_directions
from kantor.stats import _statistics
from kantor.stats._statistics import Splits

STATISTICS = ("wasserstein", "sliced", "sinkhorn", "energy", "ramdas")

# Statistics this near the observed one, relatively, are ties that rounding has pulled apart.
_TIE = 1e-9


@dataclass(frozen=True, eq=False)
class TwoSampleResult:
    """The result of `two_sample_test`. It unpacks as ``statistic, pvalue``.

    Attributes
    ----------
    statistic
        Its value on the given samples.
    pvalue
        The share of splits, the given one included, whose statistic is at least as great.
    null_distribution
        The statistic of each split that was tried.
    """

    statistic: float
    pvalue: float
    null_distribution: Floats = field(repr=False)

    def __iter__(self) -> Iterator[float]:
        return iter((self.statistic, self.pvalue))


@untraced
def two_sample_test(
    x: ArrayLike,
    y: ArrayLike,
    *,
    statistic: str = "wasserstein",
    p: float | None = None,
    epsilon: float | None = None,
    projections: int | None = None,
    n_resamples: int = 999,
    rng: Any = None,
    threads: int | None = None,
) -> TwoSampleResult:
    """Test whether two independent samples come from the same distribution.

    The pooled sample is split again at random, so the level is exact for any distribution.

    Parameters
    ----------
    x, y
        Shapes ``(n, d)`` and ``(m, d)``, or 1-D arrays.
    statistic
        ``"wasserstein"``, ``"sliced"`` and ``"sinkhorn"`` are `kantor.wasserstein`,
        `kantor.sliced_wasserstein` and `kantor.sinkhorn_divergence`. ``"energy"`` is
        ``2 E|X - Y| - E|X - X'| - E|Y - Y'|``. ``"ramdas"``, for one dimension, compares ranks: its
        null law is the same for every continuous distribution.
    p
        The power of the distance in the first three, 2 by default.
    epsilon
        For ``"sinkhorn"``. By default a tenth of the p-th power of the root mean square distance
        between pooled points.
    projections
        For ``"sliced"``: how many directions, 128 by default.
    n_resamples
        How many random splits. If there are no more than this in all, each is tried once.
    rng
        A seed or a ``numpy.random.Generator``.
    threads
        As for `kantor.solve`.

    Examples
    --------
    >>> from kantor import stats
    >>> result = stats.two_sample_test([0, 1, 2], [10, 11, 12])
    >>> round(result.statistic, 12), result.pvalue
    (10.0, 0.1)
    """
    first, second = Given(x=x, y=y).clouds()
    pooled, count = np.concatenate([first, second]), len(first)
    n_resamples, random = _checks.count(n_resamples, "n_resamples"), _checks.generator(rng)
    threads = threads if threads is None else _checks.count(threads, "threads")
    measure, unit = _choose(pooled, statistic, p, epsilon, projections, random, threads)

    given = np.arange(len(pooled)) < count
    observed = measure(given[None])[0]
    smaller = min(count, len(second))
    is_complete = smaller < 64 and math.comb(len(pooled), smaller) <= n_resamples
    step = max(_statistics.CHUNK // pooled.size, 1)
    if is_complete:
        batches = _all_splits(given, step)
    else:
        sizes = np.diff([*range(0, n_resamples, step), n_resamples])
        batches = (random.permuted(np.tile(given, (size, 1)), axis=1) for size in sizes)
    null = np.concatenate([measure(splits) for splits in batches])

    extreme = np.count_nonzero(null >= observed - _TIE * max(observed, null.mean()))
    own = 0 if is_complete else 1
    return TwoSampleResult(
        float(observed * unit), float((extreme + own) / (len(null) + own)), null * unit
    )


def _choose(
    pooled: Floats,
    statistic: str,
    p: float | None,
    epsilon: float | None,
    projections: int | None,
    random: np.random.Generator,
    threads: int | None,
) -> tuple[Callable[[Splits], Floats], float]:
    """Return the statistic and the unit of its values. Nothing here may depend on the labels."""
    _checks.choice(statistic, "statistic", STATISTICS)
    for name, value, users in (
        ("p", p, STATISTICS[:3]),
        ("epsilon", epsilon, ("sinkhorn",)),
        ("projections", projections, ("sliced",)),
    ):
        if value is not None and statistic not in users:
            raise ValueError(f"{name} does not apply to statistic={statistic!r}")
    if statistic == "ramdas":
        if pooled.shape[1] != 1:
            raise ValueError(f"statistic='ramdas' needs x and y on a line, got {pooled.shape[1]}-D")
        return _statistics.Ramdas(pooled), 1.0

    if statistic == "wasserstein" and getattr(p, "ndim", 0) == 0 and p == math.inf:
        p = math.inf
    else:
        p = 2.0 if p is None else _checks.number(p, "p", least=1.0)
    if statistic == "sliced":
        count = 128 if projections is None else _checks.count(projections, "projections")
        directions = random_directions(count, pooled.shape[1], random)
        return _statistics.Sliced(pooled, p, directions, threads), 1.0
    if epsilon is not None:
        return _statistics.Sinkhorn(pooled, p, epsilon, threads), 1.0
    unit = unit_of(pooled)
    pooled = pooled / unit
    if statistic == "sinkhorn":
        if p * math.log2(unit) >= 1024:
            raise OverflowError("the divergence of x and y overflows float64; rescale them")
        epsilon = 0.1 * (2 * pooled.var(axis=0).sum()) ** (p / 2) or 1.0
        return _statistics.Sinkhorn(pooled, p, epsilon, threads), unit**p
    if statistic == "energy":
        return _statistics.Energy(pooled), unit
    return _statistics.Wasserstein(pooled, p, threads), unit


def _all_splits(given: Splits, step: int) -> Iterator[Splits]:
    """Yield every split with the sizes of the given one, `step` at a time."""
    members = itertools.combinations(range(len(given)), int(given.sum()))
    while batch := list(itertools.islice(members, step)):
        splits = np.zeros((len(batch), len(given)), bool)
        np.put_along_axis(splits, np.array(batch), True, axis=1)
        yield splits
