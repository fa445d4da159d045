"""Barycenters and two-sample tests beside POT and SciPy."""

import contextlib
import time
from functools import partial

import numpy as np
import ot
from scipy.spatial.distance import cdist
from scipy.stats import permutation_test

import kantor
from benchmarks import geometry_workloads as workloads
from kantor import geometry, stats
from kantor._sliced import random_directions

from .timing import Table, best_time

# A peer that needs longer is charged only what it has spent, so the ratio is a lower bound.
PATIENCE = 4.0


def distance_from(reference):
    return lambda result: max(np.abs(result - reference).sum() / np.abs(reference).sum(), 1e-12)


def race(table, name, peer, run, error, slack=0):
    """Charge ``peer(iterations)`` for the last budget that leaves it less accurate than kantor."""
    goal, budget, spent = error(run(threads=None)), 1, 0.0
    while spent < PATIENCE:
        times = []
        while sum(times) < 0.01:
            start = time.perf_counter()
            result = peer(budget)
            times.append(time.perf_counter() - start)
        if error(result) <= goal + slack:
            break
        spent = min(times)
        budget = int(budget * (1.25 if spent < 0.2 else 2)) + 1
    else:
        name += ", POT stopped"
    table.add(name, spent, run, lambda result: np.testing.assert_equal(error(result), goal))


def entropic(table, name, peer, run, stack, solve, debiased):
    """A debiased barycenter is judged by its objective: at a loose tolerance, and at the default.

    At the default, the peer need come only as near as kantor's duality gap promises.
    """

    def divergence(result):
        result = result / result.sum()
        return solve(stack, result).objective.mean() - solve(result, result).objective / 2

    def within(budget):
        return peer(numItermax=budget, stopThr=0, warn=False)

    if not debiased:
        race(table, name, within, run, distance_from(run(tol=1e-9)))
        return
    run = partial(run, debiased=True)
    race(table, f"{name}, tol=1e-3", within, partial(run, tol=1e-3), divergence)
    race(table, name, within, run, divergence, 1e-6 * run.keywords["epsilon"])


def histograms(debiased, seed):
    method = ot.bregman.barycenter_debiased if debiased else ot.bregman.barycenter
    with Table(f"{'Debiased' if debiased else 'Entropic'} barycenters", "POT") as table:
        for name, make in workloads.HISTOGRAMS.items():
            stack, cost, epsilon = make(np.random.default_rng(seed))
            peer = partial(method, stack.T.copy(), cost, epsilon)
            run = partial(geometry.barycenter, stack, cost, epsilon=epsilon)
            solve = partial(kantor.solve, cost, epsilon=epsilon)
            entropic(table, name, peer, run, stack, solve, debiased)


def images(debiased, seed):
    method = getattr(ot.bregman, "convolutional_barycenter2d" + "_debiased" * debiased)
    with Table(f"{'Debiased' if debiased else 'Entropic'} barycenters of images", "POT") as table:
        # On larger images POT is stopped too early to give a ratio.
        for name, make in list(workloads.IMAGES.items())[: 2 if debiased else None]:
            stack, epsilon = make(np.random.default_rng(seed))
            spacing = 1 / (stack.shape[1] - 1)
            run = partial(geometry.grid_barycenter, stack, epsilon=epsilon, spacing=spacing)
            solve = partial(kantor.solve_grid, epsilon=epsilon, spacing=spacing, ndim=2)
            entropic(table, name, partial(method, stack, epsilon), run, stack, solve, debiased)


def free_support(seed):
    def moved(clouds, start, threads):
        return geometry.free_support_barycenter(clouds, support=start, threads=threads)[0]

    def check(clouds, expected, points):
        found, wanted = (
            sum(ot.emd2([], [], ot.dist(x, y)) for y in clouds) for x in (points, expected)
        )
        assert found <= wanted * (1 + 1e-6), (found, wanted)

    with Table("Barycenters of clouds", "POT") as table:
        for name, make in workloads.CLOUDS.items():
            clouds, start = make(np.random.default_rng(seed))
            masses = [ot.unif(len(cloud)) for cloud in clouds]
            seconds, expected = best_time(
                partial(ot.lp.free_support_barycenter, clouds, masses, start, numItermax=1000)
            )
            run = partial(moved, clouds, start)
            table.add(name, seconds, run, partial(check, clouds, expected))


def gaussians(seed):
    def peer(means, covariances, budget):
        method = ot.gaussian.bures_wasserstein_barycenter
        with contextlib.redirect_stdout(None):  # POT prints that a fixed budget has run out
            return method(means, covariances, num_iter=budget, eps=0)[1]

    def run(means, covariances, threads, tol=1e-9):
        return geometry.gaussian_barycenter(means, covariances, tol=tol)[1]

    with Table("Barycenters of Gaussians", "POT") as table:
        for name, make in workloads.GAUSSIANS.items():
            given = make(np.random.default_rng(seed))
            error = distance_from(run(*given, 1, 1e-13))
            race(table, name, partial(peer, *given), partial(run, *given), error)


def pot_statistics(pooled, epsilon, seed):
    """Each reads its costs from one pooled matrix, which is the fastest way with POT."""
    cost = cdist(pooled, pooled, "sqeuclidean")
    half = ot.unif(len(pooled) // 2)
    distances, kernel_cost = np.sqrt(cost), cost / epsilon

    directions = random_directions(128, pooled.shape[1], seed)

    def entropic(i, j):
        part = kernel_cost[i][:, j]
        log = ot.sinkhorn(half, half, part, 1, stopThr=1e-7, log=True, warn=False)[1]
        return epsilon * half @ np.log(log["u"] * log["v"] / half**2)

    def mean(i, j):
        return distances[i][:, j].mean()

    return {
        "wasserstein": lambda i, j: ot.emd2(half, half, cost[i][:, j]) ** 0.5,
        "sliced": lambda i, j: ot.sliced_wasserstein_distance(
            pooled[i], pooled[j], projections=directions.T
        ),
        "sinkhorn": lambda i, j: entropic(i, j) - (entropic(i, i) + entropic(j, j)) / 2,
        "energy": lambda i, j: 2 * mean(i, j) - mean(i, i) - mean(j, j),
    }


def two_sample(seed):
    def check(expected, result):
        np.testing.assert_allclose(result.statistic, expected.statistic, 1e-5)
        assert abs(result.pvalue - expected.pvalue) < 3 / len(result.null_distribution) ** 0.5

    with Table("Two-sample tests", "SciPy over POT") as table:
        for name, make in workloads.SAMPLES.items():
            x, y = make(np.random.default_rng(seed))
            pooled = np.concatenate([x, y])
            epsilon = 0.2 * pooled.var(axis=0).sum()
            for kind, statistic in pot_statistics(pooled, epsilon, seed + 1).items():
                # POT takes half a minute for 999 Sinkhorn divergences.
                count = 99 if kind == "sinkhorn" else 999
                seconds, expected = best_time(
                    partial(
                        permutation_test,
                        np.split(np.arange(len(pooled)), 2),
                        lambda i, j, statistic=statistic: statistic(i.astype(int), j.astype(int)),
                        n_resamples=count,
                        alternative="greater",
                        rng=seed,
                    )
                )
                run = partial(
                    stats.two_sample_test, x, y, statistic=kind, n_resamples=count, rng=seed + 1
                )
                table.add(
                    f"{kind}, {name}, {count} permutations", seconds, run, partial(check, expected)
                )


SUITES = {
    "barycenters": partial(histograms, False),
    "debiased-barycenters": partial(histograms, True),
    "image-barycenters": partial(images, False),
    "debiased-image-barycenters": partial(images, True),
    "cloud-barycenters": free_support,
    "gaussian-barycenters": gaussians,
    "two-sample": two_sample,
}
