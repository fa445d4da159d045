"""Pairs of mixtures. Each entry maps a random generator to the two arguments of a distance."""

from functools import partial

import numpy as np

DRAW_COUNT = 10_000


def gaussians(rng, k, d):
    roots = rng.normal(size=(k, d, d + 2))
    return rng.dirichlet(np.ones(k)), rng.normal(size=(k, d)), roots @ roots.mT / d


def unrelated(rng, k, d):
    return gaussians(rng, k, d), gaussians(rng, k, d)


def refitted(rng, k, d):
    """A mixture and one near it, as from two samples of one population."""
    first, other = unrelated(rng, k, d)
    return first, tuple(0.99 * own + 0.01 * noise for own, noise in zip(first, other, strict=True))


def draws(rng, k, true_k, d):
    """Posterior draws of k atoms, scattered about a truth of `true_k`."""
    truth = rng.dirichlet(np.full(true_k, 5)), 3 * rng.normal(size=(true_k, d))
    atoms = truth[1][np.arange(k) % true_k] + 0.3 * rng.normal(size=(DRAW_COUNT, k, d))
    return (rng.dirichlet(np.full(k, 5), DRAW_COUNT), atoms), truth


GAUSSIANS = {
    f"{k} in {d}-D, {kind.__name__}": partial(kind, k=k, d=d)
    for kind, k, d in [
        (unrelated, 5, 2),
        (refitted, 5, 2),
        (unrelated, 10, 3),
        (unrelated, 100, 2),
        (unrelated, 20, 8),
        (unrelated, 30, 16),
        (refitted, 30, 16),
        (unrelated, 10, 64),
        (refitted, 10, 64),
    ]
}
LARGE_GAUSSIANS = {"100 in 64-D, unrelated": partial(unrelated, k=100, d=64)}
DRAWS = {
    f"{k} atoms against {true_k}, {d}-D": partial(draws, k=k, true_k=true_k, d=d)
    for k, true_k, d in [
        (3, 2, 1),
        (20, 3, 1),
        (5, 3, 2),
        (20, 3, 2),
        (100, 4, 2),
        (10, 10, 5),
        (30, 10, 5),
    ]
}
