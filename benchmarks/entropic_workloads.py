"""Problems for the entropic solver."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

import kantor

from . import datasets
from .exact_workloads import clouds, weights


@dataclass
class Problem:
    """Squared Euclidean transport, posed on the points or, if `cost` is set, on the matrix."""

    x: np.ndarray
    y: np.ndarray
    a: np.ndarray
    b: np.ndarray
    epsilon: float
    cost: np.ndarray | None

    @property
    def tol(self):
        return 1e-6 if self.x.dtype == np.float64 else 1e-4

    def solve(self, **options):
        if self.cost is not None:
            return kantor.solve(self.cost, self.a, self.b, epsilon=self.epsilon, **options)
        return kantor.solve_points(self.x, self.y, self.a, self.b, epsilon=self.epsilon, **options)


def problem(rng, source, ratio, on_matrix=False, dtype=np.float64):
    """`ratio` is epsilon over the mean cost."""
    x, y = source(rng)
    mean_cost = x.var(axis=0).sum() + y.var(axis=0).sum() + np.square(x.mean(0) - y.mean(0)).sum()
    cost = cdist(x, y, "sqeuclidean").astype(dtype) if on_matrix else None
    arrays = (x, y, weights(rng, len(x)), weights(rng, len(y)))
    return Problem(*(array.astype(dtype) for array in arrays), float(ratio * mean_cost), cost)


def synthetic(n, d):
    return partial(clouds, n=n, m=n, d=d)


def office(_rng):
    return datasets.office("caltech"), datasets.office("amazon")


def mnist(rng):
    return np.split(rng.permutation(datasets.load("mnist5k")["X"].reshape(5000, -1) / 255), 2)


def entry(name, source, ratio, form):
    on_matrix, dtype = "matrix" in form, np.float32 if "32" in form else np.float64
    return f"{name}, {ratio}, {form}", partial(
        problem, source=source, ratio=ratio, on_matrix=on_matrix, dtype=dtype
    )


SUITE = dict(
    [
        entry("500, d=2", synthetic(500, 2), 0.1, "matrix"),
        entry("500, d=2", synthetic(500, 2), 0.01, "points"),
        entry("500, d=64", synthetic(500, 64), 0.1, "matrix 32"),
        entry("500, d=64", synthetic(500, 64), 0.002, "matrix"),
        entry("1500, d=2", synthetic(1500, 2), 0.002, "matrix"),
        entry("1500, d=3", synthetic(1500, 3), 0.02, "points 32"),
        entry("1500, d=64", synthetic(1500, 64), 0.01, "matrix"),
        entry("4000, d=2", synthetic(4000, 2), 0.01, "matrix 32"),
        entry("4000, d=16", synthetic(4000, 16), 0.1, "points"),
        entry("4000, d=784", synthetic(4000, 784), 0.1, "points 32"),
        entry("10,000, d=3", synthetic(10_000, 3), 0.05, "points"),
        entry("10,000, d=64", synthetic(10_000, 64), 0.01, "points 32"),
        entry("Office-Caltech", office, 0.01, "matrix"),
        entry("USPS against MNIST", lambda _: datasets.digits(), 0.02, "points"),
        entry("MNIST 2500", mnist, 0.1, "points"),
        entry("colours 5,000", lambda _: datasets.colours(), 0.02, "points 32"),
    ]
)


def batch(rng, ratio, is_shared, dtype=np.float64):
    """A thousand problems of 64 x 64."""
    costs = np.stack(
        [cdist(*clouds(rng, 64, 64, 3), "sqeuclidean") for _ in range(1 if is_shared else 1000)]
    )
    costs = (costs / costs.mean()).astype(dtype)
    a, b = weights(rng, 2, 1000, 64).astype(dtype)
    return costs[0] if is_shared else costs, a, b, ratio


BATCHES = {
    f"{'one cost' if is_shared else 'own costs'}, {ratio}, {np.dtype(dtype)}": partial(
        batch, ratio=ratio, is_shared=is_shared, dtype=dtype
    )
    for is_shared in (False, True)
    for ratio, dtype in ((0.1, np.float64), (0.05, np.float32), (0.02, np.float64))
}

SLICED = [
    (n, d, form)
    for n, d in ((200, 2), (2000, 64), (50_000, 3))
    for form in ("uniform", "weighted", "torch gradient")
]
