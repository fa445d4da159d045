"""Problems for the exact solver. Each entry makes ``(cost, a, b)`` from a random generator."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import sparse, spatial
from scipy.spatial.distance import cdist

from . import datasets


def weights(rng, *shape, weighted=True):
    values = rng.uniform(0.05, 1.05, shape) if weighted else np.ones(shape)
    return values / values.sum(axis=-1, keepdims=True)


def clouds(rng, n, m, d):
    return rng.normal(size=(n, d)), rng.uniform(0, 2, (m, d))


def on_matrix(rng, cost, weighted=True):
    n, m = cost.shape
    return cost, weights(rng, n, weighted=weighted), weights(rng, m, weighted=weighted)


def synthetic(rng, n, d, m=None, metric="sqeuclidean", weighted=True):
    return on_matrix(rng, cdist(*clouds(rng, n, m or n, d), metric), weighted)


def sampled(rng, law, n, d, metric="sqeuclidean", weighted=True):
    """Two samples of one law."""
    x, y = getattr(rng, law)(size=(2, n, d))
    return on_matrix(rng, cdist(x, y, metric), weighted)


def independent(rng, n, m=None, weighted=True):
    return on_matrix(rng, rng.random((n, m or n)), weighted)


def integers(rng, n, levels, weighted=True):
    return on_matrix(rng, rng.integers(levels, size=(n, n)).astype(float), weighted)


def clustered(rng, n, d):
    centres = 4 * rng.normal(size=(12, d))
    x, y = centres[rng.integers(12, size=(2, n))] + rng.normal(size=(2, n, d))
    return on_matrix(rng, cdist(x, y, "sqeuclidean"))


def hamming(rng, n):
    return on_matrix(rng, cdist(*rng.integers(2, size=(2, n, 24)), "cityblock"), weighted=False)


def penalised(rng, n):
    cost, a, b = synthetic(rng, n, 3)
    cost[rng.random(cost.shape) < 0.3] = 1e5
    return cost, a, b


def skewed_weights(rng, n):
    return synthetic(rng, n, 3)[0], *rng.dirichlet(np.full(n, 0.3), size=2)


def images(_rng, kind, size=64, metric="sqeuclidean"):
    a, b = (image.ravel() / image.sum() for image in datasets.dotmark(kind, size))
    return cdist(datasets.pixels(size), datasets.pixels(size), metric), a, b


def textures(rng, size):
    """Two images whose logarithms are random fields with detail at every scale."""
    frequency = np.hypot.outer(*[np.fft.fftfreq(size, 1 / size)] * 2) + 2
    fields = np.fft.ifft2(np.fft.fft2(rng.normal(size=(2, size, size))) / frequency**2).real
    masses = np.exp(fields / fields.std() / 2)
    return masses / masses.sum(axis=(1, 2), keepdims=True)


def real(rng, load):
    return on_matrix(rng, cdist(*load(), "sqeuclidean"), weighted=False)


SUITE = {
    "1000, d=2, weighted": partial(synthetic, n=1000, d=2),
    "1000, d=64, weighted": partial(synthetic, n=1000, d=64),
    "4000, d=2, uniform": partial(synthetic, n=4000, d=2, weighted=False),
    "4000, d=2, weighted": partial(synthetic, n=4000, d=2),
    "4000, d=64, uniform": partial(synthetic, n=4000, d=64, weighted=False),
    "4000, d=64, weighted": partial(synthetic, n=4000, d=64),
    "4000, independent, weighted": partial(independent, n=4000),
    "DOTmark Classic": partial(images, kind="ClassicImages"),
    "DOTmark GRFsmooth": partial(images, kind="GRFsmooth"),
    "DOTmark Microscopy": partial(images, kind="MicroscopyImages"),
    "DOTmark WhiteNoise": partial(images, kind="WhiteNoise"),
    "cytometry 10,000": partial(real, load=datasets.cytometry),
    "colours 5,000": partial(real, load=datasets.colours),
    "USPS against MNIST": partial(real, load=datasets.digits),
}

VARIED = {
    "50,000 x 20": partial(synthetic, n=50_000, m=20, d=3),
    "20,000 x 200, uniform": partial(synthetic, n=20_000, m=200, d=2, weighted=False),
    "100 x 10,000, d=32": partial(synthetic, n=100, m=10_000, d=32),
    "10,000 x 100, independent": partial(independent, n=10_000, m=100),
    "1000 x 3000, d=8": partial(synthetic, n=1000, m=3000, d=8),
    "2000, costs 0 to 9": partial(integers, n=2000, levels=10),
    "2000, costs 0 to 99, uniform": partial(integers, n=2000, levels=100, weighted=False),
    "2000, costs 0 to 999": partial(integers, n=2000, levels=1000),
    "2000, Hamming": partial(hamming, n=2000),
    "2000, Cauchy": partial(sampled, law="standard_cauchy", n=2000, d=2),
    "2000, Cauchy, p=1": partial(sampled, law="standard_cauchy", n=2000, d=2, metric="euclidean"),
    "3000, log-normal, d=5": partial(sampled, law="lognormal", n=3000, d=5, weighted=False),
    "3000, one Gaussian": partial(sampled, law="normal", n=3000, d=2),
    "3000, d=2, p=1": partial(synthetic, n=3000, d=2, metric="euclidean"),
    "2000, d=3, cityblock": partial(synthetic, n=2000, d=3, metric="cityblock"),
    "1000, d=2, cityblock, uniform": partial(
        synthetic, n=1000, d=2, metric="cityblock", weighted=False
    ),
    "1500, d=1, p=1": partial(synthetic, n=1500, d=1, metric="euclidean"),
    "1000, costs 0 or 1, uniform": partial(integers, n=1000, levels=2, weighted=False),
    "DOTmark 32 Classic, cityblock": partial(
        images, kind="ClassicImages", size=32, metric="cityblock"
    ),
    "2000, d=1": partial(synthetic, n=2000, d=1),
    "2000, d=3, cosine": partial(synthetic, n=2000, d=3, metric="cosine"),
    "1500, d=300, cosine": partial(sampled, law="normal", n=1500, d=300, metric="cosine"),
    "3000, clusters, d=10": partial(clustered, n=3000, d=10),
    "2000, 30% penalised": partial(penalised, n=2000),
    "2000, skewed weights": partial(skewed_weights, n=2000),
    "1000, independent, uniform": partial(independent, n=1000, weighted=False),
    "DOTmark 32 GRFrough, p=1": partial(images, kind="GRFrough", size=32, metric="euclidean"),
    "DOTmark 32 Cauchy": partial(images, kind="CauchyDensity", size=32),
}

SMALL = {
    f"{n}, d={d}": partial(synthetic, n=n, d=d) for n in (10, 20, 32, 64, 128, 256) for d in (2, 50)
}

ASSIGNMENTS = {
    "1000, independent": partial(independent, n=1000, weighted=False),
    "4000, independent": partial(independent, n=4000, weighted=False),
    "1000, d=2": partial(synthetic, n=1000, d=2, weighted=False),
    "4000, d=2": partial(synthetic, n=4000, d=2, weighted=False),
    "4000, d=64": partial(synthetic, n=4000, d=64, weighted=False),
}


def on_pairs(rng, cols, costs, weighted):
    """Each row may use its `cols`, the first of which make a matching, so that a plan exists."""
    n, width = cols.shape
    pairs = np.repeat(np.arange(n), width), cols.ravel()
    cost = sparse.csr_array((costs.ravel(), pairs), shape=(n, n))
    flows = (
        rng.random(cols.shape) ** 4 if weighted else np.broadcast_to(np.eye(1, width), cols.shape)
    )
    plan = sparse.coo_array((flows.ravel() / flows.sum(), pairs), shape=(n, n))
    return cost, plan.sum(axis=1), plan.sum(axis=0)


def random_pairs(rng, n, weighted, width=20):
    cols = np.stack([rng.permutation(n) for _ in range(width)], axis=1)
    return on_pairs(rng, cols, rng.random(cols.shape), weighted)


def neighbours(rng, n, d, weighted, width=20):
    """Each point may go to the neighbours of where a smooth map with noise takes it."""
    x = rng.random((n, d))
    y = x + 0.1 * np.sin(3 * x[:, ::-1]) + rng.normal(size=x.shape) * n ** (-1 / d)
    cols = spatial.KDTree(y).query(y, width)[1]
    order = rng.permutation(n)
    return on_pairs(rng, order[cols], np.square(x[:, None] - y[cols]).sum(axis=-1), weighted)


def banded(rng, n, weighted, width=20):
    cols = (np.arange(n)[:, None] + np.arange(width)) % n
    return on_pairs(rng, cols, rng.random(cols.shape), weighted)


SPARSE = {
    f"{name}, {'weighted' if weighted else 'uniform'}": partial(make, n=50_000, weighted=weighted)
    for name, make in {
        "random pairs": random_pairs,
        "neighbours, d=2": partial(neighbours, d=2),
        "neighbours, d=8": partial(neighbours, d=8),
        "banded": banded,
    }.items()
    for weighted in (False, True)
}


def batch(rng, name, count=200):
    """Different problems of one of the small kinds, stacked."""
    problems = [SMALL[name](rng) for _ in range(count)]
    return tuple(np.stack(part) for part in zip(*problems, strict=True))


def line(rng, weighted, n=1_000_000):
    x, y = rng.normal(size=n), rng.uniform(0, 2, n)
    return (x, y, weights(rng, n), weights(rng, n)) if weighted else (x, y)
