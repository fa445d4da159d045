"""Ground costs between labels that are points: embeddings, and ordinal labels."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kantor import _arrays, _checks, _native
from kantor._arrays import ArrayLike, Floats
from kantor._labels.cost import Examples, GroundCost, constant, padded
from kantor._labels.targets import Integers


class EmbeddingCost(GroundCost):
    """The cost ``metric(vectors[i], vectors[j]) ** p``, computed for the labels in use.

    Parameters
    ----------
    vectors
        One for each label, with shape ``(K, d)``.
    p
        Any positive power.
    metric
        ``"euclidean"``, ``"cityblock"`` or ``"cosine"``.

    Examples
    --------
    >>> from kantor import losses
    >>> losses.EmbeddingCost([[0, 0], [3, 4]]).matrix()
    array([[0., 5.],
           [5., 0.]])
    """

    def __init__(self, vectors: ArrayLike, *, p: float = 1, metric: str = "euclidean") -> None:
        self._metric = _checks.metric(metric)
        self._power = _checks.number(p, "p", strict=True)
        points = constant(vectors, "vectors")
        if points.ndim not in (1, 2):
            raise ValueError(f"vectors must have shape (K, d), got {points.shape}")
        points = points.reshape(_checks.cloud_shape(points, "vectors"))
        points = _arrays.as_points(points, points[:1], shift=metric != "cosine")[0]

        self._unit = 1.0
        if metric == "cosine":
            with np.errstate(over="ignore"):
                lengths, points = _arrays.polar(points)
            _checks.refuse(points, lengths == 0, "vectors", "has a zero vector, with no direction")
            # Between unit vectors, 1 - cos is half the squared distance.
            self._unit, self._power = math.sqrt(0.5), 2 * self._power
        # Centred and scaled, the points lose the least in single precision.
        sample = points[:: 1 + len(points) // 1000]
        with np.errstate(over="ignore"):
            points = points - np.sort(sample, axis=0)[(len(sample) - 1) // 2]
        size = float(np.abs(points).max())
        if size == math.inf:
            raise OverflowError("the labels are too far apart for float64; rescale them")
        exponent = math.frexp(size)[1]
        self._points = np.ldexp(points, -exponent)
        self._unit *= 2.0 ** (exponent - 1) * 2
        self._tiles: dict[np.dtype[Any], Floats] = {}

        extent = 2 * np.linalg.norm(self._points, 1 if metric == "cityblock" else 2, axis=1).max()
        with np.errstate(over="ignore"):
            super().__init__(len(points), (self._unit * extent) ** self._power, "vectors")
        self._fits_single &= 1e-30 < self._unit < 1e30

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_tiles": {}}

    def _fill(self, labels: Integers, out: Floats, threads: int) -> None:
        if out.dtype not in self._tiles:
            points = np.zeros((padded(self.n_labels), self._points.shape[1]), out.dtype)
            points[: self.n_labels] = self._points
            tiles = points.reshape(-1, _native.label_tile, points.shape[1]).mT
            self._tiles[out.dtype] = np.ascontiguousarray(tiles).reshape(len(tiles), -1)
        _native.embedding_columns(
            self._tiles[out.dtype],
            self._points[labels].astype(out.dtype, order="C"),
            self._metric == "cityblock",
            self._unit,
            self._power,
            out,
            threads,
        )

    def _is_metric(self, problems: int) -> bool:
        return self._power <= 1


class OrdinalCost(EmbeddingCost):
    """The cost ``abs(positions[i] - positions[j]) ** p``, for ratings, ages and other ranks.

    For ``p >= 1`` the exact loss takes linear time, whatever the target.

    Parameters
    ----------
    positions
        A number for each label, in any order; or the count ``K``, for ``0, 1, ..., K - 1``.
    p
        Any positive power.

    Examples
    --------
    >>> from kantor import losses
    >>> losses.OrdinalCost(3, p=2).matrix()
    array([[0., 1., 4.],
           [1., 0., 1.],
           [4., 1., 0.]])
    """

    def __init__(self, positions: int | ArrayLike, *, p: float = 1) -> None:
        if isinstance(positions, numbers.Integral):
            count = _checks.count(positions, "positions")
            positions = np.arange(_checks.size(count, "positions", "labels"))
        line = constant(positions, "positions")
        if line.ndim != 1 or not len(line):
            raise ValueError(f"positions must be a count or have shape (K,), got {line.shape}")
        super().__init__(line, p=p)
        self._positions = self._points[:, 0] * self._unit
        self._order = np.argsort(self._positions, kind="stable").astype(np.int32)
        is_rising = bool((self._positions[1:] >= self._positions[:-1]).all())
        self._is_cumulative = is_rising and self._power == 1 and self._fits_single

    def _solve_exactly(self, examples: Examples, threads: int) -> bool:
        if self._power >= 1:
            _native.ordinal_losses(examples, self._positions, self._order, self._power, threads)
        return self._power >= 1

    def _solve_rows(
        self, logits: Floats, target: NDArray[Any], scale: float, threads: int
    ) -> tuple[Floats, Floats] | None:
        if not self._is_cumulative:
            return None
        rows, masses = np.ascontiguousarray(logits), np.ascontiguousarray(_arrays.as_floats(target))
        losses, gradients = np.empty(len(rows)), np.empty(rows.shape, rows.dtype)
        _native.cumulative_losses(rows, masses, self._positions, scale, losses, gradients, threads)
        return None if math.isnan(losses.sum()) else (losses, gradients)
