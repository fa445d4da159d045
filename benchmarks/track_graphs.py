"""asv benchmarks of W1 on graphs and trees."""

from functools import partial

from kantor import graphs

from . import graph_workloads as workloads
from .tracked import Tracked, seeded


class Graphs(Tracked):
    params = (list(workloads.GRAPHS), [10, None])
    param_names = ["graph", "support"]

    def setup(self, name, support):
        self.run = partial(graphs.solve_graph, *workloads.problem(seeded(), name, 5000, support))


class FewSources(Tracked):
    params = [1, 5]
    param_names = ["sources"]

    def setup(self, sources):
        rng = seeded()
        graph, _, b = workloads.problem(rng, "lattice", 100_000)
        a = workloads.weights(rng, len(b), sources)[0]
        self.run = partial(graphs.graph_wasserstein, graph, a, b)


class LargeGraph(Tracked):
    def setup(self):
        problem = workloads.problem(seeded(), "lattice", 100_000, 1000)
        self.run = partial(graphs.solve_graph, *problem)


class Trees(Tracked):
    def setup(self):
        self.run = partial(
            graphs.tree_wasserstein, *workloads.tree_problem(seeded(), 10_000, (100,))
        )
