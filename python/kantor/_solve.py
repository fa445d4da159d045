"""The solvers' front doors."""

from __future__ import annotations

from kantor import _arrays
from kantor._arrays import ArrayLike
from kantor._entropic import EntropicSolve, geometry
from kantor._errors import ConvergenceError
from kantor._exact import ExactSolve
from kantor._grid import grid_problem
from kantor._libraries import Inputs, untraced
from kantor._problem import (
    Problem,
    Relax,
    Tolerance,
    matrix_problem,
    points_problem,
    sparse_problem,
)
from kantor._transport import Transport
from kantor._warm_start import Init, read_init


@untraced
def solve(
    cost: ArrayLike,
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    *,
    epsilon: float | None = None,
    relax: Relax = None,
    mass: float | None = None,
    tol: Tolerance = "auto",
    max_iter: int | None = None,
    init: Init = None,
    threads: int | None = None,
    progress: bool = False,
) -> Transport:
    """Find the cheapest plan that moves the weights ``a`` onto the weights ``b``.

    Parameters
    ----------
    cost
        Shape ``(..., n, m)``. Entries may be negative; ``+inf`` forbids a pair. Leading axes are a
        batch, and broadcast with those of the weights. A SciPy sparse array of shape ``(n, m)``
        allows only its stored pairs, and a stored zero is a pair that costs nothing.
    a, b
        Non-negative weights of shapes ``(..., n)`` and ``(..., m)``, with equal totals unless
        ``relax`` or ``mass`` is given. By default uniform with total 1.
    epsilon
        None for the exact problem. Otherwise ``epsilon * KL(P | a b' / T)`` is added to the
        objective, where ``T = sqrt(a.sum() * b.sum())``. It is in the units of the cost.
    relax
        Replace the constraints by the penalties ``relax * KL(P.sum(1) | a)`` and
        ``relax * KL(P.sum(0) | b)``. One number or a pair; ``inf`` keeps a constraint. Needs
        ``epsilon``.
    mass
        Move only this much, taking at most ``a`` from the rows and giving at most ``b`` to the
        columns.
    tol
        How far, in L1 and over ``T``, an entropic plan's marginals may be from what optimality
        requires: by default 1e-6 in float64 and 1e-4 in float32. None spends ``max_iter``
        iterations and claims nothing.
    max_iter
        The most iterations of an entropic solve; by default 500,000.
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
        Proved optimal against every pair or, with ``epsilon``, measured to meet ``tol``.

    Raises
    ------
    InfeasibleError
        If no plan avoids the forbidden pairs.
    ConvergenceError
        If an entropic solve does not reach ``tol``.

    Examples
    --------
    >>> transport = kantor.solve([[4, 1], [2, 6]], a=[3, 1], b=[2, 2])
    >>> float(transport.cost)
    8.0
    >>> transport.plan()
    array([[1., 2.],
           [1., 0.]])
    >>> kantor.solve([[0, 1], [1, 0]], epsilon=0.5).plan().round(3)
    array([[0.44, 0.06],
           [0.06, 0.44]])
    """
    if _arrays.is_sparse(cost):
        problem, inputs = sparse_problem(cost, a, b)
    else:
        inputs = Inputs(cost=cost, a=a, b=b)
        problem = matrix_problem(inputs)
    problem.set_options(mass, threads, progress)
    problem.set_entropy(epsilon, relax, tol, max_iter, inputs.dtype)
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
    epsilon: float | None = None,
    relax: Relax = None,
    mass: float | None = None,
    tol: Tolerance = "auto",
    max_iter: int | None = None,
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
    epsilon, relax, mass, tol, max_iter, init, threads, progress
        As for `solve`.

    Examples
    --------
    >>> float(kantor.solve_points([[0, 0], [1, 0]], [[1, 2], [0, 2]]).cost)
    4.0
    """
    inputs = Inputs(x=x, y=y, a=a, b=b)
    problem = points_problem(inputs, p, metric)
    problem.set_options(mass, threads, progress)
    problem.set_entropy(epsilon, relax, tol, max_iter, inputs.dtype)
    return _run(problem, inputs, init)


@untraced
def solve_grid(
    a: ArrayLike,
    b: ArrayLike,
    *,
    p: float = 2,
    metric: str = "euclidean",
    spacing: ArrayLike = 1.0,
    ndim: int | None = None,
    epsilon: float | None = None,
    relax: Relax = None,
    mass: float | None = None,
    tol: Tolerance = "auto",
    max_iter: int | None = None,
    init: Init = None,
    threads: int | None = None,
    progress: bool = False,
) -> Transport:
    """Solve transport between two histograms on one regular grid: signals, images or volumes.

    The cost between two cells is the ``p``-th power of the distance between their centres. In the
    result the cells are numbered as by ``a.ravel()``, so ``f.reshape(a.shape)`` is a potential as
    an image.

    Parameters
    ----------
    a, b
        Non-negative masses of the same spatial shape, with equal totals unless ``relax`` or
        ``mass`` is given. Cells may be empty.
    p
        Any finite power of at least 1.
    metric
        ``"euclidean"`` or ``"cityblock"``.
    spacing
        The distance between neighbouring cells: one number, or one for each spatial axis.
    ndim
        How many trailing axes are spatial; the others are a batch, and broadcast. By default all.
    epsilon, relax, mass, tol, max_iter, init, threads, progress
        As for `solve`.

    Examples
    --------
    >>> a = [[2, 0, 0], [0, 0, 0]]
    >>> b = [[0, 1, 0], [0, 0, 1]]
    >>> float(kantor.solve_grid(a, b).cost)
    6.0
    >>> float(kantor.solve_grid(a, b, p=1, metric="cityblock", spacing=(10, 1)).cost)
    13.0
    """
    inputs = Inputs(a=a, b=b)
    problem = grid_problem(inputs, p, metric, spacing, ndim)
    problem.set_options(mass, threads, progress)
    problem.set_entropy(epsilon, relax, tol, max_iter, inputs.dtype)
    return _run(problem, inputs, init)


def _run(problem: Problem, inputs: Inputs, init: Init) -> Transport:
    arrays = inputs.arrays if init is None else inputs.arrays | read_init(init, problem, inputs)
    library, dtype = inputs.library, inputs.dtype
    if problem.entropy is None:
        (cost,), state = library.run(ExactSolve(problem, dtype), arrays)
        return Transport(cost, cost, problem, library, dtype, state)
    try:
        (cost, objective), state = library.run(EntropicSolve(problem, dtype), arrays)
    except ConvergenceError as error:
        if error._reached is not None:
            values, state = error._reached
            cost, objective = map(library.outward, values)
            error.transport = Transport(cost, objective, problem, library, dtype, state)
        raise
    # A traced call's state cannot hold the arguments, which the plan is computed from.
    if arrays.keys().isdisjoint(state):
        state |= geometry(arrays)
    return Transport(cost, objective, problem, library, dtype, state)
