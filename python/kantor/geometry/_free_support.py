"""W2 barycenters whose atoms move (Cuturi and Doucet 2014)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kantor import _arrays, _checks
from kantor._arrays import Array, ArrayLike, Floats
from kantor._clouds import unit_of
from kantor._exact import ExactSolve
from kantor._host import normalised
from kantor._libraries import untraced
from kantor._operation import Arrays
from kantor._problem import Problem
from kantor._sparse_plan import sum_rows
from kantor.geometry._inputs import read_measures


@untraced
def free_support_barycenter(
    clouds: Sequence[ArrayLike],
    masses: Sequence[ArrayLike] | None = None,
    weights: ArrayLike | None = None,
    *,
    support: int | ArrayLike | None = None,
    support_masses: ArrayLike | None = None,
    rng: Any = None,
    threads: int | None = None,
) -> tuple[Array, Array]:
    """Place atoms of fixed masses so that their mean squared W2 distance to some clouds is least.

    Exact solves alternate with moves of each atom to the mean of its partners, until the cost no
    longer falls. Like k-means, that ends at a local minimum which depends on the start.

    Parameters
    ----------
    clouds
        Arrays of shapes ``(n_s, d)``, of any lengths.
    masses, weights
        As for `line_barycenter`.
    support
        The atoms to start from, or how many to draw from the clouds; by default one for each of
        ``support_masses``, or else as many as the largest cloud has.
    support_masses
        The masses of those atoms, equal by default.
    rng
        A seed or a ``numpy.random.Generator`` for that draw.
    threads
        As for `kantor.solve`.

    Returns
    -------
    points, masses
        Shapes ``(k, d)`` and ``(k,)``. The first has no last axis if the clouds are 1-D.

    Examples
    --------
    >>> from kantor import geometry
    >>> clouds = [[0, 0], [0, 4]], [[2, 4], [2, 0]]
    >>> geometry.free_support_barycenter(clouds, support=[[0, 1], [0, 3]])[0]
    array([[1., 0.],
           [1., 4.]])
    """
    is_count = support is None or np.isscalar(support)
    given, points, unscaled = read_measures(
        clouds,
        masses,
        weights=weights,
        support=None if is_count else support,
        support_masses=support_masses,
    )
    shares = [normalised(side, "masses") for side in unscaled]
    weights = given.shares("weights", len(points), "clouds")
    if is_count:
        if support is not None:
            count = _checks.count(support, "support")
        elif support_masses is not None:
            count = _checks.size(given["support_masses"].size, "support_masses", "entries")
        else:
            count = max(map(len, points))
        chances = np.concatenate([w * share for w, share in zip(weights, shares, strict=True)])
        repeats = count > int(np.count_nonzero(chances))
        atoms = _checks.generator(rng).choice(np.concatenate(points), count, repeats, chances)
    else:
        atoms = given.cloud("support")
        if atoms.shape[1] != points[0].shape[1]:
            raise ValueError(
                f"support has {atoms.shape[1]} coordinates per point and the clouds have "
                f"{points[0].shape[1]}"
            )
    own = given.shares("support_masses", len(atoms), "atoms of support")

    unit = unit_of(np.concatenate(points))
    # Clouds of one size are solved as a batch.
    sizes = np.array([len(cloud) for cloud in points]) * (weights > 0)
    groups = []
    for size in np.unique(sizes[sizes > 0]):
        members = np.flatnonzero(sizes == size)
        y, b = (np.array([part[s] for s in members]) for part in (points, shares))
        groups.append(_Group(own[own > 0], y / unit, b, weights[members], threads))
    result = atoms.copy()
    result[own > 0] = _descend(atoms[own > 0] / unit, groups) * unit
    is_flat = given.inputs.arrays["clouds[0]"].ndim == 1
    return given.out(result[:, 0] if is_flat else result), given.out(own)


class _Group:
    """Clouds of one size, with their last plans to start from."""

    def __init__(
        self, a: Floats, y: Floats, b: Floats, weights: Floats, threads: int | None
    ) -> None:
        problem = Problem((len(y),), len(a), y.shape[1], 2.0**-52, "euclidean", 2.0)
        problem.set_options(None, threads, False)
        self.solver = ExactSolve(problem, _arrays.FLOAT64)
        self.arrays: Arrays = {"y": y, "a": a, "b": b}
        self.weights = weights
        self.members = np.arange(len(y))[:, None]

    def pull(self, atoms: Floats) -> tuple[float, Floats]:
        """Return this group's terms of the cost, and of each atom's step to its partners' mean."""
        (costs,), state = self.solver.forward(self.arrays | {"x": atoms})
        self.arrays |= {f"init_{key}": state[key] for key in ("f", "g", "rows", "cols", "masses")}
        rows = state["rows"]
        shares = self.weights[:, None] * state["masses"] / self.arrays["a"][rows]
        steps = shares[..., None] * (self.arrays["y"][self.members, state["cols"]] - atoms[rows])
        return float(self.weights @ costs), sum_rows(steps, rows.ravel(), atoms.shape)


def _descend(atoms: Floats, groups: list[_Group]) -> Floats:
    """Alternate until the cost stops falling, as it must: there are finitely many plans."""
    previous = math.inf
    while True:
        costs, steps = zip(*(group.pull(atoms) for group in groups), strict=True)
        cost, step = sum(costs), sum(steps)
        atoms = atoms + step
        gain = groups[0].arrays["a"] @ np.square(step).sum(axis=1)
        if cost >= previous or gain <= 1e-15 * cost:
            return atoms
        previous = cost
