"""asv benchmarks of the entropic solver and the distances."""

import numpy as np

import kantor

from . import entropic_workloads as workloads
from .exact_workloads import clouds


class Sinkhorn:
    params = list(workloads.SUITE)
    param_names = ["problem"]

    def setup(self, name):
        self.problem = workloads.SUITE[name](np.random.default_rng(0))

    def time_solve(self, name):
        self.problem.solve()

    def peakmem_solve(self, name):
        self.problem.solve()


class Batch:
    params = list(workloads.BATCHES)
    param_names = ["problem"]

    def setup(self, name):
        *self.arrays, self.epsilon = workloads.BATCHES[name](np.random.default_rng(0))

    def time_solve(self, name):
        kantor.solve(*self.arrays, epsilon=self.epsilon)


class Distances:
    params = [3, 64]
    param_names = ["d"]

    def setup(self, d):
        self.clouds = clouds(np.random.default_rng(0), 2000, 2000, d)

    def time_divergence(self, d):
        kantor.sinkhorn_divergence(*self.clouds, epsilon=0.1 * d)

    def time_sliced(self, d):
        kantor.sliced_wasserstein(*self.clouds, rng=0)
