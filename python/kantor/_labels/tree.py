"""Labels on a tree."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from kantor import _checks, _native
from kantor._arrays import ArrayLike, Floats
from kantor._labels.cost import Examples, GroundCost, constant, numbers_of
from kantor._labels.targets import Integers, as_labels

# More than there can be labels.
_ROOM = 2.0**32


class LabelTree(GroundCost):
    """Labels at the nodes of a tree; the cost between two is the length of the path between them.

    The exact loss takes time linear in the number of nodes, whatever the target (Le et al. 2019).

    Parameters
    ----------
    parents
        The parent of each node, in any order, and -1 for the one root.
    weights
        The length of the edge from each node to its parent, by default 1. The root's is unused.
    labels
        The node of each label, which need not be a leaf. By default the leaves, in order.

    Attributes
    ----------
    parents, weights, labels
        The same, as read-only arrays. The root's weight is 0.

    Examples
    --------
    >>> tree = kantor.losses.LabelTree([3, 3, 4, 4, -1])
    >>> tree.matrix()
    array([[0., 2., 3.],
           [2., 0., 3.],
           [3., 3., 0.]])
    """

    def __init__(
        self,
        parents: ArrayLike,
        weights: ArrayLike | None = None,
        labels: ArrayLike | None = None,
    ) -> None:
        self.parents = _read_parents(parents)
        self.weights = _read_weights(weights, self.parents)
        self.labels = _read_labels(labels, self.parents)
        for array in (self.parents, self.weights, self.labels):
            array.setflags(write=False)

        depths, lengths = _paths_to_root(self.parents, self.weights)
        super().__init__(len(self.labels), 2 * float(lengths.max()), "weights")
        # The native code numbers the nodes from the deepest to the root.
        self._order = np.argsort(-depths, kind="stable").astype(np.int32)
        self._ranks = np.empty_like(self._order)
        self._ranks[self._order] = np.arange(len(depths))
        below = self._order[:-1]
        self._ordered = (
            self._ranks[self.parents[below]],
            self.weights[below],
            self._ranks[self.labels],
        )

    @classmethod
    def from_paths(cls, paths: Iterable[Iterable[Hashable]], *, decay: float = 1) -> LabelTree:
        """Build a taxonomy from each label's path of names, from the most general to its own.

        Edges from the root have length 1, and each level's are ``decay`` times the one's above.
        A path ends early at a missing value, so the rows of a table will do.

        Examples
        --------
        >>> paths = [("animal", "cat"), ("animal", "dog"), ("plant", "fern")]
        >>> kantor.losses.LabelTree.from_paths(paths, decay=0.5).matrix()[0]
        array([0., 1., 3.])
        """
        decay = _checks.number(decay, "decay", strict=True)
        children: dict[tuple[int, Hashable], int] = {}
        parents, weights, labels = [-1], [0.0], []
        # A table is read by its rows; iterating over a DataFrame would give its column names.
        for path in np.asarray(paths) if getattr(paths, "ndim", 1) == 2 else paths:
            if isinstance(path, str | bytes) or not isinstance(path, Iterable):
                raise TypeError(f"paths must hold a sequence of names for each label, got {path!r}")
            node = 0
            for name in itertools.takewhile(_is_name, path):
                if (node, name) not in children:
                    children[node, name] = len(parents)
                    parents.append(node)
                    weights.append(weights[node] * decay if node else 1.0)
                node = children[node, name]
            labels.append(node)
        _checks.size(len(labels), "paths", "labels")
        return cls(parents, weights, labels)

    @classmethod
    def from_linkage(cls, linkage: ArrayLike) -> LabelTree:
        """Build the tree of ``scipy.cluster.hierarchy.linkage``, with its cophenetic distances.

        Examples
        --------
        >>> kantor.losses.LabelTree.from_linkage([[0, 1, 1.0, 2], [2, 3, 4.0, 3]]).matrix()[0]
        array([0., 1., 4.])
        """
        merges = constant(linkage, "linkage")
        if merges.ndim != 2 or merges.shape[1] != 4:
            raise ValueError(f"linkage must have shape (K - 1, 4), got {merges.shape}")
        leaves = len(merges) + 1
        parents = np.full(2 * leaves - 1, -1)
        children = as_labels(merges[:, :2], "linkage", len(parents))
        parents[children] = np.arange(leaves, len(parents))[:, None]
        heights = np.concatenate([np.zeros(leaves), merges[:, 2] / 2])
        if (heights[parents] < heights).any():
            raise ValueError("linkage has a merge lower than one of its parts")
        return cls(parents, heights[parents] - heights, np.arange(leaves))

    def subtree_masses(self, masses: ArrayLike) -> Floats:
        """Sum masses of shape ``(..., K)`` over the subtree of each node, giving ``(..., nodes)``.

        W1 between ``a`` and ``b`` is ``abs(tree.subtree_masses(a - b)) @ tree.weights``.

        Examples
        --------
        >>> kantor.losses.LabelTree([3, 3, 4, 4, -1]).subtree_masses([1, 2, 4])
        array([1., 2., 4., 3., 7.])
        """
        given = numbers_of(masses, "masses")
        batch = _checks.weights_batch(given, "masses", self.n_labels, "labels")
        rows = np.ascontiguousarray(given.reshape(-1, self.n_labels), np.float64)
        sums = self._sums(rows)
        # The root's sum shows any bad entry or overflow. Huge masses of both signs may yet cancel.
        if np.count_nonzero(is_finite := np.isfinite(sums[-1])) < len(rows):
            _checks.finite(given, "masses")
            with np.errstate(over="ignore"):
                sums[:, ~is_finite] = self._sums(rows[~is_finite] / _ROOM) * _ROOM
            if not np.isfinite(sums).all():
                raise OverflowError("a sum of masses is too large for float64; rescale them")
        return sums.take(self._ranks, axis=0).T.reshape(*batch, len(self.parents))

    def _sums(self, rows: Floats) -> Floats:
        sums = np.zeros((len(self.parents), len(rows)))
        _native.tree_sums(self._ordered, rows, sums)
        return sums

    def _fill(self, labels: Integers, out: Floats, threads: int) -> None:
        _native.tree_columns(self._ordered, labels, out, threads)

    def _solve_exactly(self, examples: Examples, threads: int) -> bool:
        _native.tree_losses(examples, self._ordered, threads)
        return True

    def _flows(self, lengths: Floats, call: _native.Call, level: int) -> tuple[Any, ...]:
        """Solve for `kantor.graphs`. The tree's own lengths are in order already."""
        fields = *self._ordered, self._order, self._largest / 2
        return _native.tree_flows(fields, None if lengths is self.weights else lengths, call, level)

    def _is_metric(self, problems: int) -> bool:
        return True


def _is_name(value: object) -> bool:
    """Tell a name from None, NaN and pandas' NA, which pad the short paths of a table."""
    is_itself = value == value
    return value is not None and isinstance(is_itself, bool | np.bool_) and bool(is_itself)


def _read_parents(value: ArrayLike) -> Integers:
    given = constant(value, "parents")
    if given.ndim != 1:
        raise ValueError(f"parents must have shape (nodes,), got {given.shape}")
    parents = as_labels(given, "parents", _checks.size(len(given), "parents", "nodes"), -1).copy()
    if (roots := np.count_nonzero(parents == -1)) != 1:
        raise ValueError(f"parents must have one root, marked -1, got {roots}")
    return parents


def _read_weights(value: ArrayLike | None, parents: Integers) -> Floats:
    if value is None:
        return np.where(parents < 0, 0.0, 1.0)
    weights = constant(value, "weights")
    if weights.shape != parents.shape:
        raise ValueError(f"weights must have shape {parents.shape}, got {weights.shape}")
    _checks.refuse(weights, (weights < 0) & (parents >= 0), "weights", "has a negative length")
    return np.where(parents < 0, 0.0, weights.astype(np.float64))


def _read_labels(value: ArrayLike | None, parents: Integers) -> Integers:
    if value is None:
        return np.flatnonzero(np.bincount(parents + 1, minlength=len(parents) + 1)[1:] == 0)
    labels = as_labels(constant(value, "labels"), "labels", len(parents)).copy()
    if labels.ndim != 1 or not len(labels):
        raise ValueError(f"labels must have shape (K,), got {labels.shape}")
    return labels


def _paths_to_root(parents: Integers, weights: Floats) -> tuple[Integers, Floats]:
    """Return the edges and the length from each node to the root, by pointer doubling."""
    root = parents.argmin()
    above = np.where(parents < 0, root, parents)
    depths, lengths = (parents >= 0).astype(np.int64), weights
    with np.errstate(over="ignore"):
        for _ in range(len(parents).bit_length()):
            if (above == root).all():
                break
            depths, lengths, above = depths + depths[above], lengths + lengths[above], above[above]
    _checks.refuse(parents, above != root, "parents", "has a node whose ancestors form a cycle")
    return depths, lengths
