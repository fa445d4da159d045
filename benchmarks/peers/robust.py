"""Robust transport beside HiGHS, and beside the published algorithms over POT's exact solver."""

import time
from functools import partial

import numpy as np
import ot
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist
from scipy.stats import norm

from benchmarks import robust_workloads as workloads
from kantor import robust
from tests.robust_oracles import minimax_program

from .timing import Table, best_time, milliseconds

TOL = 1e-6
# A peer that needs longer is charged only what it has spent, so the ratio is a lower bound.
PATIENCE = 3.0


def exact(cost, a, b):
    plan = ot.emd(a, b, cost, numItermax=10**9)
    return plan, np.vdot(plan, cost)


def race(table, name, bounds, run):
    """Time a peer that yields lower and upper bounds, until they are as close as kantor's."""
    start, lower, upper = time.perf_counter(), -np.inf, np.inf
    for low, high in bounds:
        lower, upper = max(lower, low), min(upper, high)
        seconds = time.perf_counter() - start
        if upper - lower <= TOL * upper:
            break
        if seconds > PATIENCE:
            name += f"; stopped at a gap of {1 - lower / upper:.0e}"
            break

    def check(result):
        assert lower * (1 - 1e-9) <= result.cost <= upper * (1 + TOL)

    table.add(name, seconds, run, check)


def minimax(seed):
    with Table("Minimax, beside the faster of simplex and interior points", "HiGHS") as table:
        for name, make in workloads.SCENARIOS.items():
            problem = make(np.random.default_rng(seed))
            seconds, optimum = min(
                best_time(partial(minimax_program, *problem, method))
                for method in ("highs-ds", "highs-ipm")
            )
            check = partial(np.testing.assert_allclose, desired=optimum, rtol=TOL)
            run = partial(robust.minimax, *problem)
            table.add(name, seconds, run, lambda result, check=check: check(result.cost))


def large_minimax(seed):
    print("\nMinimax\n\n| problem | kantor, ms | exact solves |\n| --- | ---: | ---: |")
    for name, make in workloads.LARGE_SCENARIOS.items():
        seconds, result = best_time(partial(robust.minimax, *make(np.random.default_rng(seed))))
        print(f"| {name} | {milliseconds(seconds)} | {result.iterations} |", flush=True)


def ellipsoid_bounds(cost, axes, a, b):
    """Frank-Wolfe with a line search."""
    plan, _ = exact(cost, a, b)
    while True:
        risks = axes * plan
        risk = np.linalg.norm(risks)
        vertex, lower = exact(cost + axes * risks / risk, a, b)
        yield lower, np.vdot(plan, cost) + risk
        move = vertex - plan
        turn = axes * move
        square = np.polynomial.Polynomial([risk**2, 2 * np.vdot(risks, turn), np.vdot(turn, turn)])
        plan += move * best_step(np.vdot(move, cost), square)


def best_step(slope, square):
    def along(step):
        return slope * step + np.sqrt(square(step))

    return minimize_scalar(along, bounds=(0, 1), options={"xatol": 1e-9}).x


def ellipsoid(seed):
    with Table("The 95% quantile", "Frank-Wolfe over POT") as table:
        for name, make in workloads.UNCERTAIN.items():
            cost, deviation, a, b = problem = make(np.random.default_rng(seed))
            bounds = ellipsoid_bounds(cost, norm.ppf(0.95) * deviation, a, b)
            race(table, name, bounds, partial(robust.solve_ellipsoid, *problem, quantile=0.95))


def response(x, y, form):
    """The moment of the optimal plan under a form, and its cost."""
    values, vectors = np.linalg.eigh(form)
    root = vectors * np.sqrt(values.clip(0))
    plan, cost = exact(cdist(x @ root, y @ root, "sqeuclidean"), ot.unif(len(x)), ot.unif(len(y)))
    rows, cols = plan.nonzero()
    moves = x[rows] - y[cols]
    return (moves.T * plan[rows, cols]) @ moves, cost


def mahalanobis_bounds(x, y):
    """Frank-Wolfe on the squared norm of the moment, with an exact line search."""
    moment, _ = response(x, y, np.eye(x.shape[1]))
    while True:
        upper = np.linalg.norm(moment)
        vertex, lower = response(x, y, moment / upper)
        yield lower, upper
        move = vertex - moment
        moment += move * min(-np.vdot(moment, move) / np.vdot(move, move), 1)


def subspace_bounds(x, y, k):
    """Paty and Cuturi's projected supergradient method, with an average of the plans besides."""
    dims = x.shape[1]
    mean, _ = response(x, y, np.eye(dims))
    values, vectors = np.linalg.eigh(mean)
    form, stride, steps = vectors[:, -k:] @ vectors[:, -k:].T, 1 / values[-1], 0
    while True:
        steps += 1
        moment, lower = response(x, y, form)
        mean += 2 / (steps + 1) * (moment - mean)
        yield lower, np.linalg.eigvalsh([moment, mean])[:, -k:].sum(axis=1).min()
        values, vectors = np.linalg.eigh(form + stride / np.sqrt(steps) * moment)
        shifts = np.sort(np.r_[values, values - 1])[::-1]
        shift = np.interp(k, (values - shifts[:, None]).clip(0, 1).sum(axis=1), shifts)
        form = (vectors * (values - shift).clip(0, 1)) @ vectors.T


def distances(title, peer, bounds, solve, seed):
    with Table(title, f"{peer} over POT") as table:
        for name, make in workloads.CLOUDS.items():
            x, y = make(np.random.default_rng(seed))
            race(table, name, bounds(x, y), partial(solve, x, y))


SUITES = {
    "minimax": minimax,
    "large-minimax": large_minimax,
    "ellipsoid": ellipsoid,
    "mahalanobis": partial(
        distances,
        "The worst Mahalanobis cost",
        "Frank-Wolfe",
        mahalanobis_bounds,
        robust.mahalanobis_distance,
    ),
    "subspace": partial(
        distances,
        "The subspace-robust distance, k=2",
        "supergradients",
        partial(subspace_bounds, k=2),
        partial(robust.subspace_distance, k=2),
    ),
}
