"""Distances between mixing measures."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from kantor import _native
from kantor._arrays import FLOAT64, Array, narrow_exactly
from kantor._exact import _RESULTS, ExactDistance
from kantor._libraries import Inputs, untraced
from kantor._operation import CORE_AXES, Arrays, Shape, Values
from kantor._transport import Transport
from kantor.mixtures._measures import MIXING_NAMES, check_entries, read_measures


class MixtureDistance(ExactDistance):
    """A distance whose errors speak of the caller's mixtures."""

    names = MIXING_NAMES
    keeps_plan = False

    def evaluate(self, arrays: Arrays) -> tuple[Values, Arrays]:
        if self.keeps_plan:
            return [], dict(zip(_RESULTS, self.solve(arrays), strict=True))
        return super().evaluate(arrays)

    def check(self, result: tuple[Any, ...], arrays: Arrays) -> tuple[Any, ...]:
        if result[0]:
            check_entries(arrays, self.names)
            raise OverflowError("the mixtures span more than float64 can hold; rescale them")
        return result[2:]

    def distance(self, inputs: Inputs) -> Array:
        """Return the distance in the caller's library."""
        return inputs.library.value(self, inputs.arrays)

    def transport(self, inputs: Inputs) -> Transport:
        """Return the optimal plan, without its cost."""
        self.keeps_plan = True
        _, state = inputs.library.run(self, inputs.arrays)
        return Transport(None, None, self.problem, inputs.library, self.dtype, state)


class MixingDistance(MixtureDistance):
    """Between atoms, with a quicker way through a batch of small problems."""

    def evaluate(self, arrays: Arrays) -> tuple[Values, Arrays]:
        problem = self.problem
        # On a line, sorting is as quick.
        if not self.batch or arrays["x"].shape[-1] == 1:
            return super().evaluate(arrays)
        x, y = problem.clouds(arrays)[:2]
        costs = _native.costs_between_few(x, y, problem.p, problem.native_call(self.batch, arrays))
        distances = costs ** (1 / problem.p)
        is_unproved = np.isnan(costs)
        if 2 * is_unproved.sum() > costs.size:
            return super().evaluate(arrays)
        if is_unproved.any():
            check_entries(arrays, self.names)
            rest = select(arrays | {"x": x, "y": y}, self.batch, is_unproved)
            problem = dataclasses.replace(problem, batch=rest["x"].shape[:1])
            (distances[is_unproved],), _ = MixtureDistance(problem, FLOAT64).evaluate(rest)
        return [narrow_exactly(distances, self.dtype, "the distance")], {}


def select(arrays: Arrays, batch: Shape, index: Any) -> Arrays:
    """Return the arguments of the problems that an index or a mask picks from a batch."""
    return {
        key: array
        if array is None
        else np.broadcast_to(array, batch + array.shape[-CORE_AXES[key] :])[index]
        for key, array in arrays.items()
    }


@untraced
def mixing_distance(first: Any, second: Any, *, p: float = 2, threads: int | None = None) -> Array:
    """Compute the p-Wasserstein distance, root taken, between two mixing measures.

    The numbers of atoms may differ, and their order does not matter.

    Parameters
    ----------
    first, second
        Each is ``(weights, atoms)``, of shapes ``(..., k)`` and ``(..., k, d)``, or a Gaussian
        mixture, whose atoms are its means. Atoms with the shape of their weights are on a line.
        Weights are scaled to total 1, and None makes them equal. Leading axes are a batch and
        broadcast, so all the draws from a posterior are compared with a reference in one call.
    p
        Any finite power of at least 1.
    threads
        As for `kantor.solve`.

    Returns
    -------
    Array
        A scalar, or an array with the shape of the batch.

    Examples
    --------
    >>> from kantor import mixtures
    >>> truth = [0.5, 0.5], [-2.0, 2.0]
    >>> fitted = [0.25, 0.5, 0.25], [1.0, -2.0, 3.0]
    >>> float(mixtures.mixing_distance(fitted, truth, p=1))
    0.5
    """
    inputs, problem = read_measures(first, second, p, threads)
    return MixingDistance(problem, inputs.dtype).distance(inputs)


@untraced
def mixing_plan(first: Any, second: Any, *, p: float = 2, threads: int | None = None) -> Array:
    """Match the components of two mixing measures, as `mixing_distance` does.

    Returns
    -------
    Array
        Shape ``(..., k, l)``: the weight that each atom of ``first`` gives each atom of ``second``.

    Examples
    --------
    >>> from kantor import mixtures
    >>> truth = [0.5, 0.5], [-2.0, 2.0]
    >>> fitted = [0.25, 0.5, 0.25], [1.0, -2.0, 3.0]
    >>> mixtures.mixing_plan(fitted, truth).argmax(axis=-1)
    array([1, 0, 1])
    """
    inputs, problem = read_measures(first, second, p, threads)
    return MixtureDistance(problem, inputs.dtype).transport(inputs).plan()
