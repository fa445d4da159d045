"""A critic made of cones, which is 1-Lipschitz whatever its parameters."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from kantor._arrays import Floats

#: Distances are handled this many at a time, which stay in the cache.
BLOCK = 2**17


def heights(
    points: Floats, apexes: Floats, offsets: Floats, error: float
) -> Iterator[tuple[slice, Floats]]:
    """Yield ``|point - apex| + offset`` to within `error`, a block of points at a time.

    A matrix product gives distances fastest, but keeps only half the digits of a short one. The
    cheapest arithmetic that is accurate enough is used.
    """
    x, c, b = map(torch.from_numpy, (points, apexes, offsets))
    x_squares, c_squares = (side.square().sum(1, keepdim=True) for side in (x, c))
    # A short distance needs a point and an apex of about the same length.
    reach = float(min(x_squares.max(), c_squares.max()).sqrt())
    rounding = float(max(x_squares.max(), c_squares.max()).sqrt() + b.abs().max())
    for dtype in (torch.float32, torch.float64):
        unit = torch.finfo(dtype).eps
        if by_product := 2 * (unit**0.5 * reach + unit * rounding) <= error:
            x = torch.cat([x, x_squares, torch.ones_like(x_squares)], 1).to(dtype)
            c = torch.cat([-2 * c, torch.ones_like(c_squares), c_squares], 1).to(dtype)
            b = b.to(dtype)
            break
    step = max(BLOCK // len(c), 4)
    columns = c.T.contiguous()
    for start in range(0, len(x), step):
        rows = slice(start, start + step)
        if by_product:
            block = (x[rows] @ columns).abs_().sqrt_()
        else:
            block = torch.cdist(x[rows], c, compute_mode="donot_use_mm_for_euclid_dist")
        yield rows, block.add_(b).numpy()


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
        arrays = (tensor.numpy(force=True) for tensor in (points, self.apexes, self.offsets))
        blocks = heights(*arrays, error=self.error)
        lowest = torch.from_numpy(np.concatenate([block.argmin(axis=1) for _, block in blocks]))
        return (points - self.apexes[lowest]).norm(dim=1) + self.offsets[lowest]
