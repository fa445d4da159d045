"""asv benchmarks of distance matrices and searches."""

from functools import partial

import kantor
from kantor.neighbors import WassersteinNeighbors

from . import pairwise_workloads as workloads
from .tracked import Tracked, seeded

KINDS = {"exact": {}, "entropic": {"epsilon": 5.0}, "sliced": {"projections": 128, "rng": 0}}
JOBS = ["pairs", "nearest"]


def over_items(job, queries, items, **ground):
    if job == "pairs":
        return partial(kantor.pairwise, queries[:3], items, **ground)
    return lambda: WassersteinNeighbors(**ground).fit(items).kneighbors(queries[:20])


class Corpora(Tracked):
    params = (list(workloads.CORPORA), JOBS)
    param_names = ["corpus", "job"]

    def setup(self, name, job):
        corpus = workloads.CORPORA[name]()
        self.run = over_items(job, corpus.test, corpus.train, support=corpus.support, p=1)


class CostMatrices(Tracked):
    params = (list(workloads.COSTS), JOBS)
    param_names = ["problem", "job"]

    def setup(self, name, job):
        cost, queries, items = workloads.COSTS[name](seeded())
        self.run = over_items(job, queries, items, cost=cost)


class Clouds(Tracked):
    params = (list(workloads.CLOUDS), list(KINDS))
    param_names = ["problem", "kind"]

    def setup(self, name, kind):
        points, weights = workloads.CLOUDS[name](seeded())
        self.run = partial(kantor.pairwise, points, a=weights, **KINDS[kind])
