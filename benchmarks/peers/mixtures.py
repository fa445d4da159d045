"""Distances between mixtures beside POT."""

from functools import partial

import numpy as np
import ot
import torch
from scipy.spatial.distance import cdist

from benchmarks import mixture_workloads as workloads
from kantor import mixtures

from .exact import agrees_with
from .timing import Table, best_time


def pot_gaussians(first, second):
    (a, x, s), (b, y, t) = first, second
    return ot.gmm.gmm_ot_loss(x, y, s, t, a, b) ** 0.5


def pot_draws(draws, truth):
    """The leanest loop: SciPy's distances, and none of POT's optional work."""
    b, y = truth
    return np.sqrt(
        [
            ot.emd2(a, b, cdist(x, y, "sqeuclidean"), check_marginals=False, center_dual=False)
            for a, x in zip(*draws, strict=True)
        ]
    )


def with_gradient(distance, first, second, **options):
    """The gradient in the first mixture's means and covariances, by torch."""
    first, second = ([torch.from_numpy(part) for part in side] for side in (first, second))
    leaves = [part.requires_grad_() for part in first[1:]]
    gradients = torch.autograd.grad(distance(first, second, **options), leaves)
    return np.array([gradient.norm().item() for gradient in gradients])


def compare(title, problems, peer, distance, seed):
    with Table(title, "POT") as table:
        for name, make in problems.items():
            pair = make(np.random.default_rng(seed))
            seconds, expected = best_time(partial(peer, *pair))
            table.add(name, seconds, partial(distance, *pair), agrees_with(expected))


def gaussians(seed):
    distances = pot_gaussians, mixtures.gaussian_mixture_distance
    compare("Gaussian mixtures", workloads.GAUSSIANS, *distances, seed)
    some = {name: make for name, make in workloads.GAUSSIANS.items() if "unrelated" in name}
    compare(
        "With a gradient, in torch", some, *(partial(with_gradient, f) for f in distances), seed
    )


SUITES = {
    "gaussians": gaussians,
    "large-gaussians": partial(
        compare,
        "Large Gaussian mixtures",
        workloads.LARGE_GAUSSIANS,
        pot_gaussians,
        mixtures.gaussian_mixture_distance,
    ),
    "draws": partial(
        compare, "10,000 posterior draws", workloads.DRAWS, pot_draws, mixtures.mixing_distance
    ),
}
