"""Relaxed losses, ground costs, Sinkhorn losses and the critic's diagnosis, as jobs of `layers`."""

import itertools
import math
from functools import partial

import numpy as np
import ot
import torch
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax

from benchmarks import loss_workloads as workloads
from kantor import gan
from kantor.losses import EmbeddingCost, LabelTree, loss_and_gradient
from kantor.nn import SinkhornLoss, WassersteinLoss

from .jobs import Job, clouds
from .losses import TOL, with_gradient

LABELS = (12, 120, 1200)
EPSILON = 0.1
RELAX = 1.0
#: The epsilon between clouds, at which a plain kernel still fits single precision.
SMOOTHING = 4.0


def relaxed_sweep(kernel, masses, target, v):
    """One sweep of Frogner's relaxed iteration. Returns the mass sent, and the next scalings."""
    power = RELAX / (RELAX + EPSILON)
    sums = v @ kernel.T
    u = (masses / sums) ** power
    return u * sums, (target / (u @ kernel)) ** power


def relaxed_gradient(kernel, masses, target, sweeps):
    """The gradient in the masses, as the paper gives it."""
    v = target
    for _ in range(sweeps):
        sent, v = relaxed_sweep(kernel, masses, target, v)
    return RELAX * (1 - sent / masses)


def relaxed_sweeps(kernel, masses, target):
    """Count in doubles, outside the timer, the sweeps to a marginal error of `TOL`."""
    kernel, masses, target = (np.float64(array) for array in (kernel, masses, target))
    scale = np.sqrt(masses.sum(axis=1) * target.sum(axis=1))
    v, sweeps = target, 1
    while True:
        sent, following = relaxed_sweep(kernel, masses, target, v)
        received = v * ((sent / (v @ kernel.T)) @ kernel)
        wanted = target * np.where(target > 0, v, 1) ** (-EPSILON / RELAX)
        if (abs(received - wanted).sum(axis=1) <= TOL * scale).all():
            return sweeps
        v, sweeps = following, sweeps + 1


def relaxed_loss(rng, labels, *, tags, in_torch):
    logits, target, cost = workloads.random_batch(rng, labels, tags, dims=20, batch=64)
    # Each label of a dense target is present with some chance, as is each predicted one.
    target = np.float32(target > 0) if tags else target / target.max(axis=1, keepdims=True)
    kernel = np.float32(np.exp(-cost.matrix() / EPSILON - 1))
    sweeps = relaxed_sweeps(kernel, 1 / (1 + np.exp(-logits)), target)
    options = {"epsilon": EPSILON, "relax": RELAX}

    def in_numpy():
        masses = 1 / (1 + np.exp(-logits))
        slopes = relaxed_gradient(kernel, masses, target, sweeps)
        return slopes * masses * (1 - masses) / len(logits)

    if not in_torch:
        return lambda: loss_and_gradient(logits, target, cost, **options)[1], in_numpy
    logits, target, kernel = map(torch.from_numpy, (logits, target, kernel))

    def by_hand(logits, target):
        masses = logits.sigmoid()
        slopes = relaxed_gradient(kernel, masses.detach(), target, sweeps)
        return (masses * slopes).sum() / len(logits)

    criteria = WassersteinLoss(cost, **options), by_hand
    return [lambda each=each: with_gradient(each, logits, target)[1] for each in criteria]


def scalings(kernel, sweeps, is_symmetric):
    """Sinkhorn's iteration between even weights; against itself, a cloud averages its steps."""
    rows, cols = kernel.shape[-2:]
    u = v = kernel.new_ones(*kernel.shape[:-2], cols, 1)
    for _ in range(sweeps):
        if is_symmetric:
            u = v = (v * cols / (kernel @ v)).sqrt()
        else:
            u = cols / (kernel @ v)
            v = rows / (kernel.mT @ u)
    return u, v


def sweeps_between(x, y):
    """Count, outside the timer, the sweeps to a marginal error of `TOL`."""
    kernel = torch.exp(torch.cdist(x, y).double() ** 2 / -SMOOTHING)

    def error(sweeps):
        u, v = scalings(kernel, sweeps, x is y)
        return (u * (kernel @ v) / kernel.shape[-1] - 1).abs().mean(dim=-2).max()

    return next(sweeps for sweeps in itertools.count(1) if error(sweeps) <= TOL)


def divergence_by_hand(sweeps, x, y):
    """The three dual values, each with the gradient that its plan gives to `x`."""
    total = 0
    fixed = x.detach()
    terms = zip([(fixed, y), (fixed, fixed), (y, y)], sweeps, (1, -0.5, -0.5), strict=True)
    for (first, second), count, weight in terms:
        kernel = torch.cdist(first, second).square_().div_(-SMOOTHING).exp_()
        u, v = scalings(kernel, count, first is second)
        total += weight * SMOOTHING * (u.log().mean() + v.log().mean())
        if first is fixed:
            images = u * (kernel @ (v * second)) / kernel.shape[-1]
            slopes = 2 * np.sign(weight) * (fixed - images) / x[..., 0].numel()
            total += (slopes * (x - fixed)).sum()
    return total


def divergence(rng, n, *, criterion, batch=()):
    sides = zip(*(clouds(rng, n) for _ in range(math.prod(batch))), strict=True)
    x, y = (torch.tensor(np.reshape(side, (*batch, -1, 3)), dtype=torch.float32) for side in sides)
    sweeps = [sweeps_between(*pair) for pair in [(x, y), (x, x), (y, y)]]
    criteria = criterion, partial(divergence_by_hand, sweeps)
    return [lambda each=each: with_gradient(each, x, y)[1] for each in criteria]


def diagnosis(rng, n):
    real, fake = (torch.from_numpy(cloud).float() for cloud in clouds(rng, n))
    critic = gan.Critic(3, rng=0)

    def ours():
        found = gan.diagnose(critic, real, fake, rng=0)
        return found.value, found.exact

    def by_hand():
        cost = ot.dist(real.double().numpy(), fake.double().numpy(), "euclidean")
        plan, log = ot.emd([], [], cost, numItermax=10**9, log=True)
        rows, cols = plan.nonzero()
        between = real[rows].lerp(fake[cols], torch.rand(len(rows), 1))
        probes = torch.cat([real, fake, between]).requires_grad_()
        scores = critic(probes)
        torch.autograd.grad(scores.sum(), probes)[0].norm(dim=1).max()
        high, low, _ = scores.detach().split([len(real), len(fake), len(rows)])
        ((high[rows] - low[cols]).abs().numpy() / cost[rows, cols]).max()
        return float(high.mean() - low.mean()), log["cost"]

    return ours, by_hand


def taxonomy(rng, labels):
    """A tree with four branches, and the sparse matrix of which node lies above which label."""
    inner = -(-(labels - 1) // 3)
    parents = (np.arange(inner + labels) - 1) // 4
    tree = LabelTree(parents, rng.uniform(0.5, 1, len(parents)), inner + rng.permutation(labels))
    return tree, sparse.csr_array(tree.subtree_masses(np.eye(labels)).T)


def tree_loss(rng, labels):
    tree, above = taxonomy(rng, labels)
    logits, target, _ = workloads.random_batch(rng, labels, batch=64)
    above, weights = above.astype(np.float32), np.float32(tree.weights)[:, None]
    below = above.T

    def by_hand():
        masses = softmax(logits, axis=1)
        f = (below @ (weights * np.sign(above @ (masses - target).T))).T
        return masses * (f - np.vecdot(masses, f)[:, None]) / len(logits)

    return lambda: loss_and_gradient(logits, target, tree)[1], by_hand


def subtree_masses(rng, labels):
    (tree, above), masses = taxonomy(rng, labels), rng.normal(size=(64, labels))
    return partial(tree.subtree_masses, masses), lambda: (above @ masses.T).T


def embedding_matrix(rng, labels):
    vectors = rng.normal(size=(labels, 50))
    return lambda: EmbeddingCost(vectors).matrix(), partial(cdist, vectors, vectors)


COSTS = [
    Job("exact loss, `LabelTree`", "sparse products", tree_loss, LABELS, tolerance=1e-4),
    Job("`subtree_masses`", "a sparse product", subtree_masses, LABELS),
    Job("`EmbeddingCost(...).matrix()`", "`cdist`", embedding_matrix, LABELS),
]
RELAXED = [
    Job(
        f"relaxed, {name}{', torch' if in_torch else ''}",
        "Frogner's loop",
        partial(relaxed_loss, tags=tags, in_torch=in_torch),
        LABELS,
        tolerance=0.01,
    )
    for name, tags in {"4 tags": 4, "dense": None}.items()
    for in_torch in (False, True)
]
MODULES = [
    Job(
        name,
        "a loop in torch",
        partial(divergence, criterion=SinkhornLoss(epsilon=SMOOTHING), batch=batch),
        sizes,
        tolerance=0.01,
    )
    for name, batch, sizes in [
        ("`SinkhornLoss`", (), (12, 120, 1200)),
        ("`SinkhornLoss`, 16 pairs", (16,), (12, 30, 300)),
    ]
]
GANS = [
    Job(
        "`sinkhorn_loss`",
        "a loop in torch",
        partial(divergence, criterion=partial(gan.sinkhorn_loss, epsilon=SMOOTHING)),
        (12, 120, 1200),
        tolerance=0.01,
    ),
    Job("`diagnose`", "POT and autograd", diagnosis, tolerance=1e-5),
]
