"""The result of evaluating a bound."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass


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
    >>> bound = Bound({"training loss": 0.25, "sampling": 0.5}, trivial=1.0)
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
