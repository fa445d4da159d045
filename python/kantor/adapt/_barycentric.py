"""The maps that a coupling defines, by the mean of each point's partners."""

from __future__ import annotations

import functools

import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Floats
from kantor._clouds import mean_of
from kantor._displacement import Displacement
from kantor._nearest import searcher
from kantor.adapt._plans import Coupling

# Below this, the entries of a row have begun to underflow.
_LEAST_MASS = 1e-250


class Barycentric:
    """The map from the source to the target, and its kin. Each is built when it is first used."""

    def __init__(
        self, coupling: Coupling, source: Floats, target: Floats, threads: int | None
    ) -> None:
        self.coupling = coupling
        self.source = source
        self.target = target
        self.threads = threads

    def __call__(self, points: Floats) -> Floats:
        return self.forward(points)

    @functools.cached_property
    def images(self) -> tuple[Floats, Floats]:
        """Where each source point goes, and its mass."""
        return self.averages(self.target, transpose=False)

    @functools.cached_property
    def forward(self) -> Displacement:
        """The map from the source to the target."""
        return Displacement(self.source, *self.images, self.threads)

    @functools.cached_property
    def backward(self) -> Displacement:
        """The map from the target to the source."""
        return Displacement(self.target, *self.averages(self.source, transpose=True), self.threads)

    def of_some(self, rows: NDArray[np.intp] | None) -> Displacement:
        """Return the map that follows only these source points, or all if none of them moves."""
        images, masses = self.images
        if rows is None or not masses[rows].any():
            return self.forward
        return Displacement(self.source[rows], images[rows], masses[rows], self.threads)

    def carry(self, values: Floats) -> Floats:
        """Return what each target point receives; one that gets no mass follows its neighbour."""
        means, masses = self.averages(values, transpose=True)
        if not masses.all():
            served = masses > 0
            stand_ins = searcher(self.target[served], self.threads)(self.target[~served])
            means[~served] = means[served][stand_ins]
        return means

    def averages(self, values: Floats, *, transpose: bool) -> tuple[Floats, Floats]:
        """Return the mean of `values` over each point's partners, and the mass of each point."""
        centre = mean_of(values)
        columns = np.empty((len(values), values.shape[1] + 1))
        columns[:, -1] = 1
        np.subtract(values, centre, out=columns[:, :-1])
        sums = self.coupling.apply(columns, transpose=transpose)
        masses = divisors = sums[:, -1].copy()
        if masses.min() <= _LEAST_MASS:
            refuse_no_mass(masses)
            masses[masses <= _LEAST_MASS] = 0
            divisors = np.where(masses > 0, masses, np.inf)
        means = sums[:, :-1] / divisors[:, None]
        means += centre
        return means, masses


def refuse_no_mass(masses: Floats) -> None:
    """Raise if a relaxed plan has underflowed."""
    if not (masses > _LEAST_MASS).any():
        raise ValueError("relax is so small beside the costs that no mass is moved; raise it")
