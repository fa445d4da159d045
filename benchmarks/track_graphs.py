"""asv benchmarks of W1 on graphs and trees."""

import numpy as np

from kantor import graphs

from . import graph_workloads as workloads


class Graphs:
    params = (list(workloads.GRAPHS), [10, None])
    param_names = ["graph", "support"]

    def setup(self, name, support):
        self.problem = workloads.problem(np.random.default_rng(0), name, 5000, support)

    def time_solve(self, name, support):
        graphs.solve_graph(*self.problem)


class LargeGraph:
    def setup(self):
        self.problem = workloads.problem(np.random.default_rng(0), "lattice", 100_000, 1000)

    def peakmem_solve(self):
        graphs.solve_graph(*self.problem)


class Trees:
    def setup(self):
        self.problem = workloads.tree_problem(np.random.default_rng(0), 10_000, (100,))

    def time_distance(self):
        graphs.tree_wasserstein(*self.problem)
