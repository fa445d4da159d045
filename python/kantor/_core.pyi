from collections.abc import Callable
from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Init: TypeAlias = tuple[_Array | None, ...]

simd: str

class Call:
    def __init__(
        self,
        batch: tuple[int, ...],
        a: _Array | None,
        b: _Array | None,
        mass: float | None,
        normalise: bool,
        total_tolerance: float,
        rounding: float,
        threads: int,
        report: Callable[[int, int], None] | None,
        /,
    ) -> None: ...

def available_threads() -> int: ...
def exact_dense(cost: _Array, call: Call, init: _Init, cost_only: bool, /) -> tuple[Any, ...]: ...
def exact_points(
    x: _Array, y: _Array, metric: int, p: float, call: Call, init: _Init, cost_only: bool, /
) -> tuple[Any, ...]: ...
