"""A cost in the form that the kernels read."""

from __future__ import annotations

import math
from typing import Any

from kantor import _arrays
from kantor._arrays import FLOAT32, FLOAT64, Array
from kantor._gpu.device import NO_RUNS, Device, Operands, Runs
from kantor._operation import Arrays
from kantor._problem import Problem

_TILE = 32
# From this dimension on, squared distances are faster on tensor cores, which take 16 at a time.
_LEAST_TENSOR_DIMS = 6
_TENSOR_DEPTH = 16


def matrix_cost(problem: Problem, cost: Array, operands: Operands) -> Any:
    """Describe a matrix of floats where it lies, whatever its strides."""
    device = operands.device
    flat = operands.flatten(cost, 2)
    batch_stride, *strides = device.strides(flat)
    matrix = (device.address(flat), batch_stride)
    return device.native.matrix_cost(
        problem.rows,
        problem.cols,
        cost.itemsize == 4,
        matrix,
        *(stride // cost.itemsize for stride in strides),
    )


class PointCost:
    """The cost ``scale * sum(abs(x - y) or (x - y) ** 2) ** power`` between rescaled points."""

    def __init__(
        self, problem: Problem, arrays: Arrays, operands: Operands, *, is_single: bool
    ) -> None:
        assert problem.entropy is not None
        self.operands = operands
        self.is_cityblock = problem.metric == "cityblock"
        self.power = problem.p / 2 if problem.metric == "euclidean" else problem.p
        x, y = _arrays.as_points(arrays["x"], arrays["y"], shift=problem.metric != "cosine")
        self.dims = self.pitch = x.shape[-1]

        # A power of two brings the distance that costs one epsilon to about 1, and rounds nothing.
        degree = self.power if self.is_cityblock else 2 * self.power
        octaves = round(math.log2(problem.entropy.epsilon) / degree)
        self.zoom = 2.0**-octaves
        self.scale = 2.0 ** (octaves * degree - (problem.p if problem.metric == "cosine" else 0))
        if problem.metric == "cosine":
            x, y = _arrays.polar(x)[1], _arrays.polar(y)[1]
        wide = [x * self.zoom, y * self.zoom]

        #: The error of a cost from the tensor cores, however small that cost is.
        self.rounding: Array | None = None
        narrow: list[tuple[Runs, Runs]] = [(NO_RUNS, NO_RUNS)] * 2
        is_square = self.power == 1 and not self.is_cityblock
        if (
            is_single
            and is_square
            and (self.dims >= _LEAST_TENSOR_DIMS or problem.metric == "cosine")
        ):
            self.pitch = _round_up(self.dims, _TENSOR_DEPTH)
            centre = (
                wide[0].mean(axis=-2, keepdims=True) + wide[1].mean(axis=-2, keepdims=True)
            ) / 2
            centred = [cloud - centre for cloud in wide]
            narrow = [self.pack(cloud, with_norms=True) for cloud in centred]
            sizes = ((cloud * cloud).sum(axis=-1).mean(axis=-1) for cloud in centred)
            self.rounding = 2.0**-21 * self.scale * sum(sizes)
        elif is_single and problem.metric != "cosine":
            # Directions would be rounded here, in a way that only the products' error bound covers.
            self.pitch = _round_up(self.dims, 4)
            narrow = [self.pack(cloud, with_norms=False) for cloud in wide]
        self.allows_single = narrow[0][0] != NO_RUNS

        clouds = [
            (operands.runs(cloud, 2), *parts) for cloud, parts in zip(wide, narrow, strict=True)
        ]
        self.native = operands.device.native.point_cost(
            problem.rows,
            problem.cols,
            *clouds,
            self.dims,
            self.pitch,
            self.is_cityblock,
            self.power,
            self.scale,
        )

    def pack(self, cloud: Array, *, with_norms: bool) -> tuple[Runs, Runs]:
        """Pad a cloud to whole tiles in single precision, with its squared lengths if asked."""
        device: Device = self.operands.device
        *batch, size, _ = cloud.shape
        padded = device.zeros((*batch, _round_up(size, _TILE), self.pitch), FLOAT32)
        # Points this far out force double precision if they have weight, and must not become NaN.
        padded[..., :size, : self.dims] = device.xp.clip(cloud, -1e17, 1e17)
        norms = (_arrays.cast(padded, FLOAT64) ** 2).sum(axis=-1) if with_norms else None
        return self.operands.runs(padded, 2, FLOAT32), self.operands.runs(norms, 1, FLOAT32)

    def gradient_terms(self) -> tuple[float, float]:
        """Return q and c: a point's gradient is ``c * computed_cost ** q`` times the offset."""
        factor = self.scale * self.power * self.zoom * (1 if self.is_cityblock else 2)
        return 1 - 1 / self.power, factor


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple
