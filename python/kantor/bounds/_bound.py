"""What all the bounds share."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kantor import _checks
from kantor._arrays import ArrayLike, Floats
from kantor._host import finite_numbers, non_negative

#: What an assumed limit may be exceeded by, as rounding.
SLACK = 1 + 1e-6


@dataclass(frozen=True)
class Bound:
    """An upper bound, as a sum of named terms.

    Attributes
    ----------
    terms
        The terms, which show where a bound is loose.
    trivial
        What holds with no data at all.

    Examples
    --------
    >>> from kantor import bounds
    >>> bound = bounds.Bound({"training_loss": 0.25, "sampling": 0.5}, trivial=1.0)
    >>> bound.value, bound.vacuous
    (0.75, False)
    """

    terms: Mapping[str, float]
    trivial: float

    @property
    def value(self) -> float:
        """The sum of the terms."""
        return math.fsum(self.terms.values())

    @property
    def vacuous(self) -> bool:
        """Whether the bound says no more than `trivial`."""
        return bool(self.value >= self.trivial)


def read_delta(delta: object) -> float:
    """Return the probability that a bound fails."""
    return _checks.fraction(delta, "delta", strict=True)


def read_losses(values: ArrayLike, name: str, max_loss: float) -> Floats:
    """Return one or more losses, from 0 to `max_loss`."""
    array = finite_numbers(values, name)
    _checks.size(array.size, name, "entries")
    if np.count_nonzero((array < 0) | (array > max_loss * SLACK)):
        non_negative(array, name)
        _checks.refuse(array, array > max_loss * SLACK, name, f"exceeds max_loss={max_loss:g}")
    return array
