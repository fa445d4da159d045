"""Distance matrices and searches beside a loop over POT, which is timed on a sample of pairs."""

import time
from functools import partial

import numpy as np
import ot
from scipy import sparse, special
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import kantor
from benchmarks import pairwise_workloads as workloads
from kantor.neighbors import WassersteinNeighbors
from kantor.text import SupervisedWordMover, WordMover

from .timing import Table

SAMPLE_SECONDS = 1.0


def pot_exact(x, a, y, b, p=1):
    """The leanest loop: SciPy's distances, and none of POT's optional work."""
    cost = cdist(x, y, "euclidean" if p == 1 else "sqeuclidean")
    return ot.emd2(a, b, cost, numItermax=10**9, check_marginals=False, center_dual=False) ** (
        1 / p
    )


def pot_objective(x, a, y, b, epsilon):
    cost = cdist(x, y, "sqeuclidean")
    # POT stops on the L2 norm of the marginals' error; this bounds its L1 norm by 1e-6.
    plan = ot.sinkhorn(a, b, cost, epsilon, numItermax=10**5, stopThr=1e-6 / len(b) ** 0.5)
    return np.vdot(plan, cost + epsilon * np.log(plan.clip(1e-300) / np.outer(a, b)))


def sample(distance, xs, ys, seed):
    """Return the seconds per pair, and the places and values of random pairs."""
    rng = np.random.default_rng(seed)
    places = rng.integers([len(xs), len(ys)], size=(50_000, 2)).tolist()
    places = [(row, col) for row, col in places if xs[row] is not ys[col]]
    values = []
    start = time.perf_counter()
    for row, col in places:
        values.append(distance(*xs[row], *ys[col]))
        if time.perf_counter() - start > SAMPLE_SECONDS:
            break
    seconds = (time.perf_counter() - start) / len(values)
    return seconds, tuple(np.transpose(places[: len(values)])), np.array(values)


def as_clouds(rows, support):
    bounds = rows.indptr[1:-1]
    parts = zip(np.split(rows.indices, bounds), np.split(rows.data, bounds), strict=True)
    return [(support[ids], weights / weights.sum()) for ids, weights in parts]


def sample_corpus(corpus, seed):
    """Return POT's time for all test and training pairs, scaled up from the sample, and that."""
    xs, ys = (as_clouds(rows, corpus.support) for rows in (corpus.test, corpus.train))
    seconds, places, values = sample(pot_exact, xs, ys, seed)
    return seconds * len(xs) * len(ys), places, values


def check_matrix(places, values, tolerance, matrix):
    np.testing.assert_allclose(matrix[places], values, tolerance, 1e-7)


def check_neighbours(places, values, found):
    """A sampled pair is among the neighbours, at its distance, or no nearer than the last."""
    distances, indices = (part[places[0]] for part in found)
    is_found = indices == places[1][:, None]
    np.testing.assert_allclose(distances[is_found], values[is_found.any(axis=1)], 1e-9, 1e-12)
    assert (is_found.any(axis=1) | (values >= distances[:, -1] - 1e-9)).all()


def pairs(seed):
    with Table("All pairs of test and training items", "POT") as table:
        for name, load in workloads.CORPORA.items():
            corpus = load()
            seconds, *known = sample_corpus(corpus, seed)
            run = partial(kantor.pairwise, corpus.test, corpus.train, support=corpus.support, p=1)
            table.add(name, seconds, run, partial(check_matrix, *known, 1e-9))


def search(corpus, threads):
    model = WassersteinNeighbors(5, support=corpus.support, p=1, threads=threads)
    return model.fit(corpus.train).kneighbors(corpus.test)


def nearest(seed):
    with Table("The 5 nearest training items of each test item", "POT") as table:
        for name, load in workloads.CORPORA.items():
            corpus = load()
            seconds, *known = sample_corpus(corpus, seed)
            table.add(name, seconds, partial(search, corpus), partial(check_neighbours, *known))


def collections(seed):
    with Table("All pairs within a collection of weighted point sets", "POT") as table:
        for name, make in workloads.CLOUDS.items():
            xs, a = make(np.random.default_rng(seed))
            items = [(x, weights / weights.sum()) for x, weights in zip(xs, a, strict=True)]
            count, dims = len(xs) * (len(xs) - 1) // 2, xs[0].shape[1]
            run = partial(kantor.pairwise, xs, a=a)

            seconds, *known = sample(partial(pot_exact, p=2), items, items, seed)
            table.add(f"{name}, exact", seconds * count, run, partial(check_matrix, *known, 1e-9))

            entropic = partial(pot_objective, epsilon=dims / 3)
            seconds, (rows, cols), values = sample(entropic, items, items, seed)
            own = np.array([entropic(*item, *item) for item in items])
            check = partial(check_matrix, (rows, cols), values - (own[rows] + own[cols]) / 2, 1e-4)
            table.add(f"{name}, entropic", seconds * count, partial(run, epsilon=dims / 3), check)

            lines = ot.sliced.get_random_projections(dims, 128, seed)
            seconds, *known = sample(partial(pot_sliced, lines=lines), items, items, seed)
            check = partial(check_matrix, *known, 1e-9)
            table.add(f"{name}, sliced", seconds * count, partial(run, projections=lines.T), check)


def pot_sliced(x, a, y, b, lines):
    return ot.sliced_wasserstein_distance(x, y, a, b, projections=lines)


def pot_on_bins(x, a, y, b, cost):
    block = cost[x[:, None], y]
    return ot.emd2(a, b, block, numItermax=10**9, check_marginals=False, center_dual=False)


def pot_objectives(a, others, cost, epsilon):
    """From one histogram to many at once, which POT does with matrix products."""
    rows, cols = a > 0, others.any(axis=0)
    a, others = a[rows], others[:, cols].T
    # POT stops on the L2 norm of all the marginals' errors together.
    options = {"stopThr": 1e-6 / len(others) ** 0.5, "numItermax": 10**5, "log": True}
    log = ot.sinkhorn(a, others, cost[rows][:, cols], epsilon, **options)[1]
    u, v = (log[side].reshape(-1, others.shape[1]) for side in "uv")
    in_b = special.rel_entr(others, v).sum(axis=0)
    return epsilon * (a @ np.log(u / a[:, None]) - in_b)


def costs(seed):
    with Table("200 by 500 histograms under a cost matrix", "POT") as table:
        for name, make in workloads.COSTS.items():
            cost, queries, items = make(np.random.default_rng(seed))
            bins = np.arange(len(cost))
            xs, ys = (as_clouds(sparse.csr_array(rows), bins) for rows in (queries, items))
            seconds, *known = sample(partial(pot_on_bins, cost=cost), xs, ys, seed)
            seconds *= len(xs) * len(ys)
            run = partial(kantor.pairwise, queries, items, cost=cost)
            table.add(f"{name}, exact", seconds, run, partial(check_matrix, *known, 1e-9))
            find = partial(search_under, cost, queries, items)
            table.add(f"{name}, 5 nearest", seconds, find, partial(check_neighbours, *known))

            epsilon = cost.mean() / 10
            a, b = (rows / rows.sum(axis=1, keepdims=True) for rows in (queries, items))
            entropic = partial(pot_objectives, cost=cost, epsilon=epsilon)
            start = time.perf_counter()
            values = np.array([entropic(row, b) for row in a[:5]])
            seconds = (time.perf_counter() - start) / 5 * len(a)
            own = [[entropic(row, row[None])[0] for row in side] for side in (a[:5], b)]
            check = partial(check_matrix, slice(5), values - np.add.outer(*own) / 2, 1e-4)
            table.add(f"{name}, entropic", seconds, partial(run, epsilon=epsilon), check)


def search_under(cost, queries, items, threads):
    return WassersteinNeighbors(5, cost=cost, threads=threads).fit(items).kneighbors(queries)


def supervised(seed):
    print("\n| corpus | 5-NN error of WMD, % | of supervised WMD, % |\n| --- | ---: | ---: |")
    for name in ("Twitter", "BBCSport"):
        vectors, test, train, test_labels, train_labels = workloads.CORPORA[name]()
        plain = make_pipeline(WordMover(vectors), KNeighborsClassifier(metric="precomputed"))
        errors = [
            100 - 100 * model.fit(train, train_labels).score(test, test_labels)
            for model in (plain, SupervisedWordMover(vectors, rng=seed))
        ]
        print(f"| {name} | {errors[0]:.1f} | {errors[1]:.1f} |", flush=True)


SUITES = {
    "pairs": pairs,
    "nearest": nearest,
    "collections": collections,
    "costs": costs,
    "supervised": supervised,
}
