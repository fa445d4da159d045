"""asv benchmarks of the distances between mixtures."""

import numpy as np
from scipy import stats

from kantor import mixtures

from . import mixture_workloads as workloads

GAUSSIANS = workloads.GAUSSIANS | workloads.LARGE_GAUSSIANS


class Gaussians:
    params = list(GAUSSIANS)
    param_names = ["problem"]

    def setup(self, name):
        self.pair = GAUSSIANS[name](np.random.default_rng(0))

    def time_distance(self, name):
        mixtures.gaussian_mixture_distance(*self.pair)


class Draws:
    params = list(workloads.DRAWS)
    param_names = ["problem"]

    def setup(self, name):
        self.pair = workloads.DRAWS[name](np.random.default_rng(0))

    def time_distance(self, name):
        mixtures.mixing_distance(*self.pair)


class Quadrature:
    params = (["laplace", "poisson"], ["hellinger", "total_variation"])
    param_names = ["family", "divergence"]

    def setup(self, family, divergence):
        centres = np.random.default_rng(0).uniform(1, 30, (2, 10))
        self.pair = [(None, getattr(stats, family)(side)) for side in centres]

    def time_composite(self, family, divergence):
        mixtures.composite_distance(*self.pair, divergence=divergence)
