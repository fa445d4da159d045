"""Every function of the core through every interface, at three sizes, beside its peer.

A job is written once, for any array library, as kantor's call and the peers' calls. Through torch
and JAX a call includes the gradient in its first argument.
"""

import warnings
from functools import partial
from typing import NamedTuple

import geomloss
import jax
import numpy as np
import ot
import torch
from ott.geometry.geometry import Geometry
from ott.geometry.pointcloud import PointCloud
from ott.solvers import linear
from ott.tools.sinkhorn_divergence import sinkhorn_divergence
from ott.tools.sliced import sliced_wasserstein

import kantor
from benchmarks.exact_workloads import weights

from .timing import best_time

SIZES = (24, 240, 2400)
DIMS = 5
BATCH = 8
EPSILON = 0.05  # the costs have a mean of about 1
RELAX = 1.0
DIRECTIONS = np.random.default_rng(0).normal(size=(128, DIMS))
DIRECTIONS /= np.linalg.norm(DIRECTIONS, axis=1, keepdims=True)


def points(rng, n, dims=DIMS):
    m = n * 5 // 6
    x, y = rng.laplace(size=(n, dims)), rng.gamma(2, size=(m, dims)) - 1.5
    return x / np.sqrt(4.25 * dims), y / np.sqrt(4.25 * dims), weights(rng, n), weights(rng, m)


def matrix(rng, n):
    x, y, a, b = points(rng, n)
    return ot.dist(x, y), a, b


def images(rng, n):
    side = round(n**0.5)
    return tuple(weights(rng, 2, side * side).reshape(2, side, side))


def pot_exact(cost, a, b):
    return ot.emd2(a, b, cost, numItermax=10**9)


def with_envelope_gradient(value, plan, cost):
    return value + (plan * (cost - cost.detach())).sum() if torch.is_tensor(cost) else value


def pot_entropic(cost, a, b):
    nx = ot.backend.get_backend(cost)
    # POT stops on the L2 norm, which is at least the L1 norm over sqrt(m).
    options = {"stopThr": 1e-6 / len(b) ** 0.5, "numItermax": 10**5, "log": True}
    plan, log = ot.sinkhorn(a, b, nx.detach(cost), EPSILON, **options)
    value = EPSILON * (a @ nx.log(log["u"] / a) + b @ nx.log(log["v"] / b))
    return with_envelope_gradient(value, plan, cost)


def pot_relaxed(cost, a, b):
    nx = ot.backend.get_backend(cost)
    plan = ot.sinkhorn_unbalanced(a, b, nx.detach(cost), EPSILON, RELAX, stopThr=1e-6)
    # At the optimum the objective depends on the plan's mass alone.
    return with_envelope_gradient((2 * RELAX + EPSILON) * (1 - plan.sum()), plan, cost)


def pot_grid(a, b):
    cells = np.indices(a.shape, dtype=float).reshape(2, -1).T
    cost = ot.backend.get_backend(a).from_numpy(ot.dist(cells, cells))
    return pot_exact(cost, a.ravel(), b.ravel())


def pot_sliced(x, y, a, b):
    directions = ot.backend.get_backend(x).from_numpy(DIRECTIONS.T)
    return ot.sliced_wasserstein_distance(x, y, a, b, projections=directions)


OTT = {"threshold": 1e-6, "lse_mode": False, "inner_iterations": 2, "max_iterations": 10**4}


def ott_entropic(cost, a, b):
    return linear.solve(Geometry(cost, epsilon=EPSILON), a, b, **OTT).reg_ot_cost


def ott_divergence(x, y, a, b):
    options = {"a": a, "b": b, "epsilon": EPSILON, "solve_kwargs": OTT}
    return sinkhorn_divergence(PointCloud, x, y, **options)[0]


def ott_sliced(x, y, a, b):
    return sliced_wasserstein(x, y, a, b, proj_fn=lambda z, **_: z @ DIRECTIONS.T)[0] ** 0.5


def geomloss_divergence(x, y, a, b):
    # Its cost is half the squared distance. It has no stopping test; this is within 2%.
    loss = geomloss.SamplesLoss(blur=(EPSILON / 2) ** 0.5, scaling=0.9, backend="tensorized")
    return 2 * loss(a, x, b, y)


class Job(NamedTuple):
    make: object
    ours: object
    pot: object
    ott: object = None
    geomloss: object = None


JOBS = {
    "`solve`": Job(matrix, lambda *p: kantor.solve(*p).cost, pot_exact),
    "`solve`, `mass`": Job(
        matrix,
        lambda *p: kantor.solve(*p, mass=0.7).cost,
        lambda cost, a, b: ot.partial.partial_wasserstein2(a, b, cost, 0.7, numItermax=10**9),
    ),
    "`solve`, `epsilon`": Job(
        matrix, lambda *p: kantor.solve(*p, epsilon=EPSILON).objective, pot_entropic, ott_entropic
    ),
    "`solve`, `relax`": Job(
        matrix, lambda *p: kantor.solve(*p, epsilon=EPSILON, relax=RELAX).objective, pot_relaxed
    ),
    "`solve_points`, `epsilon`": Job(
        points,
        lambda *p: kantor.solve_points(*p, epsilon=EPSILON).objective,
        lambda x, y, a, b: pot_entropic(ot.dist(x, y), a, b),
        lambda x, y, a, b: ott_entropic(PointCloud(x, y).cost_matrix, a, b),
    ),
    "`solve_grid`": Job(images, lambda *p: kantor.solve_grid(*p, ndim=2).cost, pot_grid),
    "`wasserstein`": Job(
        points, kantor.wasserstein, lambda x, y, a, b: pot_exact(ot.dist(x, y), a, b) ** 0.5
    ),
    "`wasserstein`, a line": Job(
        partial(points, dims=1),
        kantor.wasserstein,
        lambda x, y, a, b: ot.wasserstein_1d(x[:, 0], y[:, 0], a, b, p=2) ** 0.5,
    ),
    "`sinkhorn_divergence`": Job(
        points,
        partial(kantor.sinkhorn_divergence, epsilon=EPSILON),
        lambda *arrays: geomloss_divergence(*map(torch.from_numpy, arrays)),
        ott_divergence,
        geomloss_divergence,
    ),
    "`sliced_wasserstein`": Job(
        points, partial(kantor.sliced_wasserstein, projections=DIRECTIONS), pot_sliced, ott_sliced
    ),
}


def through_numpy(job, arrays):
    return [partial(function, *arrays) for function in (job.ours, job.pot)]


def through_torch(job, arrays):
    first, *rest = map(torch.from_numpy, arrays)

    def run(function):
        leaf = first.detach().requires_grad_()
        value = function(leaf, *rest)
        torch.autograd.grad(value, leaf)
        return value.detach()

    return [partial(run, function) for function in (job.ours, job.geomloss or job.pot)]


def through_jax(job, arrays):
    """Compiled. POT cannot be traced, so it is called back, and spared the gradient."""

    def called_back(*arrays):
        def on_host(*arrays):
            return np.float64(job.pot(*map(np.array, arrays)))

        return jax.pure_callback(on_host, jax.ShapeDtypeStruct((), float), *arrays), None

    def run(compiled):
        return jax.block_until_ready(compiled(*arrays))[0]

    arrays = jax.device_put(arrays)
    functions = (
        jax.value_and_grad(job.ours),
        jax.value_and_grad(job.ott) if job.ott else called_back,
    )
    runs = [partial(run, jax.jit(function)) for function in functions]
    for function in functions:
        jax.jit(function).lower(*arrays).compile()  # the first call then finds it compiled
    return runs


def as_batch(job, arrays):
    """The same problem several times. The peer is a loop, so one of its calls is timed."""
    stacked = [np.stack([array] * BATCH) for array in arrays]
    return partial(job.ours, *stacked), partial(job.pot, *arrays)


INTERFACES = {"NumPy": through_numpy, "torch": through_torch, "JAX": through_jax, "batch": as_batch}


def warm_time(run):
    """A first call that is quick enough to repeat may have paid for imports."""
    seconds, result = best_time(run, 0.08)
    return (min(seconds, best_time(run, 0.08)[0]) if seconds < 0.5 else seconds), result


def ratio(job, interface, arrays):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        (ours, value), (peers, expected) = map(warm_time, interface(job, arrays))
    is_rough = job.geomloss and interface is not through_jax
    np.testing.assert_allclose(value, float(expected), rtol=2e-2 if is_rough else 1e-4)
    return peers * np.size(np.asarray(value)) / ours


def interfaces(seed):
    jax.config.update("jax_enable_x64", True)
    print(f"\nTimes faster than the peer, at n = {' / '.join(map(str, SIZES))}\n")
    print(f"| job | {' | '.join(INTERFACES)} |\n| --- |{' ---: |' * len(INTERFACES)}")
    for name, job in JOBS.items():
        problems = [job.make(np.random.default_rng(seed), n) for n in SIZES]
        cells = [
            " / ".join(f"{ratio(job, interface, arrays):.1f}" for arrays in problems)
            for interface in INTERFACES.values()
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


SUITES = {"interfaces": interfaces}
