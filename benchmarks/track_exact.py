"""asv benchmarks of the exact solver on matrices and point clouds."""

from functools import partial

import numpy as np

import kantor

from . import exact_workloads as workloads
from .tracked import Tracked, seeded

DENSE = workloads.SUITE | workloads.VARIED | workloads.SMALL


class Dense(Tracked):
    params = [
        "10, d=2",
        "256, d=50",
        "1000, d=2, weighted",
        "1000, d=64, weighted",
        "4000, d=2, uniform",
        "1000, independent, uniform",
        "50,000 x 20",
        "2000, costs 0 to 9",
        "2000, Cauchy",
        "2000, 30% penalised",
        "DOTmark 32 Cauchy",
    ]
    param_names = ["problem"]

    def setup(self, name):
        self.run = partial(kantor.solve, *DENSE[name](seeded()))


class Lopsided(Tracked):
    def setup(self):
        self.run = partial(kantor.solve, *workloads.synthetic(seeded(), 3, 2, m=100_000))


class Partial(Tracked):
    def setup(self):
        self.run = partial(kantor.solve, *DENSE["1000, d=2, weighted"](seeded()), mass=0.5)


class Batch(Tracked):
    params = ["10, d=2", "32, d=50", "128, d=2"]
    param_names = ["problem"]

    def setup(self, name):
        self.run = partial(kantor.solve, *workloads.batch(seeded(), name))


class Line(Tracked):
    params = [False, True]
    param_names = ["weighted"]

    def setup(self, weighted):
        self.run = partial(kantor.wasserstein, *workloads.line(seeded(), weighted), p=1)


class Clouds(Tracked):
    params = [[2, 64], [False, True]]
    param_names = ["d", "weighted"]

    def setup(self, d, weighted):
        rng, n = seeded(), 5000
        points = workloads.clouds(rng, n, n, d)
        weights = workloads.weights(rng, 2, n, weighted=weighted)
        self.run = partial(kantor.solve_points, *points, *weights)


class Bottleneck(Tracked):
    def setup(self):
        self.run = partial(kantor.wasserstein, *workloads.clouds(seeded(), 500, 500, 2), p=np.inf)
