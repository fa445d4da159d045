"""asv benchmarks of the distances between mixtures, and of the posterior sampler."""

from functools import partial

from scipy import stats

from kantor import mixtures

from . import mixture_workloads as workloads
from .tracked import Tracked, seeded


class Gaussians(Tracked):
    params = ["5 in 2-D, unrelated", "30 in 16-D, refitted", "10 in 64-D, unrelated"]
    param_names = ["problem"]

    def setup(self, name):
        self.run = partial(mixtures.gaussian_mixture_distance, *workloads.GAUSSIANS[name](seeded()))


class Draws(Tracked):
    params = ["20 atoms against 3, 1-D", "10 atoms against 10, 5-D"]
    param_names = ["problem"]

    def setup(self, name):
        self.run = partial(mixtures.mixing_distance, *workloads.DRAWS[name](seeded()))


class Quadrature(Tracked):
    params = [["laplace", "poisson"], ["hellinger", "total_variation"]]
    param_names = ["family", "divergence"]

    def setup(self, family, divergence):
        pair = [(None, getattr(stats, family)(side)) for side in seeded().uniform(1, 30, (2, 10))]
        self.run = partial(mixtures.composite_distance, *pair, divergence=divergence)


class Posterior(Tracked):
    def setup(self):
        data = mixtures.sample_data(([0.4, 0.6], [-2, 2]), 2000, rng=0)
        self.run = partial(mixtures.sample_posterior, data, 2, draws=200, burn_in=50, rng=0)
