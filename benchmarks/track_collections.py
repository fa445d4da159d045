"""asv benchmarks of the estimators over collections: neighbours, kernels and text."""

from functools import partial

from kantor.kernels import SlicedKernel
from kantor.neighbors import WassersteinNeighbors
from kantor.text import SupervisedWordMover, WordMover

from . import pairwise_workloads as workloads
from .tracked import Tracked, seeded

CLOUDS = ["300 sets of 5 to 20 points, d = 3", "60 sets of 50 to 150 points, d = 3"]


def corpus(rng, count, words=2000):
    """Word vectors, and labelled lists of tokens that favour the words of their topic."""
    vectors = {f"w{k}": vector for k, vector in enumerate(rng.normal(size=(words, 50)))}
    labels = rng.integers(4, size=count)
    documents = [
        [f"w{k}" for k in (rng.zipf(1.3, rng.integers(10, 60)) + 5 * label) % words]
        for label in labels
    ]
    return vectors, documents, labels


class Neighbors(Tracked):
    params = CLOUDS
    param_names = ["problem"]

    def setup(self, name):
        points, _ = workloads.CLOUDS[name](seeded())
        self.run = lambda: WassersteinNeighbors().fit(points[20:]).kneighbors(points[:20])


class Kernel(Tracked):
    params = CLOUDS
    param_names = ["problem"]

    def setup(self, name):
        self.run = partial(SlicedKernel(rng=0).fit_transform, workloads.CLOUDS[name](seeded())[0])


class Text(Tracked):
    params = ["pairwise", "nearest", "supervised"]
    param_names = ["job"]

    def setup(self, job):
        vectors, documents, labels = corpus(seeded(), 300)
        mover, queries = WordMover(vectors), documents[:20]
        self.run = {
            "pairwise": partial(mover.pairwise, queries, documents),
            "nearest": lambda: mover.fit(documents[20:]).kneighbors(queries),
            "supervised": partial(
                SupervisedWordMover(vectors, steps=10, rng=0).fit, documents, labels
            ),
        }[job]
