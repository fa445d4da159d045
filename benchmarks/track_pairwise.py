"""asv benchmarks of distance matrices and searches."""

import numpy as np

import kantor
from kantor.neighbors import WassersteinNeighbors

from . import pairwise_workloads as workloads

KINDS = {"exact": {}, "entropic": {"epsilon": 5.0}, "sliced": {"projections": 128, "rng": 0}}


class Corpora:
    params = list(workloads.CORPORA)
    param_names = ["corpus"]

    def setup(self, name):
        self.corpus = workloads.CORPORA[name]()

    def time_pairs(self, name):
        corpus = self.corpus
        kantor.pairwise(corpus.test[:20], corpus.train, support=corpus.support, p=1)

    def time_nearest(self, name):
        corpus = self.corpus
        WassersteinNeighbors(support=corpus.support, p=1).fit(corpus.train).kneighbors(corpus.test)


class CostMatrices:
    params = list(workloads.COSTS)
    param_names = ["problem"]

    def setup(self, name):
        self.cost, self.queries, self.items = workloads.COSTS[name](np.random.default_rng(0))

    def time_pairs(self, name):
        kantor.pairwise(self.queries[:20], self.items, cost=self.cost)

    def time_nearest(self, name):
        WassersteinNeighbors(cost=self.cost).fit(self.items).kneighbors(self.queries)


class Clouds:
    params = (list(workloads.CLOUDS), list(KINDS))
    param_names = ["problem", "kind"]

    def setup(self, name, kind):
        self.points, self.weights = workloads.CLOUDS[name](np.random.default_rng(0))

    def time_pairs(self, name, kind):
        kantor.pairwise(self.points, a=self.weights, **KINDS[kind])

    def peakmem_pairs(self, name, kind):
        self.time_pairs(name, kind)
