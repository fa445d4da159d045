"""asv benchmarks of the exact solver."""

import numpy as np

import kantor

from . import exact_workloads as workloads

DENSE = workloads.SUITE | workloads.VARIED | workloads.SMALL


class Dense:
    params = list(DENSE)
    param_names = ["problem"]

    def setup(self, name):
        self.problem = DENSE[name](np.random.default_rng(0))

    def time_solve(self, name):
        kantor.solve(*self.problem)

    def peakmem_solve(self, name):
        kantor.solve(*self.problem)


class Batch:
    params = list(workloads.SMALL)
    param_names = ["problem"]

    def setup(self, name):
        self.problems = workloads.batch(np.random.default_rng(0), name)

    def time_solve(self, name):
        kantor.solve(*self.problems)


class Line:
    params = [False, True]
    param_names = ["weighted"]

    def setup(self, weighted):
        self.problem = workloads.line(np.random.default_rng(0), weighted)

    def time_wasserstein(self, weighted):
        kantor.wasserstein(*self.problem, p=1)
