"""A critic made of cones, which is 1-Lipschitz whatever its parameters."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from torch import Tensor, nn

from kantor._arrays import FLOAT32, FLOAT64, Floats
from kantor.gan._cells import Cloud, Indices, lengths

#: Distances are handled this many at a time, which stay in the cache.
BLOCK = 2**17
#: How many neighbouring points rule out cones together.
_PATCH = 512


def heights(
    points: Floats, apexes: Floats, offsets: Floats, error: float
) -> Iterator[tuple[slice, Floats]]:
    """Yield ``|point - apex| + offset`` to within `error`, a block of points at a time.

    A matrix product gives distances fastest, but keeps only half the digits of a short one. The
    cheapest arithmetic that is accurate enough is used.
    """
    point_lengths, apex_lengths = lengths(points), lengths(apexes)
    # A short distance needs a point and an apex of about the same length.
    reach, extent = sorted([point_lengths.max(), apex_lengths.max()])
    extent += abs(offsets).max()
    step = max(BLOCK // len(apexes), 4)
    blocks = [slice(start, start + step) for start in range(0, len(points), step)]
    for dtype in (FLOAT32, FLOAT64):
        unit = float(np.finfo(dtype).eps)
        if 2 * (unit**0.5 * reach + unit * extent) <= error:
            left = np.column_stack([points, point_lengths**2, np.ones(len(points))]).astype(dtype)
            right = np.vstack([-2 * apexes.T, np.ones(len(apexes)), apex_lengths**2])
            right, offsets = np.ascontiguousarray(right, dtype), offsets.astype(dtype)
            for rows in blocks:
                block = left[rows] @ right
                np.sqrt(np.abs(block, out=block), out=block)
                yield rows, np.add(block, offsets, out=block)
            return
    for rows in blocks:
        yield rows, cdist(points[rows], apexes) + offsets


def _lowest_cones(points: Floats, apexes: Floats, offsets: Floats, error: float) -> Indices:
    lowest = np.empty(len(points), dtype=np.intp)
    for patch in _patches(KDTree(points, _PATCH).tree):
        centre = points[patch].mean(axis=0)
        local, around = points[patch] - centre, apexes - centre
        # Over the patch, no cone rises or falls by more than its radius.
        levels = lengths(around) + offsets
        near = np.flatnonzero(levels <= levels.min() + 2 * lengths(local).max())
        for rows, block in heights(local, around[near], offsets[near], error):
            lowest[patch[rows]] = near[block.argmin(axis=1)]
    return lowest


def _patches(node: KDTree.node) -> list[Indices]:
    if isinstance(node, KDTree.leafnode):
        return [node.idx]
    return _patches(node.less) + _patches(node.greater)


class ConeCritic(nn.Module):
    """``f(z) = min_j |z - apex_j| + offset_j``.

    The lowest of some cones of slope 1 is 1-Lipschitz. With an apex at each point of one sample,
    the class holds an optimal critic. `error` is how closely the heights are compared.
    """

    def __init__(self, apexes: Floats, offsets: Floats, error: float) -> None:
        super().__init__()
        self.register_buffer("apexes", torch.from_numpy(apexes))
        self.register_buffer("offsets", torch.from_numpy(offsets))
        self.error = error

    def forward(self, points: Tensor) -> Tensor:
        z, apexes, offsets = (t.numpy(force=True) for t in (points, self.apexes, self.offsets))
        lowest = torch.from_numpy(_lowest_cones(z, apexes, offsets, self.error))
        return (points - self.apexes[lowest]).norm(dim=1) + self.offsets[lowest]

    def mean_over(self, cloud: Cloud) -> float:
        """Return the mean score of a cloud."""
        return float(cloud.weights @ self(torch.from_numpy(cloud.points)).numpy())
