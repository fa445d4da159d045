from collections.abc import Callable
from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Init: TypeAlias = tuple[_Array | None, ...]
_Clouds: TypeAlias = tuple[_Array, _Array, int, float, tuple[int, ...]]
_Sparse: TypeAlias = tuple[_Array, _Array, _Array, int]
_Cost: TypeAlias = _Array | tuple[_Clouds, float, float] | _Sparse
_Weighting: TypeAlias = tuple[float | _Array | None, ...]
_Collection: TypeAlias = tuple[_Array, _Array, _Array, _Array, _Array]
_Ground: TypeAlias = tuple[int, float, bool, tuple[_Array, float, bool, bool, Any] | None]
_Words: TypeAlias = tuple[_Array, _Array]
# A status, the problem that it concerns, and the results.
_Result: TypeAlias = tuple[Any, ...]

simd: str
MOST_ALIGNED_DIMS: int
MOST_ITERATED_DIMS: int
MOST_MOMENT_DIMS: int

class Call:
    def __init__(
        self,
        batch: tuple[int, ...],
        a: _Array | None,
        b: _Array | None,
        weights: tuple[Any, ...],
        threads: int,
        report: Callable[[int, int], None] | None,
        /,
    ) -> None: ...

def entropic_solve(
    cost: _Cost, call: Call, settings: tuple[Any, ...], f: _Array | None, g: _Array | None, /
) -> _Result: ...
def entropic_adjoint(
    cost: _Cost, call: Call, settings: tuple[Any, ...], k: _Array, h: _Array, /
) -> _Result: ...
def entropic_plan(cost: _Cost, call: Call, weighting: _Weighting, out: _Array, /) -> _Result: ...
def entropic_apply(
    cost: _Cost, call: Call, weighting: _Weighting, v: _Array, transposed: bool, /
) -> _Result: ...
def entropic_pull(
    cost: _Cost, call: Call, weighting: _Weighting, wants_x: bool, wants_y: bool, /
) -> _Result: ...
def available_threads() -> int: ...
def exact_dense(cost: _Array, call: Call, init: _Init, cost_only: bool, /) -> _Result: ...
def exact_points(clouds: _Clouds, call: Call, init: _Init, cost_only: bool, /) -> _Result: ...
def exact_pull(
    clouds: _Clouds,
    call: Call,
    rows: _Array,
    cols: _Array,
    masses: _Array,
    units: _Array,
    weights: _Array,
    /,
) -> tuple[_Array, _Array]: ...
def exact_sparse(cost: _Sparse, call: Call, init: _Init, cost_only: bool, /) -> _Result: ...
def sparse_product(
    entries: tuple[_Array, ...], batch: tuple[int, ...], v: _Array, out: _Array, /
) -> None: ...
def sparse_sum(
    entries: tuple[_Array, ...], batch: tuple[int, ...], weights: _Array, out: _Array, /
) -> None: ...
def graph_flows(
    edges: tuple[int, _Array, _Array, bool], lengths: _Array, call: Call, detail: int, /
) -> _Result: ...
def tree_flows(
    tree: tuple[Any, ...], lengths: _Array | None, call: Call, detail: int, /
) -> _Result: ...
def bures_distances(f: _Array, g: _Array, call: Call, /) -> tuple[_Array, bool]: ...
def align_factors(f: _Array, g: _Array, call: Call, /) -> tuple[_Array, bool]: ...
def divide_by_factors(p: _Array, f: _Array, call: Call, /) -> tuple[_Array, bool]: ...
def gaussian_divergences(
    first: tuple[Any, ...], second: tuple[Any, ...], formula: int, call: Call, /
) -> tuple[_Array, bool]: ...
def point_extent(points: _Array, /) -> tuple[_Array, float]: ...
def point_moments(points: _Array, call: Call, /) -> tuple[_Array, _Array]: ...
def move_points(
    points: _Array, start: _Array, matrix: _Array, end: _Array, call: Call, /
) -> tuple[_Array, bool]: ...
def costs_between_few(x: _Array, y: _Array, p: float, call: Call, /) -> _Array: ...
def euclidean_distances(x: _Array, y: _Array, call: Call, /) -> _Array: ...
def factor_covariances(
    matrices: _Array, tolerance: float, call: Call, /
) -> tuple[_Array, bool]: ...

label_tile: int

def class_losses(
    logits: _Array,
    targets: _Array,
    ignored: int,
    losses: _Array | None,
    gradients: _Array,
    columns: _Array,
    epsilon: float,
    is_mean: bool,
    threads: int,
    /,
) -> float: ...
def cumulative_losses(
    logits: _Array,
    targets: _Array,
    positions: _Array,
    scale: float,
    losses: _Array,
    gradients: _Array,
    threads: int,
    /,
) -> None: ...
def compress_rows(rows: _Array, /) -> tuple[_Array, _Array, _Array] | None: ...
def normalise_rows(starts: _Array, masses: _Array, /) -> bool: ...
def narrow_losses(
    examples: tuple[Any, ...],
    columns: _Array,
    epsilon: float,
    tol: float,
    relax_a: float,
    relax_b: float,
    most: int,
    threads: int,
    /,
) -> None: ...
def shared_losses(
    examples: tuple[Any, ...],
    columns: _Array,
    epsilon: float,
    tol: float,
    relax_a: float,
    relax_b: float,
    least_gap: float,
    most_movement: float,
    threads: int,
    /,
) -> None: ...
def tree_losses(examples: tuple[Any, ...], tree: tuple[_Array, ...], threads: int, /) -> None: ...
def ordinal_losses(
    examples: tuple[Any, ...], positions: _Array, order: _Array, p: float, threads: int, /
) -> None: ...
def tree_columns(
    tree: tuple[_Array, ...], labels: _Array, out: _Array, threads: int, /
) -> None: ...
def tree_sums(tree: tuple[_Array, ...], masses: _Array, sums: _Array, /) -> None: ...
def embedding_columns(
    tiles: _Array,
    points: _Array,
    cityblock: bool,
    unit: float,
    p: float,
    out: _Array,
    threads: int,
    /,
) -> None: ...
def pairwise_exact(
    xs: _Collection, ys: _Collection | None, ground: _Ground, call: Call, /
) -> _Array: ...
def pairwise_entropic(
    xs: _Collection,
    ys: _Collection | None,
    ground: _Ground,
    settings: tuple[Any, ...],
    call: Call,
    /,
) -> _Array: ...
def pairwise_sliced(xs: _Collection, ys: _Collection | None, p: float, call: Call, /) -> _Array: ...
def pairwise_nearest(
    xs: _Collection, ys: _Collection, ground: _Ground, count: int, call: Call, /
) -> _Result: ...
def pairwise_plans(
    xs: _Collection, firsts: _Array, seconds: _Array, ground: _Ground, call: Call, /
) -> _Result: ...
def pairwise_moves(xs: _Collection, seconds: _Array, ground: _Ground, call: Call, /) -> _Result: ...
def has_triangles(cost: _Array, call: Call, /) -> bool: ...
def project_on_triangles(matrix: _Array, tolerance: float, call: Call, /) -> tuple[int, _Array]: ...
def check_weights(call: Call, rows: int, cols: int, /) -> tuple[int, int]: ...
def small_minimax(costs: _Array, marginals: _Array, pairs: _Array, /) -> tuple[_Array, _Array]: ...
def edit_distances(xs: _Words, ys: _Words | None, operations: _Array, call: Call, /) -> _Array: ...
def edit_counts(words: _Words, pairs: _Array, operations: _Array, call: Call, /) -> _Array: ...
def line_barycenter(
    measures: list[tuple[_Array, _Array, float]], call: Call, /
) -> tuple[_Array, _Array]: ...
def line_bottlenecks(x: _Array, y: _Array, kept: float, call: Call, /) -> _Result: ...
def line_distances(
    x: _Array, y: _Array, p: float, wanted: list[bool], call: Call, /
) -> _Result: ...
def line_map(x: _Array, y: _Array, call: Call, /) -> tuple[_Array, _Array]: ...
def aligned_mean(
    factors: _Array, weights: _Array, target: _Array, bases: _Array, call: Call, /
) -> _Array: ...
def entropic_barycenter(
    matrix: _Array | None,
    axes: list[_Array],
    histograms: _Array,
    weights: _Array,
    options: tuple[Any, ...],
    state: _Array,
    call: Call,
    /,
) -> tuple[int, float, int, _Array]: ...
