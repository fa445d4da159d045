"""Grids, large clouds and sparse costs beside POT. Both sides pay for building their cost."""

import subprocess
import sys
from functools import partial

import numpy as np
import ot

import kantor
from benchmarks import datasets
from benchmarks import exact_workloads as workloads

from .exact import agrees_with, pot
from .timing import PEAK_MEMORY, Table, best_time


def pot_on_points(x, y, a, b, metric="sqeuclidean"):
    """On a matrix, without the empty points. Where both were timed, `emd2_lazy` was slower."""
    return pot(ot.dist(x[a > 0], y[b > 0], metric), a[a > 0], b[b > 0])


def dotmark_pairs(size):
    try:
        classes = datasets.load("dotmark")["classes"]
    except datasets.MissingDataError as error:
        print(f"\nskipped: {error}")
        return {}
    return {
        kind: [image / image.sum() for image in datasets.dotmark(kind, size)] for kind in classes
    }


def images(_seed):
    cells = datasets.pixels(64)
    costs = {"sqeuclidean": {}, "euclidean": {"p": 1}, "cityblock": {"p": 1, "metric": "cityblock"}}
    for metric, options in costs.items():
        with Table(f"DOTmark 64 x 64, {metric}", "POT") as table:
            for name, (a, b) in dotmark_pairs(64).items():
                peer = partial(pot_on_points, cells, cells, a.ravel(), b.ravel(), metric)
                seconds, expected = best_time(peer)
                run = partial(kantor.solve_grid, a, b, **options)
                table.add(name, seconds, run, agrees_with(expected))


def separable_sinkhorn(a, b, epsilon):
    """POT has no solver for grids, so this is the plain loop on a separable kernel, to 1e-6."""
    offsets = np.subtract.outer(*[np.arange(len(a))] * 2) ** 2
    kernel = np.exp(-offsets / epsilon)
    v, rows = np.ones_like(b), kernel @ np.ones_like(b) @ kernel
    while True:
        u = a / rows
        v = b / (kernel @ u @ kernel)
        rows = kernel @ v @ kernel
        if not np.abs(u * rows - a).sum() > 1e-6:
            paid = kernel * offsets
            return (u * (paid @ v @ kernel + kernel @ v @ paid)).sum()


def blurred(seed):
    with Table("Entropic transport between images", "separable NumPy loop") as table:
        for size, epsilon in ((64, 16), (64, 2), (256, 256), (256, 32)):
            a, b = workloads.textures(np.random.default_rng(seed), size)
            seconds, expected = best_time(partial(separable_sinkhorn, a, b, epsilon))
            table.add(
                f"{size} x {size}, epsilon={epsilon}",
                seconds,
                partial(kantor.solve_grid, a, b, epsilon=epsilon),
                lambda result, expected=expected: np.testing.assert_allclose(
                    result.cost, expected, 1e-4
                ),
            )


def clouds(seed):
    with Table("10,000 points a side", "POT") as table:
        for d, weighted in ((2, False), (3, True), (8, False), (24, True), (64, False)):
            rng, n = np.random.default_rng(seed), 10_000
            problem = (
                *workloads.clouds(rng, n, n, d),
                *workloads.weights(rng, 2, n, weighted=weighted),
            )
            seconds, expected = best_time(partial(pot_on_points, *problem))
            name = f"d={d}, {'weighted' if weighted else 'uniform'}"
            table.add(name, seconds, partial(kantor.solve_points, *problem), agrees_with(expected))


def sparse(seed):
    with Table("Sparse costs, n = 50,000 with 20 entries a row", "POT") as table:
        for name, make in workloads.SPARSE.items():
            cost, a, b = make(np.random.default_rng(seed))
            seconds, expected = best_time(partial(pot, cost.tocoo(), a, b))
            table.add(name, seconds, partial(kantor.solve, cost, a, b), agrees_with(expected))


PROBE = """
import time, numpy as np, kantor
from benchmarks import datasets
from benchmarks.exact_workloads import clouds, textures, weights
rng = np.random.default_rng({seed})
problem = {problem}
start = time.perf_counter()
kantor.{solver}(*problem, **{options})
print(f"{{time.perf_counter() - start:.2f}} | {{peak() / 1e6:.0f}} |")
"""


def points(n, d, weighted=False):
    name = f"{n:,} points, d={d}, {'weighted' if weighted else 'uniform'}"
    problem = f"*clouds(rng, {n}, {n}, {d}), *weights(rng, 2, {n}, weighted={weighted})"
    return name, "solve_points", problem, {}


def grid(size, **options):
    name = ", ".join([f"{size} x {size} textures", *(f"{k}={v}" for k, v in options.items())])
    return name, "solve_grid", f"textures(rng, {size})", options


GROWTH = [
    *(points(n, d, w) for n in (10_000, 100_000) for d in (2, 3) for w in (False, True)),
    *(grid(size) for size in (64, 128, 256)),
    (
        "256 x 256 DOTmark Classic",
        "solve_grid",
        "datasets.load('dotmark')['images256_real'][0, :2]",
        {},
    ),
]
MILLION = [
    points(1_000_000, 2),
    grid(512),
    grid(512, p=1, metric="cityblock"),
    grid(512, epsilon=32),
]


def alone(rows, seed):
    """Run each problem in a process of its own, for its peak memory."""
    print("\n| problem | seconds | process, MB |\n| --- | ---: | ---: |")
    for name, solver, problem, options in rows:
        print(f"| {name} | ", end="", flush=True)
        if "dotmark" in problem and not (datasets.DIRECTORY / "dotmark.npz").exists():
            print("skipped: the data is absent |")
            continue
        probe = PROBE.format(seed=seed, solver=solver, problem=problem, options=options)
        subprocess.run([sys.executable, "-c", PEAK_MEMORY + probe], check=True)


SUITES = {
    "images": images,
    "blurred": blurred,
    "clouds": clouds,
    "sparse": sparse,
    "growth": partial(alone, GROWTH),
    "million": partial(alone, MILLION),
}
