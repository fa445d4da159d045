"""f-divergences between distributions on a line, by adaptive quadrature on many pairs at once."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Floats
from kantor._errors import ConvergenceError
from kantor.mixtures import _panels
from kantor.mixtures._components import Density
from kantor.mixtures._generators import Generator
from kantor.mixtures._panels import Panels, Rule

Mask: TypeAlias = NDArray[np.bool_]

# The relative and absolute errors sought on each panel. Rounding in a density can put them out of
# reach; a result is then still returned if all its errors together are within those accepted.
_SOUGHT = 1e-11, 1e-15
_ACCEPTED = 1e-7, 1e-12

_NEGLIGIBLE = 1e-16
_MOST_ROUNDS = 40
_MOST_SPLITS = 2048
_BLOCK = 12
_LOG_UNDERFLOW = -700.0


def divergences(
    firsts: Sequence[Density], seconds: Sequence[Density], generator: Generator
) -> Floats:
    """Return the divergence of each of `firsts` from each of `seconds`."""
    result = np.empty((len(firsts), len(seconds)))
    for row, col in itertools.product(*(range(0, size, _BLOCK) for size in result.shape)):
        rows, cols = slice(row, row + _BLOCK), slice(col, col + _BLOCK)
        block = _Integrals(firsts[rows], seconds[cols], generator)
        # Infinities and zeros are expected, and are accounted for.
        with np.errstate(all="ignore"):
            block.integrate(is_discrete=False)
            block.integrate(is_discrete=True)
        values, is_sure = block.results()
        if not is_sure.all():
            index = [int(k) for k in np.argwhere(~is_sure)[0] + (row, col)]
            which = "first and second" if result.size == 1 else f"the components {index}"
            raise ConvergenceError(
                f"the divergence between {which} cannot be integrated to {_ACCEPTED[0]:g} in "
                "float64: a density or its logarithm is too noisy, singular or small where it "
                "matters, or a tail falls too slowly"
            )
        result[rows, cols] = values
    return result


class _Integrals:
    """The divergences of a block of pairs.

    The two densities are integrated too: mass that the panels missed then shows as a total below 1.
    """

    def __init__(
        self, firsts: Sequence[Density], seconds: Sequence[Density], generator: Generator
    ) -> None:
        self.firsts, self.seconds, self.generator = firsts, seconds, generator
        self.count = len(firsts) * len(seconds)
        #: The divergence and the two masses.
        self.totals = np.zeros((3, self.count))
        self.errors = np.zeros(self.count)
        self.is_infinite = np.zeros(self.count, bool)

    def results(self) -> tuple[Floats, Mask]:
        """Return the matrix of divergences, and which are accurate."""
        values, *masses = self.totals
        is_sure = self.errors <= _ACCEPTED[0] * values + _ACCEPTED[1]
        is_sure &= (np.abs(np.subtract(masses, 1)) <= _ACCEPTED[0]).all(axis=0)
        shape = len(self.firsts), len(self.seconds)
        values = np.where(self.is_infinite, np.inf, values.clip(0, sum(self.generator.limits)))
        return values.reshape(shape), (is_sure | self.is_infinite).reshape(shape)

    def integrate(self, *, is_discrete: bool) -> None:
        """Add the part on the integers, or that on the rest of the line."""
        firsts, seconds = (
            [[part for part in density if part[1].is_discrete == is_discrete] for density in side]
            for side in (self.firsts, self.seconds)
        )
        rows: list[tuple[float, ...]] = []
        for pair, (first, second) in enumerate(itertools.product(firsts, seconds)):
            if components := [component for _, component in first + second]:
                rows += _panels.first_panels(pair, components)
        panels = np.array(rows, _panels.PANEL)
        most_splits = _MOST_SPLITS + len(panels) // self.count

        for round_number in itertools.count():
            if not len(panels):
                return
            pairs, rule = panels["pair"], Rule(panels, is_discrete)
            f = _log_density(firsts, pairs // len(seconds), panels, rule)
            g = _log_density(seconds, pairs % len(seconds), panels, rule)
            heights, doubts = self.heights(*f, *g, rule)
            self.is_infinite[pairs[(heights[0] == np.inf).any(axis=-1)]] = True
            integrals, errors = rule.integrate(heights)

            estimates = np.abs(self.totals[0] + self.by_pair(pairs, integrals[0]))
            is_rough = errors[0] > _SOUGHT[0] * estimates[pairs] + _SOUGHT[1]
            is_rough |= errors[1:].max(axis=0) > _SOUGHT[0]
            is_rough |= doubts > _ACCEPTED[0] * estimates[pairs] + _ACCEPTED[1]
            is_rough &= self.by_pair(pairs, is_rough)[pairs] <= most_splits
            is_rough &= round_number < _MOST_ROUNDS
            for total, integral in zip(self.totals, integrals, strict=True):
                total += self.by_pair(pairs[~is_rough], integral[~is_rough])
            self.errors += self.by_pair(pairs[~is_rough], (errors[0] + doubts)[~is_rough])

            further = self.follow_ends(panels, rule, heights)
            panels = np.concatenate((_panels.split(panels[is_rough], is_discrete), further))
            panels = panels[~self.is_infinite[panels["pair"]]]

    def by_pair(self, pairs: NDArray[np.intp], values: Floats | Mask) -> Floats:
        """Add up the values of each pair's panels."""
        return np.asarray(np.bincount(pairs, values, self.count), np.float64)

    def heights(
        self, log_f: Floats, f_is_lost: Mask, log_g: Floats, g_is_lost: Mask, rule: Rule
    ) -> tuple[Floats, Floats]:
        """Return the three integrands, and their height beside any node where one is unknown."""
        top = np.maximum(log_f, log_g) + rule.log_jacobians
        log_ratio = np.where(top > -np.inf, log_g - log_f, 0)
        terms = self.generator.terms(top, np.where(np.isinf(log_ratio), 0, log_ratio))
        sides = zip((-np.inf, np.inf), self.generator.limits, (g_is_lost, f_is_lost), strict=True)
        for end, limit, is_lost in sides:
            at_end = log_ratio == end
            if limit == np.inf:
                # However little mass meets a true zero, the divergence is infinite.
                terms[at_end] = np.inf
                terms[is_lost] = np.nan
            else:
                terms[at_end] = limit * np.exp(top[at_end])
        heights = np.stack(
            (terms, np.exp(log_f + rule.log_jacobians), np.exp(log_g + rule.log_jacobians))
        )
        is_unknown = np.isnan(terms)
        if not is_unknown.any():
            return heights, np.zeros(len(terms))
        heights[0][is_unknown] = 0
        is_beside = is_unknown.copy()
        is_beside[:, 1:] |= is_unknown[:, :-1]
        is_beside[:, :-1] |= is_unknown[:, 1:]
        return heights, heights.max(axis=(0, 2), where=is_beside, initial=0)

    def follow_ends(self, panels: Panels, rule: Rule, heights: Floats) -> Panels:
        """Return further panels where an integrand has not died out toward an anchor or infinity.

        At the limit of the doubles, a divergence is infinite if its integrand outlives the
        densities, and neither falls nor bends toward a fall.
        """
        is_open = ~np.isnan(panels["limit"])
        panels, heights, lengths = panels[is_open], heights[:, is_open], rule.lengths[is_open]
        is_outward = panels["limit"] >= panels["far"]
        last = np.where(is_outward, heights[..., -1], heights[..., 0])
        first, middle = (
            np.where(is_outward, heights[0, :, 0], heights[0, :, -1]),
            heights[0, :, _panels.NODES // 2],
        )
        decay = np.log(middle / last[0]) / (lengths / 2)
        bend = (decay - np.log(first / middle) / (lengths / 2)) / (lengths / 2)
        persists = (last[0] > 0) & ~(decay > 1e-9)
        is_alive = (
            (last.max(axis=0) > _NEGLIGIBLE) | persists | (is_outward & self.generator.is_steep)
        )
        is_at_limit = (panels["limit"] >= panels["near"]) & (panels["limit"] <= panels["far"])

        diverges = is_at_limit & persists & (bend < 1e-4) & (last[1:].max(axis=0) < _NEGLIGIBLE)
        self.is_infinite[panels["pair"][diverges]] = True
        is_cut_off = is_at_limit & (last[0] > 0)
        remainders = np.where(persists, np.inf, last[0] / decay)
        self.errors += self.by_pair(panels["pair"][is_cut_off], remainders[is_cut_off])
        return _panels.extend(panels[is_alive & ~is_at_limit])


def _log_density(
    densities: Sequence[Density], owners: NDArray[np.intp], panels: Panels, rule: Rule
) -> tuple[Floats, Mask]:
    """Evaluate on each panel the density that owns it, and tell where underflow has hidden it."""
    result = np.full(rule.offsets.shape, -np.inf)
    hidden = result.copy()
    anchors = panels["high"], panels["low"]
    for owner, density in enumerate(densities):
        for weight, component in density:
            rows = np.flatnonzero(
                (owners == owner) & component.covers(anchors, panels["direction"])
            )
            if not len(rows):
                continue
            values = component.log_density(
                (anchors[0][rows, None], anchors[1][rows, None]), rule.offsets[rows]
            )
            if not (is_finite := np.isfinite(values)).all():
                values[~is_finite] = -np.inf
                if not component.has_gaps:
                    at_most = _LOG_UNDERFLOW + math.log(weight) - math.log(component.scale)
                    hidden[rows] = np.maximum(hidden[rows], np.where(is_finite, -np.inf, at_most))
            values += math.log(weight)
            result[rows] = values if len(density) == 1 else _log_sum(result[rows], values)
    return result, result < hidden


def _log_sum(first: Floats, second: Floats) -> Floats:
    """Do as `numpy.logaddexp`, which is not vectorised. A term under 1e-17 of the sum is lost."""
    top = np.maximum(first, second)
    # Unlike `maximum`, `fmax` drops the NaN between two infinities.
    gap = np.fmax(np.minimum(first, second) - top, -40)
    return np.asarray(top + np.log(1 + np.exp(gap)))
