"""The results of robust transport."""

from __future__ import annotations

from dataclasses import dataclass, field

from kantor._arrays import Array
from kantor._transport import Transport


@dataclass(frozen=True, eq=False)
class RobustTransport(Transport):
    """A `kantor.Transport` whose ``cost`` is the worst that its plan can meet.

    The plan is a mixture of exact plans, so it may have more than ``n + m`` entries. The
    ``potentials`` are those of an exact solve under the worst cost found, and ``iterations`` counts
    the exact solves.

    Attributes
    ----------
    gap
        The optimal cost under the worst cost found is ``cost - gap``, so no plan has a worst case
        below that.

    Examples
    --------
    >>> from kantor import robust
    >>> result = robust.minimax([[[0, 1], [1, 0]], [[1, 0], [0, 1]]])
    >>> bool(result.gap <= 1e-6 * result.cost)
    True
    """

    gap: Array


@dataclass(frozen=True, eq=False)
class MinimaxTransport(RobustTransport):
    """The result of `minimax`.

    Attributes
    ----------
    weights
        The worst mixture of the costs: shape ``(..., k)``, positive, with total 1.

    Examples
    --------
    >>> from kantor import robust
    >>> robust.minimax([[[0, 3], [3, 0]], [[1, 0], [0, 1]]]).weights.round(3)
    array([0.25, 0.75])
    """

    weights: Array


@dataclass(frozen=True, eq=False)
class UncertainTransport(RobustTransport):
    """The result of `solve_box` and `solve_ellipsoid`.

    Attributes
    ----------
    worst_cost
        The worst matrix of the set, of shape ``(..., n, m)``.

    Examples
    --------
    >>> from kantor import robust
    >>> robust.solve_box([[0, 1], [1, 0]], 0.5).worst_cost
    array([[0.5, 1.5],
           [1.5, 0.5]])
    """

    worst_cost: Array = field(repr=False)


@dataclass(frozen=True, eq=False)
class MetricTransport(RobustTransport):
    """The result of `mahalanobis_distance`, whose plan has total 1.

    Attributes
    ----------
    distance
        The root of ``cost``. It is differentiable too.
    eigenvalues, directions
        The worst form Ω, from its greatest eigenvalue: shapes ``(..., r)`` and ``(..., d, r)``,
        with orthonormal columns. Here ``r = d``, unless there are fewer points than that.

    Examples
    --------
    >>> from kantor import robust
    >>> robust.mahalanobis_distance([[0, 0]], [[3, 4]]).metric().round(2)
    array([[0.36, 0.48],
           [0.48, 0.64]])
    """

    distance: Array
    eigenvalues: Array = field(repr=False)
    directions: Array = field(repr=False)

    def metric(self) -> Array:
        """Build the worst form Ω as an array of shape ``(..., d, d)``."""
        return (self.directions * self.eigenvalues[..., None, :]) @ self.directions.mT


@dataclass(frozen=True, eq=False)
class SubspaceTransport(MetricTransport):
    """The result of `subspace_distance`.

    Attributes
    ----------
    subspace
        The first ``k`` of the ``directions``, so ``x @ subspace`` are coordinates in it.

    Examples
    --------
    >>> from kantor import robust
    >>> abs(robust.subspace_distance([[0, 0]], [[3, 4]], k=1).subspace).round(2)
    array([[0.6],
           [0.8]])
    """

    subspace: Array = field(repr=False)
