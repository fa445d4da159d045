"""The ``init`` argument."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from kantor import _checks
from kantor._arrays import ArrayLike
from kantor._libraries import Inputs
from kantor._operation import Arrays
from kantor._problem import Problem
from kantor._transport import Transport

Init: TypeAlias = Transport | tuple[ArrayLike, ArrayLike] | None


def read_init(init: Init, problem: Problem, inputs: Inputs) -> Arrays:
    """Return the arrays to start from, under the names that the solvers look for."""
    if isinstance(init, Transport):
        state = init._state
        is_at_hand = isinstance(state["f"], np.ndarray) and np.all(state.get("unit", 1) == 1)
        if is_at_hand:
            names = ("f", "g", "rows", "cols", "masses")
            return _checked(
                {f"init_{name}": state[name] for name in names if name in state}, problem
            )
        init = init.potentials
    if not isinstance(init, tuple | list) or len(init) != 2 or init[0] is None or init[1] is None:
        raise TypeError(f"init must be a Transport or potentials (f, g), got {type(init).__name__}")
    given = Inputs(inputs.library, **{"init[0]": init[0], "init[1]": init[1]})
    inputs.library = given.library
    return _checked(dict(zip(("init_f", "init_g"), given.arrays.values(), strict=True)), problem)


def _checked(arrays: Arrays, problem: Problem) -> Arrays:
    f, g = arrays["init_f"], arrays["init_g"]
    fits = f.shape[-1:] == (problem.rows,) and g.shape[-1:] == (problem.cols,)
    if fits:
        fits = all(
            _checks.broadcast(problem=problem.batch, init=side.shape[:-1]) == problem.batch
            for side in (f, g)
        )
    if not fits:
        raise ValueError(
            f"init has potentials of shapes {tuple(f.shape)} and {tuple(g.shape)}, but the problem "
            f"has shape {(*problem.batch, problem.rows, problem.cols)}"
        )
    return arrays
