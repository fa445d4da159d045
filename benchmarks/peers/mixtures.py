"""Distances between mixtures beside POT."""

from functools import partial

import numpy as np
import ot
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


def compare(title, problems, peer, distance, seed):
    with Table(title, "POT") as table:
        for name, make in problems.items():
            pair = make(np.random.default_rng(seed))
            seconds, expected = best_time(partial(peer, *pair))
            table.add(name, seconds, partial(distance, *pair), agrees_with(expected))


SUITES = {
    "gaussians": partial(
        compare,
        "Gaussian mixtures",
        workloads.GAUSSIANS,
        pot_gaussians,
        mixtures.gaussian_mixture_distance,
    ),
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
