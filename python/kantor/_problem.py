"""A problem's shape and options, checked before any number is read."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from kantor import _arrays, _checks, _native
from kantor._arrays import ArrayLike, Floats
from kantor._libraries import Inputs
from kantor._operation import Arrays, Shape
from kantor._sparse_cost import SparseCost

Relax: TypeAlias = float | tuple[float, float] | None
Tolerance: TypeAlias = float | Literal["auto"] | None

DEFAULT_MAX_ITER = 500_000
_CONSTRAINTS = (math.inf, math.inf)


@dataclass(slots=True)
class Entropy:
    """The options of an entropic solve."""

    epsilon: float
    #: Infinite where the marginal is a constraint.
    relax: tuple[float, float]
    #: Zero for a fixed budget.
    tol: float
    max_iter: int
    #: Whether the caller works in single precision.
    is_single: bool


@dataclass(slots=True)
class Problem:
    """Everything about a solve but its arrays."""

    batch: Shape
    rows: int
    cols: int
    #: The machine epsilon of the narrower weight array.
    precision: float
    #: None for a cost matrix.
    metric: str | None = None
    p: float = 1.0
    _: KW_ONLY
    #: The shape of the histograms, if the points are the cells of a grid.
    grid: Shape = ()
    #: A sparse cost is not among the arrays, since no framework can trace it.
    sparse: SparseCost | None = None
    #: Whether to scale each side to total 1, as the distances do.
    normalise: bool = False
    mass: float | None = None
    #: None for an exact solve.
    entropy: Entropy | None = None
    #: Zero for as many as the process may use.
    threads: int = 0
    progress: bool = False

    @property
    def total_tolerance(self) -> float:
        """The relative difference of totals that still counts as rounding."""
        return 1e-6 if self.precision < 1e-8 else max(1e-5, 4 * self.precision)

    def in_caller_units(self, values: Floats, unit: Floats) -> Floats:
        """Multiply by ``unit ** p``, which may be out of range where the product is not."""
        if (unit == 1).all() if unit.ndim else unit[()] == 1:
            return values
        with np.errstate(over="ignore", under="ignore"):
            scaled = np.sign(values) * (np.abs(values) ** (1 / self.p) * unit) ** self.p
        return np.where(unit == 1, values, scaled)

    @property
    def is_relaxed(self) -> bool:
        """Whether a marginal is a penalty, so that the totals may differ."""
        return self.entropy is not None and self.entropy.relax != _CONSTRAINTS

    @property
    def has_sparse_plan(self) -> bool:
        """Whether the plan is a list of entries on the host; if not, it can be used on a GPU."""
        return self.entropy is None or self.sparse is not None

    def weight_options(self) -> tuple[Any, ...]:
        """Return the fields of the native ``WeightOptions``."""
        mass = -1.0 if self.mass is None else self.mass
        return mass, self.normalise, self.is_relaxed, self.total_tolerance, 2 * self.precision

    def native_call(
        self, batch: Shape, arrays: Arrays, report: Callable[[int, int], None] | None = None
    ) -> _native.Call:
        """Gather the arguments that every function of the CPU extension takes."""
        a, b = arrays["a"], arrays["b"]
        a = a if a is None else _arrays.as_float64(a)
        b = b if b is None else _arrays.as_float64(b)
        return _native.Call(batch, a, b, self.weight_options(), self.threads, report)

    def weightless_call(
        self, batch: Shape = (), report: Callable[[int, int], None] | None = None
    ) -> _native.Call:
        """Do so for a function that reads no weights from them."""
        return self.native_call(batch, {"a": None, "b": None}, report)

    def clouds(
        self, arrays: Arrays, *, is_single: bool = False
    ) -> tuple[Floats, Floats, int, float, Shape]:
        """Return the native arguments that describe a cost between points."""
        x, y = arrays["x"], arrays["y"]
        if is_single:
            x, y = _arrays.cast(x, _arrays.FLOAT32), _arrays.cast(y, _arrays.FLOAT32)
        else:
            x, y = _arrays.as_points(x, y, shift=self.metric != "cosine")
        return x, y, _checks.METRICS.index(self.metric), self.p, proper_axes(self.grid)

    def set_entropy(
        self, epsilon: object, relax: object, tol: object, max_iter: object, dtype: np.dtype[Any]
    ) -> None:
        """Check and record the options of an entropic solve, or their absence."""
        is_default_tol = isinstance(tol, str) and tol == "auto"
        if epsilon is None:
            if relax is not None or max_iter is not None or not is_default_tol:
                name = "relax" if relax is not None else "tol" if max_iter is None else "max_iter"
                raise ValueError(f"{name} needs epsilon; without it the solve is exact")
            return
        if relax is not None and self.mass is not None:
            raise ValueError("relax and mass exclude each other; pass one of them")
        if self.mass == 0:
            raise ValueError("mass must be greater than 0 with epsilon, got 0")
        if tol is None and max_iter is None:
            raise ValueError("tol=None asks for a fixed budget, which needs max_iter")
        is_single = dtype == _arrays.FLOAT32
        if is_default_tol:
            tol = 1e-4 if is_single else 1e-6
        epsilon = _checks.number(epsilon, "epsilon", strict=True)
        # The solver divides by it, and multiplies it by the logarithms of weights.
        if not 1e-305 <= epsilon <= 1e305:
            raise ValueError(
                f"epsilon must be from 1e-305 to 1e305, got {epsilon}; rescale it with the cost"
            )
        self.entropy = Entropy(
            epsilon,
            _relax_pair(relax),
            0.0 if tol is None else _checks.number(tol, "tol", strict=True),
            DEFAULT_MAX_ITER
            if max_iter is None
            else min(_checks.count(max_iter, "max_iter"), 2**60),
            is_single,
        )

    def set_options(self, mass: object, threads: object, progress: object) -> None:
        """Check and record the options that every solver takes."""
        if mass is not None:
            self.mass = _checks.number(mass, "mass")
        if threads is not None:
            self.threads = min(_checks.count(threads, "threads"), 1024)
        self.progress = bool(progress)


def matrix_problem(inputs: Inputs) -> Problem:
    """Read the shape of a problem on ``cost``, ``a`` and ``b``."""
    cost = inputs.arrays["cost"]
    if cost is None or cost.ndim < 2:
        found = None if cost is None else f"shape {tuple(cost.shape)}"
        raise ValueError(f"cost must have shape (..., n, m), got {found}")
    shape = tuple(cost.shape)
    rows = _checks.size(shape[-2], "cost", "rows")
    cols = _checks.size(shape[-1], "cost", "columns")
    batch = _checks.broadcast(
        cost=shape[:-2],
        a=_checks.weights_batch(inputs.arrays["a"], "a", rows, "rows of cost"),
        b=_checks.weights_batch(inputs.arrays["b"], "b", cols, "columns of cost"),
    )
    return Problem(batch, rows, cols, weight_precision(inputs))


def sparse_problem(cost: Any, a: ArrayLike | None, b: ArrayLike | None) -> tuple[Problem, Inputs]:
    """Read a problem on a SciPy sparse cost."""
    # A view with the cost's shape and type, and no entries of its own.
    inputs = Inputs(cost=np.broadcast_to(np.zeros((), cost.dtype), cost.shape), a=a, b=b)
    if cost.ndim != 2:
        raise ValueError(f"a sparse cost must have shape (n, m), got shape {cost.shape}")
    problem = matrix_problem(inputs)
    problem.sparse = SparseCost.read(cost)
    del inputs.arrays["cost"]
    return problem, inputs


def points_problem(inputs: Inputs, p: object, metric: object) -> Problem:
    """Read the shape of a problem on ``x``, ``y``, ``a`` and ``b``, and make lines 2-D."""
    x = _checks.cloud_shape(inputs.arrays["x"], "x")
    y = _checks.cloud_shape(inputs.arrays["y"], "y")
    if x[-1] != y[-1]:
        raise ValueError(f"x has {x[-1]} coordinates per point and y has {y[-1]}")
    batch = _checks.broadcast(
        x=x[:-2],
        y=y[:-2],
        a=_checks.weights_batch(inputs.arrays["a"], "a", x[-2], "samples of x"),
        b=_checks.weights_batch(inputs.arrays["b"], "b", y[-2], "samples of y"),
    )
    for name in "xy":
        if inputs.arrays[name].ndim == 1:
            inputs.arrays[name] = inputs.arrays[name][:, None]
    power = _checks.number(p, "p", least=1.0)
    return Problem(batch, x[-2], y[-2], weight_precision(inputs), _checks.metric(metric), power)


def proper_axes(grid: Shape) -> Shape:
    """Return a grid's shape without its axes of one cell."""
    return tuple(size for size in grid if size > 1) if 1 in grid else grid


def _relax_pair(relax: object) -> tuple[float, float]:
    if relax is None:
        return _CONSTRAINTS
    is_pair = isinstance(relax, tuple | list) or getattr(relax, "ndim", 0) == 1
    sides: Any = relax if is_pair else (relax, relax)
    if len(sides) != 2:
        raise ValueError(f"relax must be one number or a pair, got {relax!r}")
    first, second = (
        math.inf if side == math.inf else _checks.number(side, "relax", strict=True)
        for side in sides
    )
    return first, second


def weight_precision(inputs: Inputs) -> float:
    """Return the machine epsilon of the narrower of ``a`` and ``b``."""
    return max(inputs.precisions.get("a", 0.0), inputs.precisions.get("b", 0.0))
