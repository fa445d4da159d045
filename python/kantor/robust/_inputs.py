"""Reading sets of cost matrices."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kantor import _arrays, _checks
from kantor._arrays import ArrayLike
from kantor._libraries import NUMPY, Inputs, library_of
from kantor._problem import Problem, matrix_problem, weight_precision
from kantor._sparse_cost import SparseCost


def read_scenarios(costs: ArrayLike, a: ArrayLike, b: ArrayLike) -> tuple[Problem, Inputs]:
    """Read a stack or a list of costs, with the weights."""
    if _arrays.is_sparse(costs):
        raise TypeError("costs must be dense, or a list of sparse matrices; got one sparse array")
    if isinstance(costs, list | tuple) and not all(isinstance(c, list | tuple) for c in costs):
        costs = _stacked(costs)
    inputs = Inputs(costs=costs, a=a, b=b)
    shape = None if costs is None else tuple(inputs.arrays["costs"].shape)
    if shape is None or len(shape) < 3:
        raise ValueError(f"costs must have shape (..., k, n, m), got {shape}")
    _checks.size(shape[-3], "costs", "matrices")
    rows, cols = (
        _checks.size(shape[-2], "costs", "rows"),
        _checks.size(shape[-1], "costs", "columns"),
    )
    batch = _checks.broadcast(
        costs=shape[:-3],
        a=_checks.weights_batch(inputs.arrays["a"], "a", rows, "rows of costs"),
        b=_checks.weights_batch(inputs.arrays["b"], "b", cols, "columns of costs"),
    )
    return Problem(batch, rows, cols, weight_precision(inputs)), inputs


def read_uncertain(
    cost: ArrayLike, deviation: ArrayLike, a: ArrayLike, b: ArrayLike
) -> tuple[Problem, Inputs]:
    """Read a cost and its deviations, which get at least two axes, with the weights."""
    if deviation is None:
        raise TypeError("deviation must be an array of real numbers, got None")
    # Like a list, a Python number has no width of its own.
    deviation = [deviation] if type(deviation) in (int, float) else deviation
    inputs = Inputs(cost=_dense(cost), deviation=deviation, a=a, b=b)
    problem = matrix_problem(inputs)
    given = inputs.arrays["deviation"]
    padded = inputs.arrays["deviation"] = given[(None,) * max(2 - given.ndim, 0)]
    if padded.shape[-2] not in (1, problem.rows) or padded.shape[-1] not in (1, problem.cols):
        raise ValueError(
            f"deviation has shape {tuple(given.shape)}, which does not broadcast to the "
            f"{(problem.rows, problem.cols)} of cost"
        )
    batch = _checks.broadcast(problem=problem.batch, deviation=tuple(padded.shape[:-2]))
    return replace(problem, batch=batch), inputs


def _stacked(costs: ArrayLike) -> ArrayLike:
    """Stack matrices in their own library, so that gradients reach each of them."""
    inputs = Inputs(**{f"costs[{k}]": _dense(cost) for k, cost in enumerate(costs)})
    matrices = list(inputs.arrays.values())
    for k, matrix in enumerate(matrices):
        if matrix is None:
            raise TypeError(f"costs[{k}] must be an array of real numbers, got None")
        if (shape := tuple(matrix.shape)) != (first := tuple(matrices[0].shape)):
            raise ValueError(f"costs[{k}] has shape {shape}, but costs[0] has shape {first}")
    matrices = [inputs.library.outward(m) if library_of(m) is NUMPY else m for m in matrices]
    return _arrays.namespace(matrices[0]).stack(matrices)


def _dense(cost: ArrayLike) -> ArrayLike:
    """Fill a sparse cost's absent entries with ``+inf``, which forbids them."""
    if not _arrays.is_sparse(cost):
        return cost
    if cost.ndim != 2:
        raise ValueError(f"a sparse cost must have shape (n, m), got shape {cost.shape}")
    begin, indices, values, _ = SparseCost.read(cost)
    dense = np.full(cost.shape, np.inf, np.float32 if cost.dtype == np.float32 else np.float64)
    dense[np.repeat(np.arange(len(dense)), np.diff(begin)), indices] = values
    return dense
