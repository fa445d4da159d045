"""The CUDA engine beside flash-sinkhorn and a ``torch.matmul`` loop, at equal marginal error."""

import contextlib
import os
from functools import partial

import numpy as np
import torch
from flash_sinkhorn import kernels
from flash_sinkhorn.multiscale.solver import solve_multiscale

import kantor
from benchmarks.exact_workloads import clouds, weights

from .timing import best_time, milliseconds

TOL = 1e-4

#: flash-sinkhorn's search for tile sizes compiles hundreds of kernels, too many for a quick check.
AUTOTUNE = os.environ.get("FLASH_AUTOTUNE") != "0"

#: Seconds that an H100 needs at the least for one iteration on a pair, by dimension.
FLOORS = {3: 1.25e-3 / 50_000**2, 64: 1.6e-3 / 50_000**2, 512: 12.8e-3 / 50_000**2}


def on_gpu(*arrays):
    return [torch.tensor(array, dtype=torch.float32, device="cuda") for array in arrays]


def timed(run):
    def finished():
        result = run()
        torch.cuda.synchronize()
        return result

    finished()
    return best_time(finished)


def marginal_error(x, y, a, b, f, g, epsilon):
    """The one check of every solver, in float64, a block of rows at a time."""
    x, y, a, b, f, g = (tensor.double() for tensor in (x, y, a, b, f, g))
    error, cols = 0, torch.zeros_like(b)
    for rows in torch.arange(len(x), device=x.device).split(2048):
        cost = x[rows].square().sum(1, keepdim=True) + y.square().sum(1) - 2 * x[rows] @ y.T
        plan = a[rows, None] * b * torch.exp((f[rows, None] + g - cost) / epsilon)
        error += (plan.sum(1) - a[rows]).abs().sum()
        cols += plan.sum(0)
    return float(error + (cols - b).abs().sum())


def least_passing(solve, passes, most=2048):
    """Return about the fewest iterations whose result passes, or None."""
    low, high = 0, 1
    while not passes(solve(high)):
        low, high = high, 2 * high
        if high > most:
            return None
    while high - low > max(1, high // 8):
        middle = (low + high) // 2
        low, high = (low, middle) if passes(solve(middle)) else (middle, high)
    return high


def flash_time(problem, epsilon, tf32):
    """Return the time of flash-sinkhorn's fastest solver that passes the check."""
    most = 2048 if len(problem[0]) <= 20_000 else 64
    annealing = [epsilon * 4.0**k for k in range(3, 0, -1)]
    solvers = [
        lambda k: kernels.sinkhorn_flashstyle_alternating(
            *problem, eps=epsilon, n_iters=k, allow_tf32=tf32, autotune=AUTOTUNE
        ),
        lambda k: kernels.sinkhorn_flashstyle_symmetric(
            *problem, eps_list=annealing + [epsilon] * k, allow_tf32=tf32, autotune=AUTOTUNE
        ),
    ]

    def passes(result):
        return marginal_error(*problem, *result[:2], epsilon) <= TOL

    counts = [least_passing(solve, passes, most) for solve in solvers]
    times = [timed(partial(solve, k))[0] for solve, k in zip(solvers, counts, strict=True) if k]
    if tf32 and problem[0].shape[1] == 3:
        # It refuses tolerances that are too small for its size.
        with contextlib.suppress(ValueError):
            seconds, result = timed(partial(solve_multiscale, *problem, epsilon, TOL))
            times += [seconds] * passes(result)
    return min(times, default=None)


def round_to_tf32(points):
    return ((points.view(torch.int32) + 0x1000) & -0x2000).view(torch.float32)


def print_row(name, peer, ours, floor=""):
    cells = (milliseconds(peer), f"{peer / ours:.1f}") if peer else ("failed", "")
    print(f"| {name} | {cells[0]} | {milliseconds(ours)} | {cells[1]} | {floor} |", flush=True)


def single_problems(rng):
    for d, sizes in {3: (2000, 20_000, 100_000), 64: (2000, 20_000), 512: (2000, 20_000)}.items():
        for n in sizes:
            x, y, a, b = on_gpu(*clouds(rng, n, n, d), *weights(rng, 2, n))
            epsilon = 0.02 * 7 / 3 * d  # a fiftieth of the mean cost
            for tf32 in (False, True):
                problem = (round_to_tf32(x), round_to_tf32(y), a, b) if tf32 else (x, y, a, b)
                seconds, result = timed(partial(kantor.solve_points, *problem, epsilon=epsilon))
                assert marginal_error(*problem, *result.potentials, epsilon) <= TOL
                # A solve also measures its result, which is one more pair of passes.
                floor = FLOORS[d] * n * n * (int(result.iterations) + 1)
                name = f"{n:,}, d={d}, {'TF32 points' if tf32 else 'float32'}"
                print_row(
                    name, flash_time(problem, epsilon, tf32), seconds, f"{seconds / floor:.1f}"
                )


def small_batch(rng, count=1000, sampled=20):
    """flash-sinkhorn has no batches, so a few of the problems are timed and the rest inferred."""
    x, y = on_gpu(rng.normal(size=(count, 64, 3)), rng.uniform(0, 2, (count, 64, 3)))
    a, b = on_gpu(*weights(rng, 2, count, 64))
    seconds, _ = timed(partial(kantor.solve_points, x, y, a, b, epsilon=0.35))

    def loop(k):
        solve = partial(
            kernels.sinkhorn_flashstyle_alternating,
            eps=0.35,
            n_iters=k,
            allow_tf32=False,
            autotune=AUTOTUNE,
        )
        return [(x[i], y[i], a[i], b[i], *solve(x[i], y[i], a[i], b[i])) for i in range(sampled)]

    k = least_passing(loop, lambda solved: all(marginal_error(*one, 0.35) <= TOL for one in solved))
    print_row(f"{count:,} of 64 x 64", k and timed(partial(loop, k))[0] * count / sampled, seconds)


def shared_cost(rng, count, size, epsilon=0.05):
    labels, a, b = on_gpu(rng.normal(size=(size, 8)), *weights(rng, 2, count, size))
    cost = torch.cdist(labels, labels)
    cost /= cost.mean()
    seconds, _ = timed(partial(kantor.solve, cost, a, b, epsilon=epsilon))

    def loop(k):
        kernel, v = torch.exp(-cost / epsilon), torch.ones_like(b)
        for _ in range(k):
            u = a / (v @ kernel.T)
            v = b / (u @ kernel)
        return u, v, kernel

    def passes(result):
        u, v, kernel = (tensor.double() for tensor in result)
        return (u * (v @ kernel.T) - a).abs().sum(1).max() <= TOL

    k = least_passing(loop, passes, most=2**14)
    print_row(f"{count} on one {size} x {size} cost", k and timed(partial(loop, k))[0], seconds)


def gpu(seed):
    rng = np.random.default_rng(seed)
    print(f"\n{torch.cuda.get_device_name()}\n")
    print("| problem | peer, ms | kantor, ms | ratio | time over the H100 floor |")
    print("| --- | ---: | ---: | ---: | ---: |")
    small_batch(rng)
    shared_cost(rng, 1024, 100)
    shared_cost(rng, 256, 1000)
    single_problems(rng)


SUITES = {"gpu": gpu}
