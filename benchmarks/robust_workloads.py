"""Problems for robust transport."""

import numpy as np
from scipy.spatial.distance import cdist


def weights(rng, n):
    masses = rng.uniform(0.05, 1.05, n)
    return masses / masses.sum()


def independent(rng, count, n):
    return rng.random((count, n, n)), np.full(n, 1 / n), np.full(n, 1 / n)


def views(rng, count, n):
    """Squared distances in random planes through one pair of clouds."""
    x, y = rng.normal(size=(2, n, 5))
    costs = [cdist(x @ view, y @ view, "sqeuclidean") for view in rng.normal(size=(count, 5, 2))]
    return np.stack(costs), weights(rng, n), weights(rng, n)


def noisy(rng, count, n):
    """One cost, measured several times with errors of 30%."""
    cost = cdist(*rng.normal(size=(2, n, 2)))
    return cost * rng.lognormal(0, 0.3, (count, n, n)), weights(rng, n), weights(rng, n)


def uncertain(rng, n, spread):
    """Distances with a standard deviation for each, and the weights."""
    cost = cdist(*rng.normal(size=(2, n, 2)))
    return cost, spread * rng.uniform(0.1, 1, (n, n)), weights(rng, n), weights(rng, n)


def planted(rng, n, dims, k=2):
    """A cube, and another whose halves are pushed apart along k hidden axes, which come last."""
    x, y = rng.uniform(-1, 1, (2, n, dims))
    y[:, :k] += 2 * np.sign(y[:, :k])
    rotation = np.linalg.qr(rng.normal(size=(dims, dims)))[0]
    return x @ rotation.T, y @ rotation.T, rotation[:, :k]


def noise(rng, n, dims):
    return rng.normal(size=(2, n, dims))


SCENARIOS = {
    "10 independent costs, n=200": lambda rng: independent(rng, 10, 200),
    "10 views of two clouds, n=200": lambda rng: views(rng, 10, 200),
    "10 noisy copies, n=200": lambda rng: noisy(rng, 10, 200),
    "100 independent costs, n=100": lambda rng: independent(rng, 100, 100),
    "10 noisy copies, n=30": lambda rng: noisy(rng, 10, 30),
    "3 views of two clouds, n=10": lambda rng: views(rng, 3, 10),
    "3 independent costs, n=70": lambda rng: independent(rng, 3, 70),
}
LARGE_SCENARIOS = {
    "10 independent costs, n=2000": lambda rng: independent(rng, 10, 2000),
    "10 views of two clouds, n=2000": lambda rng: views(rng, 10, 2000),
    "10 noisy copies, n=2000": lambda rng: noisy(rng, 10, 2000),
}
UNCERTAIN = {
    "n=50": lambda rng: uncertain(rng, 50, 1),
    "n=200": lambda rng: uncertain(rng, 200, 1),
    "n=1000, small deviations": lambda rng: uncertain(rng, 1000, 0.1),
}
CLOUDS = {
    "planted, n=100, d=30": lambda rng: planted(rng, 100, 30)[:2],
    "planted, n=1000, d=20": lambda rng: planted(rng, 1000, 20)[:2],
    "planted, n=300, d=200": lambda rng: planted(rng, 300, 200)[:2],
    "noise, n=500, d=3": lambda rng: noise(rng, 500, 3),
    "noise, n=200, d=30": lambda rng: noise(rng, 200, 30),
}
