"""Pieces of the line for quadrature, and the rule on each.

The line is cut at anchors, where a density is concentrated or ends, and half-way between them.
A piece is integrated in the logarithm of the offset from its anchor. There a narrow peak, a pole
and a heavy tail are all smooth and about one unit wide.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Floats
from kantor.mixtures._components import Component, Place, between

#: An array of this type has a row for each panel, from `near` to `far` on one side of an anchor.
#: Where the panels leave off short of the anchor or of infinity, `limit` is how far they may be
#: extended; elsewhere it is NaN.
PANEL = np.dtype(
    [("pair", np.intp)]
    + [(name, np.float64) for name in ("high", "low", "direction", "near", "far", "limit")]
)
Panels: TypeAlias = NDArray[Any]

# Clenshaw and Curtis's rule. Its nodes include the ends, so no kink can hide beside one.
NODES = 33
_POINTS = np.polynomial.chebyshev.chebpts2(NODES)
_TO_COEFFICIENTS = np.linalg.inv(np.polynomial.chebyshev.chebvander(_POINTS, NODES - 1))
_WEIGHTS = 1 / (1 - np.arange(0, NODES, 2) ** 2) @ _TO_COEFFICIENTS[::2]
_SHARES = (_POINTS + 1) / 2


def _anchors(components: Sequence[Component]) -> list[Place]:
    """Return the anchors in order. A normal needs none within a deviation of another anchor."""
    wanted = sorted(
        (anchor, component.scale if component.is_normal else 0.0)
        for component in components
        for anchor in component.anchors()
    )
    anchors = [wanted[0][0]]
    for anchor, reach in wanted[1:]:
        if between(anchors[-1], anchor) > reach:
            anchors.append(anchor)
    return anchors


def first_panels(pair: int, components: Sequence[Component]) -> Iterator[tuple[float, ...]]:
    """Cover the line for components that are all continuous or all discrete."""
    is_discrete = components[0].is_discrete
    widths = [component.scale * component.spread for component in components]
    least, greatest = min(widths), max(widths)
    steps = 1 + math.ceil((math.log(greatest) - math.log(least)) / 2)
    edges = [least * 1e-7, least * 0.01, *np.geomspace(least / 2, 2 * greatest, 1 + steps).tolist()]
    edges += [8 * greatest, 100 * greatest]
    # Squares of standardised positions stay in range out to the outer limit.
    inner_limit, outer_limit = max(least * 1e-290, 1e-305), min(least * 1e140, 1e305)
    if is_discrete:
        # Powers of two, so that extended panels still end at integers.
        edges, inner_limit = [32.0, 1024.0], math.nan

    anchors = _anchors(components)
    sides: list[tuple[Place, int, float]] = [(anchors[0], -1, math.inf), (anchors[-1], 1, math.inf)]
    for left, right in itertools.pairwise(anchors):
        gap = between(left, right)
        half = gap // 2 if is_discrete else gap / 2
        # Supports that end at 0.1 + 0.2 and at 0.3 end together.
        if gap > min(1e-15 * abs(left[0]) + 1e-300, 1e-12 * least):
            sides += [(left, 1, half), (right, -1, gap - half)]

    for anchor, direction, length in sides:
        # Offsets among the integers count from 1.
        start, end = (1.0, length + 1) if is_discrete else (min(least, length) * 1e-18, length)
        cuts = [max(start, 1e-305), *(edge for edge in edges if start < edge < end)]
        cuts += [end] if end < math.inf else []
        limits = [inner_limit, *[math.nan] * (len(cuts) - 2)]
        if end == math.inf:
            limits[-1] = max(outer_limit, cuts[-1])
        for (near, far), limit in zip(itertools.pairwise(cuts), limits, strict=True):
            yield pair, *anchor, direction, near, far, limit


class Rule:
    """The nodes of some panels, one row for each.

    Among the integers, a short panel is summed term by term and a long one is integrated.
    """

    def __init__(self, panels: Panels, is_discrete: bool) -> None:
        near, far, direction = (panels[name][:, None] for name in ("near", "far", "direction"))
        #: The length of each panel in the logarithm of the offset.
        self.lengths = np.log(panels["far"] / panels["near"])
        sizes = near * np.exp(self.lengths[:, None] * _SHARES)
        #: Added to a log density, these give its mass per unit of that length.
        self.log_jacobians = np.log(sizes)
        self._is_summed = (
            is_discrete & (panels["far"] - panels["near"] <= NODES) & np.isnan(panels["limit"])
        )
        if is_discrete:
            is_summed = self._is_summed[:, None]
            counted = near + np.arange(NODES)
            sizes = np.where(is_summed, counted, np.floor(sizes)).clip(
                near, np.maximum(far - 1, near)
            )
            sizes -= direction > 0
            self.log_jacobians = np.where(
                is_summed, np.where(counted < far, 0, -np.inf), self.log_jacobians
            )
        self.offsets = direction * sizes

    def integrate(self, heights: Floats) -> tuple[Floats, Floats]:
        """Return the integrals over the panels, and estimates of their errors."""
        integrals = np.where(
            self._is_summed, heights.sum(axis=-1), heights @ _WEIGHTS * self.lengths
        )
        last_coefficients = np.abs(heights @ _TO_COEFFICIENTS[-4:].T).max(axis=-1)
        return integrals, np.where(self._is_summed, 0, last_coefficients * self.lengths)


def split(panels: Panels, is_discrete: bool) -> Panels:
    """Cut each panel in four."""
    cuts = np.geomspace(panels["near"], panels["far"], 5, axis=-1)
    cuts = np.round(cuts) if is_discrete else cuts
    parts = np.repeat(panels, 4)
    parts["near"], parts["far"], parts["limit"] = cuts[:, :-1].ravel(), cuts[:, 1:].ravel(), np.nan
    return parts


def extend(panels: Panels) -> Panels:
    """Return panels, three times as long, that continue these toward their limits."""
    near, far, limit = panels["near"], panels["far"], panels["limit"]
    is_outward, factor = limit >= far, (far / near) ** 3
    result = panels.copy()
    result["near"] = np.where(is_outward, far, np.maximum(near / factor, limit))
    result["far"] = np.where(is_outward, np.minimum(far * factor, limit), near)
    return result
