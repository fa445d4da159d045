"""The solvers' front doors."""

from __future__ import annotations

from kantor import _arrays
from kantor._arrays import ArrayLike
from kantor._exact import ExactSolve
from kantor._libraries import Inputs, untraced
from kantor._problem import Problem, matrix_problem, points_problem
from kantor._transport import Transport
from kantor._warm_start import Init, read_init


@untraced
def solve(
    cost: ArrayLike,
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    *,
    mass: float | None = None,
    init: Init = None,
    threads: int | None = None,
    progress: bool = False,
) -> Transport:
    """Find the cheapest plan that moves the weights ``a`` onto the weights ``b``.

    Parameters
    ----------
    cost
        Shape ``(..., n, m)``. Entries may be negative; ``+inf`` forbids a pair. Leading axes are a
        batch, and broadcast with those of the weights.
    a, b
        Non-negative weights of shapes ``(..., n)`` and ``(..., m)``, with equal totals unless
        ``mass`` is given. By default uniform with total 1.
    mass
        Move only this much, taking at most ``a`` from the rows and giving at most ``b`` to the
        columns.
    init
        An earlier result, or potentials ``(f, g)``, of a similar problem. It changes the time
        taken, not the optimum.
    threads
        By default the cores that this process may use, or ``OMP_NUM_THREADS`` if that is fewer.
        The result does not depend on it.
    progress
        Show a progress bar.

    Returns
    -------
    Transport
        Proved optimal against every pair.

    Raises
    ------
    InfeasibleError
        If no plan avoids the forbidden pairs.

    Examples
    --------
    >>> transport = kantor.solve([[4, 1], [2, 6]], a=[3, 1], b=[2, 2])
    >>> float(transport.cost)
    8.0
    >>> transport.plan()
    array([[1., 2.],
           [1., 0.]])
    """
    if _arrays.is_sparse(cost):
        raise TypeError("cost must be dense, with +inf for forbidden pairs; got a sparse array")
    inputs = Inputs(cost=cost, a=a, b=b)
    problem = matrix_problem(inputs)
    problem.set_options(mass, threads, progress)
    return _run(problem, inputs, init)


@untraced
def solve_points(
    x: ArrayLike,
    y: ArrayLike,
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    *,
    p: float = 2,
    metric: str = "euclidean",
    mass: float | None = None,
    init: Init = None,
    threads: int | None = None,
    progress: bool = False,
) -> Transport:
    """Solve transport between two point clouds, for the cost ``metric(x[i], y[j]) ** p``.

    Parameters
    ----------
    x, y
        Points of shapes ``(..., n, d)`` and ``(..., m, d)``. A 1-D array is points on a line, which
        are matched by sorting.
    a, b
        Weights, as for `solve`.
    p
        Any finite power of at least 1.
    metric
        ``"euclidean"``, ``"cityblock"`` or ``"cosine"``.
    mass, init, threads, progress
        As for `solve`.

    Examples
    --------
    >>> float(kantor.solve_points([[0, 0], [1, 0]], [[1, 2], [0, 2]]).cost)
    4.0
    """
    inputs = Inputs(x=x, y=y, a=a, b=b)
    problem = points_problem(inputs, p, metric)
    problem.set_options(mass, threads, progress)
    return _run(problem, inputs, init)


def _run(problem: Problem, inputs: Inputs, init: Init) -> Transport:
    arrays = inputs.arrays if init is None else inputs.arrays | read_init(init, problem, inputs)
    (cost,), state = inputs.library.run(ExactSolve(problem, inputs.dtype), arrays)
    return Transport(cost, cost, problem, inputs.library, inputs.dtype, state)
