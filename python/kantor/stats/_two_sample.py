"""Permutation tests with transport statistics (Ramdas, Garcia Trillos and Cuturi 2017)."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from kantor import _checks
from kantor._arrays import ArrayLike, Floats
from kantor._clouds import unit_of
from kantor._host import Given
from kantor._libraries import untraced
from kantor._sliced import read_directions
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

    Examples
    --------
    >>> from kantor import stats
    >>> stats.two_sample_test([0], [1, 3], p=1).null_distribution
    array([2. , 1.5, 2.5])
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
    p: float = 2,
    epsilon: float | Literal["auto"] = "auto",
    projections: int | ArrayLike = 128,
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
        The power of the distance in the first three.
    epsilon
        For ``"sinkhorn"``. By default a tenth of the p-th power of the root mean square distance
        between pooled points.
    projections
        For ``"sliced"``, as in `kantor.sliced_wasserstein`.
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
    threads = _checks.threads(threads)
    given = np.arange(len(pooled)) < count
    step = max(_statistics.CHUNK // pooled.size, 1)
    if pooled.shape[1] == 1:
        order = np.argsort(pooled[:, 0])
        pooled, given = pooled[order], given[order]
        # Nothing is shared among the splits of a line, so a few at a time stay in the cache.
        step = 1 + step // 128
    measure, unit = _choose(pooled, count, statistic, p, epsilon, projections, random, threads)

    observed = measure(given[None])[0]
    smaller = min(count, len(second))
    is_complete = smaller < 64 and math.comb(len(pooled), smaller) <= n_resamples
    if is_complete:
        batches = _all_splits(given, step)
    else:
        sizes = np.diff([*range(0, n_resamples, step), n_resamples])
        batches = (_random_splits(size, len(pooled), count, random) for size in sizes)
    null = np.concatenate([measure(splits) for splits in batches])

    extreme = np.count_nonzero(null >= observed - _TIE * max(observed, (null / len(null)).sum()))
    own = 0 if is_complete else 1
    if float(max(observed, null.max())) * unit == math.inf:
        raise OverflowError("the statistic of x and y overflows float64; rescale them")
    return TwoSampleResult(
        float(observed * unit), float((extreme + own) / (len(null) + own)), null * unit
    )


def _choose(
    pooled: Floats,
    count: int,
    statistic: str,
    p: float,
    epsilon: float | Literal["auto"],
    projections: int | ArrayLike,
    random: np.random.Generator,
    threads: int | None,
) -> tuple[Callable[[Splits], Floats], float]:
    """Return the statistic and the unit of its values. Nothing here may depend on the labels."""
    _checks.choice(statistic, "statistic", STATISTICS)
    for name, value, default, users in (
        ("p", p, 2, STATISTICS[:3]),
        ("epsilon", epsilon, "auto", ("sinkhorn",)),
        ("projections", projections, 128, ("sliced",)),
    ):
        if not (np.isscalar(value) and value == default) and statistic not in users:
            raise ValueError(f"{name} does not apply to statistic={statistic!r}")
    if statistic == "ramdas":
        if pooled.shape[1] != 1:
            raise ValueError(f"statistic='ramdas' needs x and y on a line, got {pooled.shape[1]}-D")
        return _statistics.Ramdas(pooled), 1.0

    if statistic == "wasserstein" and getattr(p, "ndim", 0) == 0 and p == math.inf:
        p = math.inf
    else:
        p = _checks.number(p, "p", least=1.0)
    if statistic == "sliced":
        directions = read_directions(projections, pooled.shape[1], random)
        return _statistics.Sliced(pooled, p, directions, threads), 1.0
    if not (isinstance(epsilon, str) and epsilon == "auto"):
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
    if pooled.shape[1] == 1:
        return _statistics.LineWasserstein(pooled, count, p), unit
    return _statistics.Wasserstein(pooled, p, threads), unit


def _random_splits(size: int, points: int, count: int, random: np.random.Generator) -> Splits:
    """Mark the `count` points of least random key, which takes less time than a shuffle."""
    keys = random.integers(2**63, size=(size, points))
    return np.asarray(keys < np.partition(keys, count)[:, count, None])


def _all_splits(given: Splits, step: int) -> Iterator[Splits]:
    """Yield every split with the sizes of the given one, `step` at a time."""
    members = itertools.combinations(range(len(given)), int(given.sum()))
    while batch := list(itertools.islice(members, step)):
        splits = np.zeros((len(batch), len(given)), bool)
        np.put_along_axis(splits, np.array(batch), True, axis=1)
        yield splits
