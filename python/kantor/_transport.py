"""The result of a solve."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from kantor import _arrays, _checks
from kantor._arrays import Array, ArrayLike
from kantor._gibbs_plan import GibbsPlan, engine_for
from kantor._libraries import Inputs, Library, untraced
from kantor._operation import Arrays, Operation, Shape, Spec, Values, sum_to
from kantor._problem import Problem
from kantor._sparse_plan import PaddedPlan

if TYPE_CHECKING:
    from scipy.sparse import coo_array

# The system may grant a larger array, and then kill the process that fills it.
_MOST_DENSE_ENTRIES = 2**32


@dataclass(frozen=True, eq=False)
class Transport:
    """An optimal plan with its cost and potentials, or a batch of them.

    Arrays come back in the library, device and float width of the input, with the batch axes in
    front. To automatic differentiation, all but ``cost`` and ``objective`` are constants.

    Attributes
    ----------
    cost
        The cost of the plan, ``sum(P * C)``.
    objective
        What was minimised. For an exact solve it is ``cost``; for an entropic one it includes the
        penalties.

    Examples
    --------
    >>> transport = kantor.solve([[0, 2], [1, 0]], [3, 1], [2, 2])
    >>> float(transport.cost), transport.sparse_plan().nnz
    (2.0, 3)
    >>> f, g = transport.potentials
    >>> float(f @ [3, 1] + g @ [2, 2])
    2.0
    """

    __module__ = "kantor"

    cost: Array
    objective: Array
    _problem: Problem = field(repr=False)
    _library: Library = field(repr=False)
    _dtype: np.dtype[Any] = field(repr=False)
    _state: Arrays = field(repr=False)

    @property
    def potentials(self) -> tuple[Array, Array]:
        """The dual variables ``(f, g)``, of shapes ``(..., n)`` and ``(..., m)``.

        After an exact solve, ``f[i] + g[j] <= C[i, j]`` for every pair, with equality where the
        plan has mass. After an entropic one, the plan is
        ``a[i] * b[j] / T * exp((f[i] + g[j] - C[i, j]) / epsilon)`` with
        ``T = sqrt(a.sum() * b.sum())``. In balanced transport their constant is fixed by
        ``f @ a == g @ b``.
        """
        problem, dtype = self._problem, self._dtype

        def read(_: _Read, state: Arrays) -> Values:
            potentials = [state["f"], state["g"]]
            if "unit" in state:
                potentials = [
                    problem.in_caller_units(p, state["unit"][..., None]) for p in potentials
                ]
            return [_arrays.narrow(p, dtype) for p in potentials]

        f, g = self._read(read, Spec((problem.rows,), dtype), Spec((problem.cols,), dtype))
        return f, g

    @property
    def marginal_error(self) -> Array:
        """The L1 distance of the plan's marginals from what they should be, over the total mass."""
        return self._read_scalar("marginal_error", self._dtype)

    @property
    def iterations(self) -> Array:
        """The number of pivots of an exact solve, or of sweeps over the cost of an entropic one."""
        return self._read_scalar("iterations", self._library.width(np.dtype(np.int64)))

    def plan(self) -> Array:
        """Build the plan as a dense array of shape ``(..., n, m)``, of at most 2**32 entries."""
        problem, dtype = self._problem, self._dtype
        entries = math.prod(problem.batch) * problem.rows * problem.cols
        if entries > _MOST_DENSE_ENTRIES:
            advice = "sparse_plan() or apply()" if problem.has_sparse_plan else "apply()"
            raise MemoryError(
                f"the dense plan would take {entries * dtype.itemsize / 1e9:,.0f} GB, and is "
                f"limited to {_MOST_DENSE_ENTRIES:,} entries; use {advice}"
            )

        def read(operation: _Read, state: Arrays) -> Values:
            return [operation.plan(state).dense(dtype)]

        return self._read(read, Spec((problem.rows, problem.cols), dtype))[0]

    @untraced
    def sparse_plan(self) -> coo_array:
        """Return the plan as a SciPy array; an exact one has fewer than ``n + m`` entries."""
        problem = self._problem
        if self._library.name == "jax" and not isinstance(self._state["f"], np.ndarray):
            raise TypeError("sparse_plan() cannot be traced by JAX; use plan() or apply()")
        if problem.has_sparse_plan:
            return PaddedPlan(problem, problem.batch, self._state).sparse(self._dtype)
        from scipy.sparse import coo_array

        return coo_array(self._library.to_numpy(self.plan()))

    @untraced
    def apply(self, v: ArrayLike, *, transpose: bool = False) -> Array:
        """Compute ``P @ v`` without forming the plan.

        Parameters
        ----------
        v
            As for ``@``: a vector of length ``m``, or matrices of shape ``(..., m, k)``.
        transpose
            Compute ``P.mT @ v`` instead, where ``v`` has ``n`` rows.

        Examples
        --------
        Where each point goes, on average:

        >>> y = [[5.0, 1.0], [0.0, 1.0]]
        >>> 2 * kantor.solve_points([[0.0, 0.0], [5.0, 0.0]], y).apply(y)
        array([[0., 1.],
               [5., 1.]])
        """
        inputs = Inputs(self._library, v=v)
        v = inputs.arrays["v"]
        transpose = _checks.flag(transpose, "transpose")
        length = self._problem.rows if transpose else self._problem.cols
        if v is None or v.ndim == 0 or v.shape[-min(v.ndim, 2)] != length:
            found = None if v is None else tuple(v.shape)
            raise ValueError(f"v must have shape ({length},) or (..., {length}, k), got {found}")
        matrix = v[:, None] if v.ndim == 1 else v
        batch = _checks.broadcast(plan=self._problem.batch, v=tuple(matrix.shape[:-2]))
        is_double = inputs.precisions["v"] == 2.0**-52 and not isinstance(v, np.ndarray)
        dtype = inputs.library.width(_arrays.FLOAT64 if is_double else self._dtype)
        operation = _Apply(self._problem, batch, dtype, matrix.shape[-1], transpose)
        (product,), _ = inputs.library.run(operation, {**self._state, "v": matrix})
        return product[..., 0] if v.ndim == 1 else product

    @untraced
    def _read(self, read: Callable[[_Read, Arrays], Values], *specs: Spec) -> Sequence[Array]:
        operation = _Read(self._problem, self._problem.batch, self._dtype, read, specs)
        return self._library.run(operation, self._state)[0]

    def _read_scalar(self, name: str, dtype: np.dtype[Any]) -> Array:
        return self._read(
            lambda _, state: [_arrays.cast(state[name], dtype, copy=True)], Spec((), dtype)
        )[0]


@dataclass
class _OnState(Operation):
    """An operation on what a solve left, in the place where it ran."""

    problem: Problem
    batch: Shape
    dtype: np.dtype[Any]

    def __post_init__(self) -> None:
        self.runs_on_gpu = not self.problem.has_sparse_plan

    def plan(self, state: Arrays) -> PaddedPlan | GibbsPlan:
        if self.problem.has_sparse_plan:
            return PaddedPlan(self.problem, self.batch, state)
        return GibbsPlan(engine_for(self.problem, self.batch, state, self.device))


@dataclass
class _Read(_OnState):
    """Some function of the state."""

    read: Callable[[_Read, Arrays], Values]
    specs: Sequence[Spec]

    def forward(self, arrays: Arrays) -> tuple[Values, Arrays]:
        return self.read(self, arrays), {}

    def value_specs(self) -> Sequence[Spec]:
        return self.specs


@dataclass
class _Apply(_OnState):
    """The product of a plan and a matrix, which is differentiable in the matrix."""

    width: int
    transpose: bool
    differentiable = ("v",)
    differentiable_values = 1

    def forward(self, arrays: Arrays) -> tuple[Values, Arrays]:
        v = arrays["v"]
        with np.errstate(over="ignore", invalid="ignore"):
            product = self.plan(arrays).apply(v, transpose=self.transpose)
            product = _arrays.cast(product, self.dtype)
        if not _arrays.namespace(product).isfinite(product).all():
            _checks.finite(v if self.device is None else self.device.to_host(v), "v")
            raise OverflowError(f"the product is too large for {self.dtype}; rescale v")
        return [product], {}

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        gradient = self.plan(arrays).apply(cotangents[0], transpose=not self.transpose)
        return {"v": sum_to(gradient, arrays["v"].shape)}

    def value_specs(self) -> Sequence[Spec]:
        return [
            Spec(
                (self.problem.cols if self.transpose else self.problem.rows, self.width), self.dtype
            )
        ]
