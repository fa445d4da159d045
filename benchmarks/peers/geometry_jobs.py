"""The jobs of `layers` for geometry, the bottleneck distance, two-sample tests and plots."""

from functools import partial

import numpy as np
import ot
import ot.plot
from matplotlib import pyplot
from scipy import sparse
from scipy.optimize import minimize
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist
from scipy.stats import energy_distance, permutation_test, wasserstein_distance
from sklearn.cluster import KMeans

import kantor
from benchmarks import geometry_workloads as workloads
from kantor import geometry, plot, stats

from .jobs import LIBRARIES, Job, clouds, covariances, pot_plan

TIMES = np.linspace(0, 1, 5)
LONG = (100, 10_000, 100_000)


def interpolate(library, rng, n):
    x, y = map(library, clouds(rng, n))

    def peer():
        first, second = np.asarray(x), np.asarray(y)
        plan = pot_plan(ot.dist(first, second))
        rows, cols = plan.nonzero()
        t = TIMES[:, None, None]
        return library((1 - t) * first[rows] + t * second[cols]), library(plan[rows, cols])

    def variance(points, weights):
        return np.asarray(weights) @ np.square(np.asarray(points)[2])

    return lambda: variance(*geometry.interpolate(x, y, TIMES)), lambda: variance(*peer())


def interpolate_grid(rng, n):
    side = round(n**0.5)
    a, b = rng.dirichlet(np.ones(side * side), 2)
    cells = np.indices((side, side)).reshape(2, -1).T.astype(float)

    def peer():
        plan = pot_plan(ot.dist(cells, cells), a, b)
        rows, cols = plan.nonzero()
        edges = [np.arange(side + 1) - 0.5] * 2
        paths = ((1 - t) * cells[rows] + t * cells[cols] for t in TIMES)
        return [np.histogramdd(points, edges, weights=plan[rows, cols])[0] for points in paths][-1]

    images = a.reshape(side, side), b.reshape(side, side)
    return lambda: geometry.interpolate_grid(*images, TIMES)[-1], peer


def barycenter(library, rng, n):
    stack, cost, epsilon = workloads.bumps(4, n, 5e-3, rng)
    stack, columns, cost = library(stack), library(stack.T.copy()), library(cost)
    peer = partial(ot.barycenter, columns, cost, epsilon, stopThr=1e-6 / n**0.5)
    return partial(geometry.barycenter, stack, cost, epsilon=epsilon), peer


def debiased(rng, cells):
    side = round(cells**0.5)
    images, epsilon = workloads.shapes(side, 4e-3, rng)
    options = {"epsilon": epsilon, "spacing": 1 / (side - 1), "debiased": True}
    return partial(geometry.grid_barycenter, images, **options), None


def coordinates(rng, n):
    stack, cost, epsilon = workloads.bumps(3, n, 1e-2, rng)
    fit = partial(ot.barycenter, stack.T.copy(), cost, epsilon, stopThr=1e-10)
    # With unequal weights the two libraries' barycenters differ, so each inverts its own.
    weights = np.array([0.2, 0.5, 0.3])
    target, own = fit(weights), geometry.barycenter(stack, cost, weights, epsilon=epsilon)

    def peer():
        return minimize(
            lambda w: n * np.square(fit(w / w.sum()) - target).sum(),
            np.full(3, 1 / 3),
            method="SLSQP",
            bounds=[(0, 1)] * 3,
            constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
            options={"ftol": 1e-12},
        ).x

    ours = partial(geometry.barycentric_coordinates, own, stack, cost, epsilon=epsilon)
    return lambda: ours().weights, peer


def free_support(rng, n):
    sides, start = workloads.clouds(4, n, 3, rng)
    peer = partial(ot.lp.free_support_barycenter, sides, [ot.unif(n)] * 4, start, numItermax=1000)
    return lambda: geometry.free_support_barycenter(sides, support=start)[0], peer


def line_barycenter(rng, n):
    lines = [rng.laplace(size=n + k) for k in range(5)]
    masses = [rng.dirichlet(np.ones(len(line))) for line in lines]

    def peer():
        orders = [np.argsort(line) for line in lines]
        ends = [np.cumsum(mass[order]) for mass, order in zip(masses, orders, strict=True)]
        levels = np.sort(np.concatenate(ends))
        quantiles = (
            ot.lp.solver_1d.quantile_function(levels, end, line[order])
            for end, line, order in zip(ends, lines, orders, strict=True)
        )
        return sum(quantiles) / 5, np.diff(levels, prepend=0)

    def energy(points, weights):
        return np.einsum("i,i,i", points, points, weights)

    return lambda: energy(*geometry.line_barycenter(lines, masses)), lambda: energy(*peer())


def gaussian_barycenter(rng, dims):
    given = rng.normal(size=(4, dims)), covariances(rng, 4, dims)
    peer = partial(ot.gaussian.bures_wasserstein_barycenter, *given, eps=1e-9)
    return lambda: geometry.gaussian_barycenter(*given)[1], lambda: peer()[1]


def line_map(rng, n):
    x, y = (cloud[:, 0] for cloud in clouds(rng, n, 1))
    new = rng.uniform(x.min(), x.max(), n)

    def peer():
        order = np.argsort(x)
        return np.interp(new, x[order], n * (ot.emd_1d(x, y, dense=False) @ y)[order])

    return lambda: geometry.line_map(x, y)(new), peer


def gaussian_map(rng, dims):
    (m, n), (s, t) = rng.normal(size=(2, dims)), covariances(rng, 2, dims)
    new = rng.normal(size=(100, dims))

    def peer():
        matrix, offset = ot.gaussian.bures_wasserstein_mapping(m, n, s, t)
        return new @ matrix + offset

    return lambda: geometry.gaussian_map(m, s, n, t)(new), peer


def barycentric_map(rng, n):
    (x, y), new = clouds(rng, n), clouds(rng, n)[0]
    peer = ot.da.EMDTransport(max_iter=10**9)
    return (
        lambda: geometry.barycentric_map(x, y)(new),
        lambda: peer.fit(Xs=x, Xt=y).transform(Xs=new),
    )


def entropic_map(rng, n):
    (x, y), new = clouds(rng, n), clouds(rng, n)[0]
    peer = ot.da.SinkhornTransport(reg_e=2.0, method="sinkhorn", tol=1e-6 / n**0.5)

    def theirs():
        log = peer.fit(Xs=x, Xt=y).log_
        shares = np.exp(ot.dist(new, y) / -2.0) * log["v"]
        return shares @ y / shares.sum(axis=1, keepdims=True)

    peer.log, peer.out_of_sample_map = True, "ferradans"
    return lambda: geometry.entropic_map(x, y, epsilon=2.0)(new), theirs


def quantise(dims, rng, n):
    x = rng.laplace(size=(n, dims)) + 2 * rng.normal(size=(8, dims))[rng.integers(8, size=n)]
    peer = KMeans(16, n_init=3, random_state=0)
    return lambda: geometry.quantise(x, 16, rng=0).error, lambda: (peer.fit(x).inertia_ / n) ** 0.5


def posterior(rng, samples):
    def log_likelihood(x):
        return -((x[:, 1] - x[:, 0] ** 2 + 0.5) ** 2) / 2

    fit = partial(geometry.posterior_map, log_likelihood, [0, 0], np.eye(2), samples=samples, rng=0)
    return lambda: fit(tol=0.05).sample(samples), None


GEOMETRY = [
    *(Job(f"`interpolate`{k}", "`ot.emd`", partial(interpolate, v)) for k, v in LIBRARIES.items()),
    Job("`interpolate_grid`", "`ot.emd`", interpolate_grid, (25, 196, 1936)),
    *(
        Job(f"`barycenter`{k}", "POT", partial(barycenter, v), (20, 100, 1000), 1e-3, "JAX" in k)
        for k, v in LIBRARIES.items()
    ),
    Job("`grid_barycenter`, debiased", "", debiased, (225, 900, 9025)),
    Job("`barycentric_coordinates`", "SLSQP over POT", coordinates, (20, 50, 500), 1e-3),
    Job("`free_support_barycenter`", "POT", free_support, (10, 50, 500)),
    Job("`line_barycenter`", "POT's quantiles", line_barycenter, LONG),
    Job("`gaussian_barycenter`, by dimension", "POT", gaussian_barycenter, (2, 12, 120)),
    Job("`line_map`", "`ot.emd_1d`", line_map, LONG),
    Job("`gaussian_map`, by dimension", "POT", gaussian_map, (3, 30, 300)),
    Job("`barycentric_map`", "`EMDTransport`", barycentric_map),
    Job("`entropic_map`", "`SinkhornTransport`", entropic_map, tolerance=1e-3),
    Job("`quantise`, 3-D", "`KMeans`", partial(quantise, 3), (200, 5000, 50_000), 0.05),
    Job("`quantise`, 50-D", "`KMeans`", partial(quantise, 50), (200, 2000, 20_000), 0.05),
    Job("`posterior_map`, by samples", "", posterior, (200, 1000, 10_000)),
]


def bottleneck(library, rng, n):
    x, y = library(clouds(rng, n)[0]), library(rng.gamma(2, size=(n, 3)) - 2)

    def peer():
        distances = cdist(x, y)
        levels = np.sort(distances, axis=None)
        low, high = 0, len(levels) - 1
        while low < high:
            middle = (low + high) // 2
            if maximum_bipartite_matching(sparse.csr_array(distances <= levels[middle])).min() < 0:
                low = middle + 1
            else:
                high = middle
        return levels[low]

    return partial(kantor.wasserstein, x, y, p=np.inf), peer


def line_bottleneck(rng, n):
    x, y = (cloud[:, 0] for cloud in clouds(rng, n, 1))
    a, b = (rng.dirichlet(np.ones(len(line))) for line in (x, y))

    def peer():
        plan = ot.emd_1d(x, y, a, b, dense=False)
        return np.abs(x[plan.row] - y[plan.col])[plan.data > 1e-14].max()

    return partial(kantor.wasserstein, x, y, a, b, p=np.inf), peer


BOTTLENECK = [
    *(
        Job(f"`p=inf`{k}", "SciPy's matchings", partial(bottleneck, v), (20, 100, 1000))
        for k, v in LIBRARIES.items()
    ),
    Job("`p=inf`, on a line", "`ot.emd_1d`", line_bottleneck, LONG),
]


def two_sample(statistic, measure, rng, n, **options):
    x, y = (cloud[:, 0] for cloud in clouds(rng, n, 1))
    options |= {"statistic": statistic, "n_resamples": 199, "rng": 0}
    peer = partial(permutation_test, (x, y), measure, n_resamples=199, alternative="greater")
    return lambda: stats.two_sample_test(x, y, **options).statistic, lambda: peer().statistic


def ramdas(x, y):
    n, m = len(x), len(y)
    gaps = np.searchsorted(np.sort(y), np.sort(x)) / m - (np.arange(n) + 0.5) / n
    return n * m / (n + m) * (np.mean(gaps**2) + 1 / (12 * n * n))


def in_space(statistic, measure, rng, n):
    x, y = clouds(rng, n)
    pooled = np.concatenate([x, y])
    options = {"statistic": statistic, "n_resamples": 19, "rng": 0}

    def peer():
        cost = cdist(pooled, pooled, "sqeuclidean" if statistic == "wasserstein" else "euclidean")
        return permutation_test(
            np.split(np.arange(len(pooled)), [n]),
            lambda i, j: measure(cost, i.astype(int), j.astype(int)),
            n_resamples=19,
            alternative="greater",
        ).statistic

    return lambda: stats.two_sample_test(x, y, **options).statistic, peer


def exact(cost, i, j):
    return ot.emd2([], [], cost[i][:, j], numItermax=10**9) ** 0.5


def energy(cost, i, j):
    return 2 * cost[i][:, j].mean() - cost[i][:, i].mean() - cost[j][:, j].mean()


TESTS = [
    Job(
        '`"wasserstein"`, `p=1`, on a line',
        "SciPy",
        partial(two_sample, "wasserstein", wasserstein_distance, p=1),
    ),
    Job(
        '`"energy"`, on a line',
        "SciPy",
        partial(two_sample, "energy", lambda x, y: energy_distance(x, y) ** 2),
    ),
    Job('`"ramdas"`', "NumPy", partial(two_sample, "ramdas", ramdas)),
    Job('`"wasserstein"`, 3-D', "POT", partial(in_space, "wasserstein", exact), (12, 60, 600)),
    Job('`"energy"`, 3-D', "NumPy", partial(in_space, "energy", energy), (12, 120, 1200)),
]


def drawn(draw):
    def run():
        figure = pyplot.figure(figsize=(5, 4))
        draw()
        figure.canvas.draw()
        pyplot.close(figure)
        return 1

    return run


def plan_lines(rng, n):
    x, y = clouds(rng, n, 2)
    plan = kantor.solve_points(x, y).plan()

    def peer():
        ot.plot.plot2D_samples_mat(x, y, plan)
        pyplot.scatter(*x.T), pyplot.scatter(*y.T)

    return drawn(partial(plot.plan_lines, plan, x, y)), drawn(peer)


def plan_matrix(rng, n):
    x, y = (np.sort(cloud[:, 0]) for cloud in clouds(rng, n, 1))
    plan = kantor.solve_points(x, y, epsilon=0.5).plan()
    peer = partial(ot.plot.plot1D_mat, plan.sum(axis=1), plan.sum(axis=0), plan)
    return drawn(partial(plot.plan_matrix, plan)), drawn(peer)


def geodesic(rng, n):
    path = geometry.interpolate(*clouds(rng, n, 2), TIMES)
    return drawn(partial(plot.geodesic, *path)), None


PLOTS = [
    Job("`plan_lines`", "`plot2D_samples_mat`", plan_lines),
    Job("`plan_matrix`", "`plot1D_mat`", plan_matrix),
    Job("`geodesic`", "", geodesic),
]
