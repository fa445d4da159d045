"""The entropic solver and the distances beside POT, OTT-JAX, RegOT and GeomLoss."""

import subprocess
import sys
import warnings
from functools import partial

import geomloss
import jax
import numpy as np
import ot
import torch

import kantor
from benchmarks import entropic_workloads as workloads
from benchmarks.datasets import MissingDataError
from benchmarks.exact_workloads import clouds, weights

from .sinkhorn_solvers import fastest_peer, gibbs_plan, marginal_error, ott_solver, use_precision_of
from .timing import PEAK_MEMORY, Table, best_time


def meets(a, b, tol):
    def check(transport):
        assert marginal_error(transport.plan(), a, b) <= tol

    return check


def sinkhorn(seed):
    with Table("Sinkhorn: problem, epsilon over the mean cost, form", "fastest peer") as table:
        for name, make in workloads.SUITE.items():
            try:
                problem = make(np.random.default_rng(seed))
            except MissingDataError as error:
                print(f"| {name} | skipped: {error} |")
                continue
            peer, seconds = fastest_peer(problem)
            if seconds < np.inf:
                check = meets(problem.a, problem.b, problem.tol)
                table.add(f"{name} ({peer})", seconds, problem.solve, check)
            else:
                print(f"| {name} | every peer failed |")


def batch_peers(costs, a, b, epsilon, tol):
    """Yield names and runs, each of which returns a function that builds the plans."""
    stacked = np.ascontiguousarray(np.broadcast_to(costs, (len(a), *costs.shape[-2:])))

    def pot(threshold):
        options = {"max_iter": 400, "tol": threshold, "method": "sinkhorn", "grad": "detach"}
        result = ot.solve_batch(stacked, epsilon, a, b, **options)
        return lambda: result.plan

    def ott(compiled, arrays):
        potentials = jax.block_until_ready(compiled(*arrays))
        return lambda: gibbs_plan(*potentials, costs, epsilon)

    def pot_loop():
        options = {"numItermax": 10**4, "stopThr": tol / 8}
        plans = [ot.sinkhorn(*one, epsilon, **options) for one in zip(a, b, stacked, strict=True)]
        return lambda: plans

    yield "POT, a loop", pot_loop
    yield "POT", partial(pot, tol)
    use_precision_of(a)
    for lse_mode in (False, True):
        solve = ott_solver(epsilon, tol / 2, 400, lse_mode, anderson=lse_mode)
        arrays = jax.device_put((costs, a, b))
        mapped = jax.jit(jax.vmap(solve, in_axes=(0 if costs.ndim == 3 else None, 0, 0)))
        yield "OTT-JAX", partial(ott, mapped.lower(*arrays).compile(), arrays)


def batches(seed):
    with Table("1,000 entropic problems of 64 x 64", "fastest peer") as table:
        for name, make in workloads.BATCHES.items():
            costs, a, b, epsilon = make(np.random.default_rng(seed))
            tol = 1e-6 if costs.dtype == np.float64 else 1e-4
            times = []
            for peer, run in batch_peers(costs, a, b, epsilon, tol):
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    seconds, plans = best_time(run)
                    if marginal_error(plans(), a, b) <= tol:
                        times.append((seconds, peer))
            seconds, peer = min(times)
            run = partial(kantor.solve, costs, a, b, epsilon=epsilon)
            table.add(f"{name} ({peer})", seconds, run, meets(a, b, tol))


def value_and_gradient(loss, x, *rest, **options):
    x = x.detach().requires_grad_()
    value = loss(x, *rest, **options)
    return value.item(), torch.autograd.grad(value, x)[0]


def divergence(seed):
    """GeomLoss has no stopping test, so its annealing is slowed until its value is within 0.1%."""
    with Table("The Sinkhorn divergence and its gradient in torch, n = 2,000", "GeomLoss") as table:
        for d, ratio in ((2, 0.1), (3, 0.01), (64, 0.05), (784, 0.05)):
            x, y = (
                torch.tensor(c, dtype=torch.float32)
                for c in clouds(np.random.default_rng(seed), 2000, 2000, d)
            )
            epsilon = ratio * torch.cdist(x, y).square().mean().item()
            expected = kantor.sinkhorn_divergence(x.double(), y.double(), epsilon=epsilon).item()
            for scaling in (0.5, 0.7, 0.8, 0.9, 0.95, 0.98):
                # Its cost is half the squared distance.
                loss = geomloss.SamplesLoss(
                    blur=(epsilon / 2) ** 0.5, scaling=scaling, backend="tensorized"
                )
                seconds, (value, _) = best_time(partial(value_and_gradient, loss, x, y))
                if abs(2 * value - expected) <= 1e-3 * expected:
                    break
            run = partial(value_and_gradient, kantor.sinkhorn_divergence, x, y, epsilon=epsilon)
            check = partial(
                lambda result, value: np.testing.assert_allclose(result[0], value, 1e-5),
                value=expected,
            )
            table.add(f"d={d}, {ratio}", seconds, run, check)


def sliced(seed):
    with Table("The sliced distance, 128 projections", "POT") as table:
        for n, d, form in workloads.SLICED:
            rng = np.random.default_rng(seed)
            arrays = [*clouds(rng, n, n, d), *(weights(rng, 2, n) if form == "weighted" else [])]
            directions = rng.normal(size=(128, d))
            directions /= np.linalg.norm(directions, axis=1, keepdims=True)
            peer = partial(ot.sliced_wasserstein_distance, projections=directions.T)
            ours = partial(kantor.sliced_wasserstein, projections=directions)
            if form == "torch gradient":
                arrays = map(torch.from_numpy, arrays)
                peer = partial(value_and_gradient, peer, projections=torch.from_numpy(directions.T))
                ours = partial(value_and_gradient, ours)
            arrays = list(arrays)
            seconds, expected = best_time(partial(peer, *arrays))
            check = partial(torch.testing.assert_close, expected=expected, rtol=1e-7, atol=1e-12)
            table.add(f"{n:,}, d={d}, {form}", seconds, partial(ours, *arrays), check)


LARGE_PROBE = """
import time, torch, kantor
torch.manual_seed({seed})
x, y = torch.randn(50_000, 3, requires_grad=True), (2 * torch.rand(50_000, 3)).requires_grad_()
before, start = peak(), time.perf_counter()
kantor.solve_points(x, y, epsilon=0.35).cost.backward()
print(f"{{time.perf_counter() - start:.0f}} s, {{(peak() - before) / 1e6:.0f}} MB")
"""


def large(seed):
    print("\n50,000 points a side in 3-D, the cost and its gradients: ", end="", flush=True)
    subprocess.run([sys.executable, "-c", PEAK_MEMORY + LARGE_PROBE.format(seed=seed)], check=True)


SUITES = {
    "sinkhorn": sinkhorn,
    "batches": batches,
    "divergence": divergence,
    "sliced": sliced,
    "large": large,
}
