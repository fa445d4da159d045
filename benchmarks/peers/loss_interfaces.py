"""The loss over labels through each interface, beside the same job written by hand in it."""

import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import ot
import torch
from scipy.special import softmax

from benchmarks import loss_workloads as workloads
from kantor.losses import OrdinalCost, loss_and_gradient, wasserstein_loss
from kantor.nn import WassersteinLoss

from .losses import quick_time, sweeps_needed, with_gradient
from .timing import milliseconds

#: Examples and labels.
SIZES = [(24, 12), (200, 120), (2000, 120)]
EPSILON = 0.1
GROUPS = 4


# A peer maps predicted masses to potentials, which are the gradient of the loss in those masses.


def gathered(columns, xp, masses, target):
    return columns[target]


def cumulated(_, xp, masses, target):
    signs = xp.sign(xp.cumsum(masses - target, 1))
    return signs - xp.cumsum(signs, 1)


def scaled(sweeps, kernel, xp, masses, target):
    def sweep(_, v):
        return target / ((masses / (v @ kernel.T)) @ kernel)

    v = target
    if isinstance(masses, jax.core.Tracer):
        v = jax.lax.fori_loop(0, sweeps, sweep, v)
    else:
        for _ in range(sweeps):
            v = sweep(_, v)
    return EPSILON * xp.log(masses / (v @ kernel.T))


def by_pot(columns, xp, masses, target):
    potentials = np.empty_like(masses)
    for k, (a, b) in enumerate(zip(np.float64(masses), np.float64(target), strict=True)):
        used = b.nonzero()[0]
        cost = np.ascontiguousarray(columns[used].T, float)
        potentials[k] = ot.emd(a, b[used], cost, log=True, check_marginals=False)[1]["u"]
    return potentials


def jobs(rng, batch, labels):
    """Yield a name, kantor's arguments, and a peer with its matrix."""
    logits, dense, cost = workloads.random_batch(rng, labels, dims=20, batch=batch)
    tags = workloads.random_batch(rng, labels, tags=4, batch=batch)[1]
    columns = np.ascontiguousarray(cost.matrix().T, np.float32)
    yield "classes", (logits, rng.integers(labels, size=batch), cost, None), gathered, columns
    yield "ordinal, dense", (logits, dense, OrdinalCost(labels), None), cumulated, columns
    kernel = np.exp(-columns.T / EPSILON)
    for name, target in {"4 tags": tags, "dense": dense}.items():
        sweeps = sweeps_needed(*map(torch.from_numpy, (kernel, logits, target)))
        yield f"{name}, entropic", (logits, target, cost, EPSILON), partial(scaled, sweeps), kernel
        yield f"{name}, exact", (logits, target, cost, None), by_pot, columns


# An interface returns two functions for the gradient in the logits: kantor's, and the peer's.


def in_numpy(logits, target, cost, epsilon, peer, matrix):
    def by_hand():
        masses = softmax(logits, axis=1)
        f = peer(matrix, np, masses, target)
        return masses * (f - np.vecdot(masses, f)[:, None]) / len(logits)

    return lambda: loss_and_gradient(logits, target, cost, epsilon=epsilon)[1], by_hand


def in_torch(logits, target, cost, epsilon, peer, matrix):
    logits, target, matrix = map(torch.from_numpy, (logits, target, matrix))

    def by_hand(logits, target):
        masses = logits.softmax(1)
        return (masses * peer(matrix, torch, masses.detach(), target)).sum() / len(logits)

    criteria = WassersteinLoss(cost, epsilon=epsilon), by_hand
    return [lambda each=each: with_gradient(each, logits, target)[1] for each in criteria]


def in_jax(transform, logits, target, cost, epsilon, peer, matrix):
    logits, target, matrix = map(jnp.asarray, (logits, target, matrix))

    def by_hand(logits, target):
        masses = jax.nn.softmax(logits)
        f = peer(matrix, jnp, jax.lax.stop_gradient(masses), target)
        return (masses * f).sum() / len(logits)

    losses = partial(wasserstein_loss, cost=cost, epsilon=epsilon), by_hand
    functions = [transform(jax.value_and_grad(loss)) for loss in losses]
    return [lambda each=each: each(logits, target)[1].block_until_ready() for each in functions]


def in_groups(function):
    def mapped(*arrays):
        parts = [array.reshape(GROUPS, -1, *array.shape[1:]) for array in arrays]
        values, gradients = jax.vmap(function)(*parts)
        return values, gradients.reshape(arrays[0].shape) / GROUPS

    return jax.jit(mapped)


INTERFACES = {
    "NumPy": in_numpy,
    "torch": in_torch,
    "JAX": partial(in_jax, lambda function: function),
    "`jit`": partial(in_jax, jax.jit),
    "`jit` of `vmap`": partial(in_jax, in_groups),
}


def cell(ours, theirs):
    found, expected = np.asarray(ours[1]), np.asarray(theirs[1])
    assert np.abs(found - expected).sum() <= 0.01 * np.abs(expected).sum()
    return f"{milliseconds(ours[0])} ({theirs[0] / ours[0]:.1f})"


def interfaces(seed):
    print("\nThe loss and its gradient: kantor's time in ms, and the peer's over that\n")
    print(f"| target | logits | {' | '.join(INTERFACES)} |")
    print("| --- | --- |" + " ---: |" * len(INTERFACES))
    for size in SIZES:
        for name, arguments, peer, matrix in jobs(np.random.default_rng(seed), *size):
            pairs = [interface(*arguments, peer, matrix) for interface in INTERFACES.values()]
            time.sleep(0.15)  # BLAS's threads spin for a while after the last peer.
            ours = [quick_time(own) for own, _ in pairs]
            if peer is by_pot:  # It is timed on NumPy arrays alone, where it is quickest.
                theirs = [quick_time(pairs[0][1])] * len(pairs)
            else:
                theirs = [quick_time(by_hand) for _, by_hand in pairs[::-1]][::-1]
            cells = list(map(cell, ours, theirs))
            print(f"| {name} | {size[0]:,} x {size[1]} | {' | '.join(cells)} |", flush=True)


SUITES = {"loss-interfaces": interfaces}
