"""The exact solver beside POT and SciPy."""

import subprocess
import sys
from functools import partial

import numpy as np
import ot
from scipy import stats
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import kantor
from benchmarks import exact_workloads as workloads
from benchmarks.datasets import MissingDataError

from .timing import PEAK_MEMORY, Table, best_time, milliseconds


def agrees_with(expected):
    return lambda result: np.testing.assert_allclose(
        getattr(result, "cost", result), expected, 1e-9
    )


def pot(cost, a, b):
    return ot.emd2(a, b, cost, numItermax=10**12)


def scipy_assignment(cost, _a, _b):
    return cost[linear_sum_assignment(cost)].mean()


def dense(title, problems, seed, peer=pot, peer_name="POT"):
    with Table(title, peer_name) as table:
        for name, make in problems.items():
            try:
                problem = make(np.random.default_rng(seed))
            except MissingDataError as error:
                print(f"| {name} | skipped: {error} |")
                continue
            seconds, expected = best_time(partial(peer, *problem))
            table.add(name, seconds, partial(kantor.solve, *problem), agrees_with(expected))


def small(seed):
    def loop(solver, problems, **options):
        return [solver(*problem, **options) for problem in zip(*problems, strict=True)]

    def cost(*problem, threads):
        return kantor.solve(*problem, threads=threads).cost

    for title, run in {
        "200 small problems, one call each": partial(loop, cost),
        "200 small problems, as a batch": lambda problems, threads: cost(
            *problems, threads=threads
        ),
    }.items():
        with Table(title, "POT") as table:
            for name in workloads.SMALL:
                problems = workloads.batch(np.random.default_rng(seed), name)
                seconds, expected = best_time(partial(loop, pot, problems))
                table.add(name, seconds, partial(run, problems), agrees_with(expected))


def lopsided(seed):
    """POT is too slow for any but the smallest size."""
    sizes = 10_000, 100_000, 1_000_000
    print("\nA few points against many, in ms: a tall matrix, a wide one, and points\n")
    print(f"| few | POT at {sizes[0]:,} | {' | '.join(f'{size:,}' for size in sizes)} |")
    print("| ---: | ---: | ---: | ---: | ---: |")
    for few in (1, 2, 3, 10, 50):
        cells = []
        for many in sizes:
            rng = np.random.default_rng(seed)
            x, y = workloads.clouds(rng, many, few, 3)
            cost, a, b = workloads.on_matrix(rng, cdist(x, y, "sqeuclidean"))
            runs = (
                partial(kantor.solve, cost, a, b),
                partial(kantor.solve, cost.T.copy(), b, a),
                partial(kantor.solve_points, y, x, b, a),
            )
            times, results = zip(*(best_time(run, 0.2) for run in runs), strict=True)
            expected = results[0].cost
            if many == sizes[0]:
                seconds, expected = best_time(partial(pot, cost, a, b), 0.2)
                cells.append(milliseconds(seconds))
            for result in results:
                agrees_with(expected)(result)
            cells.append(", ".join(map(milliseconds, times)))
        print(f"| {few} | {' | '.join(cells)} |", flush=True)


def line(seed):
    with Table("A million points on a line, p = 1", "SciPy") as table:
        for name, weighted in {"uniform": False, "weighted": True}.items():
            problem = workloads.line(np.random.default_rng(seed), weighted)
            seconds, expected = best_time(partial(stats.wasserstein_distance, *problem))
            table.add(
                name, seconds, partial(kantor.wasserstein, *problem, p=1), agrees_with(expected)
            )


MEMORY_PROBE = """
import numpy as np, kantor
rng = np.random.default_rng({seed})
x, y = rng.normal(size=(2, 10_000, 2)).astype("{dtype}")
cost = (-2 * x) @ y.T
before = peak()
kantor.solve(cost)
print(f"| {dtype} | {{cost.nbytes / 1e6:.0f}} | {{(peak() - before) / cost.nbytes:.1%}} |")
"""


def memory(seed):
    print("\nPeak memory at n = 10,000\n\n| cost | matrix, MB | added by the solve |")
    print("| --- | ---: | ---: |", flush=True)
    for dtype in ("float64", "float32"):
        subprocess.run(
            [sys.executable, "-c", PEAK_MEMORY + MEMORY_PROBE.format(seed=seed, dtype=dtype)],
            check=True,
        )


SUITES = {
    "exact": partial(dense, "The exact suite", workloads.SUITE),
    "varied": partial(dense, "Other dense problems", workloads.VARIED),
    "small": small,
    "assignment": partial(
        dense, "Assignments", workloads.ASSIGNMENTS, peer=scipy_assignment, peer_name="SciPy"
    ),
    "lopsided": lopsided,
    "line": line,
    "memory": memory,
}
