"""Documents, kernels and searches as jobs of `layers`. The size is the number of items."""

from collections import Counter
from functools import partial

import numpy as np
import ot
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform

from kantor.kernels import SlicedKernel
from kantor.neighbors import WassersteinNeighbors
from kantor.text import SupervisedWordMover, WordMover

from .jobs import Job
from .pairwise import as_clouds, pot_exact

ITEMS = (10, 100, 1000)
WORDS = 20_000
QUERIES = 3


class Corpus:
    """Documents on four topics, with Zipf's frequencies. The first few are the queries."""

    def __init__(self, rng, count, length=20):
        self.table = rng.normal(size=(WORDS, 50)).astype(np.float32)
        self.words = [f"word{k}" for k in range(WORDS)]
        self.vectors = dict(zip(self.words, self.table, strict=True))
        self.labels = np.arange(count + QUERIES) % 4
        ids = [
            (rng.zipf(1.2, rng.integers(length // 2, 2 * length)) + 5 * topic) % WORDS
            for topic in self.labels
        ]
        self.tokens = [[self.words[k] for k in document] for document in ids]
        self.rows = sparse.csr_array(np.array([np.bincount(k, minlength=WORDS) for k in ids]))

    def cloud(self, tokens):
        counts = Counter(tokens)
        points = np.array([self.vectors[word] for word in counts])
        return points, np.array(list(counts.values())) / len(tokens)


def all_pairs(clouds):
    return np.array([[pot_exact(*x, *y) for y in clouds[QUERIES:]] for x in clouds[:QUERIES]])


def pruned_search(clouds):
    """Kusner's prefetch and prune: in order of centroid, skipping what a relaxed cost rules out."""
    means = np.array([a @ x for x, a in clouds])
    found = []
    for (x, a), apart in zip(clouds, cdist(means[:QUERIES], means[QUERIES:]), strict=False):
        best = [np.inf] * 5
        for k in apart.argsort():
            if apart[k] >= best[-1]:
                break
            y, b = clouds[QUERIES + k]
            cost = cdist(x, y)
            if max(a @ cost.min(axis=1), b @ cost.min(axis=0)) < best[-1]:
                exact = ot.emd2(a, b, cost, check_marginals=False, center_dual=False)
                best = sorted([*best, exact])[:5]
        found.append(best)
    return found


def word_mover(rng, count, *, form, is_search):
    corpus = Corpus(rng, count)
    mover = WordMover(corpus.vectors)
    documents = corpus.rows if form == "sparse rows" else corpus.tokens
    if form == "sparse rows":
        mover = WordMover(corpus.table)
    elif form == "tokens and a table":
        mover = WordMover(corpus.table, vocabulary=corpus.words)
    queries, items = documents[:QUERIES], documents[QUERIES:]

    def clouds():
        if form == "sparse rows":
            return as_clouds(documents, corpus.table)
        return list(map(corpus.cloud, documents))

    if is_search:
        return lambda: mover.fit(items).kneighbors(queries)[0], lambda: pruned_search(clouds())
    return partial(mover.pairwise, queries, items), lambda: all_pairs(clouds())


def flows(rng, length):
    corpus = Corpus(rng, 0, length)
    mover, pair = WordMover(corpus.vectors), corpus.tokens[:2]

    def by_hand():
        (x, a), (y, b) = map(corpus.cloud, pair)
        sources, targets = (list(Counter(tokens)) for tokens in pair)
        plan = ot.emd(a, b, cost := cdist(x, y))
        moves = zip(*plan.nonzero(), strict=True)
        found = [(sources[i], targets[j], plan[i, j], cost[i, j]) for i, j in moves]
        return sorted(found, key=lambda flow: -flow[2])

    calls = partial(mover.flows, *pair), by_hand
    return [lambda call=call: sum(flow[2] * flow[3] for flow in call()) for call in calls]


def supervised(rng, count):
    """The peer only solves as many pairs, for their plans and potentials, and learns nothing."""
    corpus = Corpus(rng, count - QUERIES)
    model = SupervisedWordMover(corpus.vectors, steps=20, rng=0)
    clouds = list(map(corpus.cloud, corpus.tokens))
    pairs = model.steps * min(model.batch_size, count) * min(model.candidates, count - 1)

    def solves():
        for first, second in rng.integers(count, size=(pairs, 2)):
            (x, a), (y, b) = clouds[first], clouds[second]
            cost = cdist(x, y, "sqeuclidean")
            ot.emd(a, b, cost, log=True, check_marginals=False, center_dual=False)
        return model.steps

    return lambda: len(model.fit(corpus.tokens, corpus.labels).loss_curve_), solves


def point_sets(rng, count, sizes):
    return [rng.normal(size=(n, 3)) + rng.normal(size=3) for n in rng.integers(*sizes, count)]


def neighbours(rng, count):
    sets = point_sets(rng, count + QUERIES, (10, 40))
    clouds = [(x, np.full(len(x), 1 / len(x))) for x in sets]
    search = WassersteinNeighbors(p=1)
    return (
        lambda: search.fit(sets[QUERIES:]).kneighbors(sets[:QUERIES])[0],
        partial(pruned_search, clouds),
    )


def kernel(rng, count, *, is_ragged):
    """Sets of one size need no solver: their sorted projections are vectors."""
    count = count // 5 if is_ragged else count
    sets = point_sets(rng, count, (10, 40) if is_ragged else (25, 26))
    lines = ot.sliced.get_random_projections(3, 128, 0)

    def by_sorting():
        vectors = np.sort(lines.T @ np.array(sets).mT).reshape(count, -1)
        products = vectors @ vectors.T / vectors.shape[1]
        return np.exp(2 * products - products.diagonal() - products.diagonal()[:, None])

    def by_pot():
        distance = partial(ot.sliced_wasserstein_distance, projections=lines)
        distances = pdist(np.c_[:count], lambda i, j: distance(sets[int(i[0])], sets[int(j[0])]))
        return np.exp(-(squareform(distances) ** 2))

    model = SlicedKernel(gamma=1, projections=lines.T)
    return partial(model.fit_transform, sets), by_pot if is_ragged else by_sorting


TEXT = [
    *(
        Job(f"`{call}`, {form}", peer, partial(word_mover, form=form, is_search=is_search), ITEMS)
        for call, peer, is_search in [
            ("pairwise", "a loop over POT", False),
            ("kneighbors", "the same, pruned", True),
        ]
        for form in ("tokens", "tokens and a table", "sparse rows")
    ),
    Job("`flows`, by length", "POT", flows, (10, 100, 1000)),
    Job("`SupervisedWordMover.fit`", "its solves in POT", supervised, ITEMS),
]
SEARCHES = [
    Job("`WassersteinNeighbors`", "a pruned loop over POT", neighbours, ITEMS),
    Job(
        "`SlicedKernel`, ragged", "a loop over POT", partial(kernel, is_ragged=True), (10, 30, 300)
    ),
    Job("`SlicedKernel`, one size", "sorting and BLAS", partial(kernel, is_ragged=False), ITEMS),
]
