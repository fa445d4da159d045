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


class Grid:
    params = [[64, 128], [("euclidean", 2), ("euclidean", 1), ("cityblock", 1)], [None, 8.0]]
    param_names = ["size", "cost", "epsilon"]

    def setup(self, size, cost, epsilon):
        self.images = workloads.textures(np.random.default_rng(0), size)
        self.options = {"metric": cost[0], "p": cost[1], "epsilon": epsilon}

    def time_solve_grid(self, *_):
        kantor.solve_grid(*self.images, **self.options)

    def peakmem_solve_grid(self, *_):
        kantor.solve_grid(*self.images, **self.options)


class Clouds:
    params = [[2, 3, 64], [False, True]]
    param_names = ["d", "weighted"]

    def setup(self, d, weighted):
        rng, n = np.random.default_rng(0), 20_000
        self.problem = (
            *workloads.clouds(rng, n, n, d),
            *workloads.weights(rng, 2, n, weighted=weighted),
        )

    def time_solve_points(self, *_):
        kantor.solve_points(*self.problem)

    def peakmem_solve_points(self, *_):
        kantor.solve_points(*self.problem)


class Sparse:
    params = list(workloads.SPARSE)
    param_names = ["problem"]

    def setup(self, name):
        self.problem = workloads.SPARSE[name](np.random.default_rng(0), n=20_000)

    def time_solve(self, name):
        kantor.solve(*self.problem)

    def peakmem_solve(self, name):
        kantor.solve(*self.problem)
