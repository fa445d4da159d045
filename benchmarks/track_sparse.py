"""asv benchmarks of transport on sparse costs."""

from functools import partial

import kantor

from .exact_workloads import SPARSE
from .tracked import Tracked, seeded


class Exact(Tracked):
    params = ["random pairs, uniform", "neighbours, d=2, weighted", "banded, weighted"]
    param_names = ["problem"]

    def setup(self, name):
        self.run = partial(kantor.solve, *SPARSE[name](seeded(), n=10_000))


class Entropic(Tracked):
    def setup(self):
        problem = SPARSE["random pairs, weighted"](seeded(), n=10_000)
        self.run = partial(kantor.solve, *problem, epsilon=0.05)
