"""asv benchmarks of the entropic solver and the distances."""

from functools import partial

import kantor

from . import entropic_workloads as workloads
from .exact_workloads import clouds
from .tracked import Tracked, seeded


class Sinkhorn(Tracked):
    params = [
        "500, d=2, 0.1, matrix",
        "500, d=2, 0.01, points",
        "500, d=64, 0.1, matrix 32",
        "1500, d=2, 0.002, matrix",
        "1500, d=3, 0.02, points 32",
        "4000, d=16, 0.1, points",
        "Office-Caltech, 0.01, matrix",
    ]
    param_names = ["problem"]

    def setup(self, name):
        self.run = workloads.SUITE[name](seeded()).solve


class Unbalanced(Tracked):
    params = ["relax", "mass"]
    param_names = ["option"]

    def setup(self, option):
        problem = workloads.SUITE["1500, d=3, 0.02, points 32"](seeded())
        self.run = partial(problem.solve, **{option: 0.5})


class Batch(Tracked):
    params = ["own costs, 0.1, float64", "one cost, 0.05, float32"]
    param_names = ["problem"]

    def setup(self, name):
        *arrays, epsilon = workloads.BATCHES[name](seeded())
        self.run = partial(kantor.solve, *arrays, epsilon=epsilon)


class Divergence(Tracked):
    params = [3, 64]
    param_names = ["d"]

    def setup(self, d):
        points = clouds(seeded(), 2000, 2000, d)
        self.run = partial(kantor.sinkhorn_divergence, *points, epsilon=0.1 * d)


class Sliced(Tracked):
    params = [3, 64]
    param_names = ["d"]

    def setup(self, d):
        self.run = partial(kantor.sliced_wasserstein, *clouds(seeded(), 2000, 2000, d), rng=0)
