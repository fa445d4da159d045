"""asv benchmarks of transport between images."""

from functools import partial

import kantor

from .exact_workloads import textures
from .tracked import Tracked, seeded

COSTS = {
    "squared": {"p": 2},
    "euclidean": {"p": 1},
    "cityblock": {"p": 1, "metric": "cityblock"},
}


class Exact(Tracked):
    params = [(32, 64), tuple(COSTS)]
    param_names = ["size", "cost"]

    def setup(self, size, cost):
        self.run = partial(kantor.solve_grid, *textures(seeded(), size), **COSTS[cost])


class Entropic(Tracked):
    params = list(COSTS)
    param_names = ["cost"]

    def setup(self, cost):
        self.run = partial(kantor.solve_grid, *textures(seeded(), 64), epsilon=8.0, **COSTS[cost])
