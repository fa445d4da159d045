from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

_Runs: TypeAlias = tuple[int, int]

class Cost:
    def transposed(self) -> Cost: ...

class Place:
    def __init__(self, device: int, stream: int, /) -> None: ...

class Layout:
    def workspace_doubles(self) -> int: ...

def architectures() -> list[int]: ...
def device_count() -> int: ...
def matrix_cost(
    rows: int, cols: int, is_single: bool, matrix: _Runs, row_stride: int, col_stride: int, /
) -> Cost: ...
def point_cost(
    rows: int,
    cols: int,
    x: Sequence[_Runs],
    y: Sequence[_Runs],
    dims: int,
    pitch: int,
    is_cityblock: bool,
    power: float,
    scale: float,
    /,
) -> Cost: ...
def layout_for(cost: Cost, count: int, place: Place, /) -> Layout: ...
def splits_for(cost: Cost, count: int, place: Place, /) -> int: ...
def solve(
    cost: Cost,
    count: int,
    weights: tuple[Any, ...],
    settings: tuple[Any, ...],
    is_adjoint: bool,
    inputs: Sequence[_Runs],
    outputs: Sequence[_Runs],
    layout: Layout,
    workspace: int,
    control: int,
    place: Place,
    report: Callable[[int, int], None] | None,
    /,
) -> None: ...
def use_plan(
    cost: Cost,
    count: int,
    use: int,
    is_precise: bool,
    epsilon: float,
    power: float,
    parts: Sequence[_Runs],
    v: _Runs,
    width: int,
    out: int,
    splits: int,
    place: Place,
    /,
) -> None: ...
