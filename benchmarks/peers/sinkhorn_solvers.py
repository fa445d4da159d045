"""The peers' entropic solvers behind one interface, and the search for the fastest of them.

A peer is a function ``(problem, threshold, iterations) -> run``. The call ``run()`` is timed,
and returns a function that builds the plan for the check.
"""

import heapq
import time
import warnings
from functools import partial

import geomloss.ot
import jax
import numpy as np
import ot
import regot
import torch
from ott.geometry.geometry import Geometry
from ott.problems.linear.linear_problem import LinearProblem
from ott.solvers.linear.acceleration import AndersonAcceleration
from ott.solvers.linear.sinkhorn import Sinkhorn

from .timing import best_time

LONGEST_RUN = 20.0


def matrix(problem):
    return ot.dist(problem.x, problem.y) if problem.cost is None else problem.cost


def pot(problem, threshold, iterations, method):
    def run():
        # POT stops on the L2 norm, which is at least the L1 norm over sqrt(m).
        options = {"numItermax": iterations, "stopThr": threshold / len(problem.b) ** 0.5}
        plan = ot.sinkhorn(
            problem.a, problem.b, matrix(problem), problem.epsilon, method, **options
        )
        return lambda: plan

    return run


def use_precision_of(array):
    """OTT-JAX wants JAX's default width to be that of its input."""
    jax.config.update("jax_enable_x64", bool(array.dtype == np.float64))


def ott_solver(epsilon, threshold, iterations, lse_mode, anderson):
    solver = Sinkhorn(
        lse_mode=lse_mode,
        threshold=threshold,
        inner_iterations=2,
        max_iterations=iterations,
        anderson=AndersonAcceleration(memory=5) if anderson else None,
    )

    def solve(cost, a, b):
        geometry = Geometry(cost, epsilon=epsilon)
        return solver(LinearProblem(geometry, a, b)).potentials

    return solve


def gibbs_plan(f, g, cost, epsilon):
    f, g, cost = (np.asarray(part, dtype=float) for part in (f, g, cost))
    return np.exp((f[..., None] + g[..., None, :] - cost) / epsilon)


def ott(problem, threshold, iterations, **options):
    use_precision_of(problem.a)
    solve = ott_solver(problem.epsilon, threshold, iterations, **options)

    def from_points(x, y, a, b):
        return solve((x * x).sum(1)[:, None] + (y * y).sum(1) - 2 * x @ y.T, a, b)

    given = (problem.x, problem.y) if problem.cost is None else (problem.cost,)
    arrays = jax.device_put((*given, problem.a, problem.b))
    compiled = jax.jit(from_points if problem.cost is None else solve).lower(*arrays).compile()

    def run():
        potentials = jax.block_until_ready(compiled(*arrays))
        return lambda: gibbs_plan(*potentials, matrix(problem), problem.epsilon)

    return run


def regot_splr(problem, threshold, iterations):
    a, b = (weights.astype(float) / weights.sum(dtype=float) for weights in (problem.a, problem.b))
    given = None if problem.cost is None else np.asfortranarray(problem.cost, dtype=float)

    def run():
        cost = ot.dist(problem.y, problem.x).T.astype(float, copy=False) if given is None else given
        result = regot.sinkhorn_splr(
            cost, a, b, problem.epsilon, threshold / len(b) ** 0.5, iterations
        )
        return lambda: result.plan

    return run


def geomloss_sample(problem, _threshold, iterations):
    x, y, a, b = map(torch.from_numpy, (problem.x, problem.y, problem.a, problem.b))

    def run():
        result = geomloss.ot.solve_sample(x, y, a, b, reg=problem.epsilon, max_iter=iterations)
        return lambda: result.plan

    return run


PEERS = {
    "POT": partial(pot, method="sinkhorn"),
    "OTT-JAX": partial(ott, lse_mode=False, anderson=False),
    "OTT-JAX, Anderson": partial(ott, lse_mode=True, anderson=True),
    "OTT-JAX, log": partial(ott, lse_mode=True, anderson=False),
    "RegOT": regot_splr,
    "GeomLoss": geomloss_sample,
}


def marginal_error(plan, a, b):
    """The one check of every solver, in float64 and outside the timer."""
    plan = np.asarray(plan)
    rows, cols = (plan.sum(axis=axis, dtype=float) for axis in (-1, -2))
    return np.max(np.abs(rows - a).sum(axis=-1) + np.abs(cols - b).sum(axis=-1))


def once(run):
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def fastest_peer(problem):
    """Return the name and the time of the fastest peer that reaches the tolerance.

    The peer that has been quickest so far gets more iterations, until each has either passed or
    taken longer than one that did.
    """
    best, best_seconds = "none", np.inf
    names = [name for name in PEERS if name != "GeomLoss" or problem.cost is None]
    queue = [(0.0, order, name, 2) for order, name in enumerate(names)]
    while queue and queue[0][0] < min(best_seconds, LONGEST_RUN):
        _, order, name, iterations = heapq.heappop(queue)
        run = PEERS[name](problem, problem.tol, iterations)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            seconds, plan = once(run)
            if seconds < 1:
                seconds = min(seconds, once(run)[0])
            error = marginal_error(plan(), problem.a, problem.b)
            if error <= problem.tol:
                seconds = min(seconds, best_time(run)[0]) if seconds < 2 * best_seconds else seconds
                best_seconds, best = min((best_seconds, best), (seconds, name))
            elif iterations < 50_000:
                heapq.heappush(queue, (seconds, order, name, 2 * iterations))
    return best, best_seconds
