"""Accuracy beside Table 3 of Courty, Flamary, Tuia and Rakotomamonjy (TPAMI 2017).

Each run draws 20 source points a class (8 of DSLR), transports them to the whole target, chooses
parameters on half of the target, and scores the nearest neighbour on the other half. The paper
tries 0.001 to 1000 for each parameter, and does not say how it scales the cost. Here the grid is
smaller, and in units of the largest cost, but for the Laplacian's strength, which has no unit.
"""

import itertools

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from benchmarks import adapt_workloads as workloads
from benchmarks.datasets import MissingDataError, load
from kantor.adapt import AdaptedClassifier, JDOTClassifier, TransportAdapter

METHODS = ("1NN", "OT-exact", "OT-IT", "OT-Laplace", "OT-LpLq", "OT-GL")
PUBLISHED_OFFICE = {
    ("caltech", "amazon"): (20.54, 30.54, 37.75, 38.96, 48.21, 44.17),
    ("caltech", "webcam"): (18.94, 23.77, 31.32, 31.13, 38.61, 38.94),
    ("caltech", "dslr"): (19.62, 26.62, 34.50, 36.88, 39.62, 44.50),
    ("amazon", "caltech"): (22.25, 29.43, 31.65, 33.12, 35.99, 34.57),
    ("amazon", "webcam"): (23.51, 25.56, 30.40, 30.33, 35.63, 37.02),
    ("amazon", "dslr"): (20.38, 25.50, 27.88, 27.75, 36.38, 38.88),
    ("webcam", "caltech"): (19.29, 25.87, 31.63, 31.37, 33.44, 35.98),
    ("webcam", "amazon"): (23.19, 27.40, 37.79, 37.17, 37.33, 39.35),
    ("webcam", "dslr"): (53.62, 76.50, 80.00, 80.62, 81.38, 84.00),
    ("dslr", "caltech"): (23.97, 27.30, 29.88, 31.10, 31.65, 32.38),
    ("dslr", "amazon"): (27.10, 29.08, 32.77, 33.06, 37.06, 37.17),
    ("dslr", "webcam"): (51.26, 65.70, 72.52, 76.16, 74.97, 81.06),
}
PUBLISHED_DIGITS = {
    ("usps", "mnist"): (39.00, 50.67, 53.66, 57.42, 60.15, 57.85),
    ("mnist", "usps"): (58.33, 49.26, 64.73, 64.72, 68.07, 69.96),
}


def grids(unit):
    """The adapters that each method may choose from."""
    pairs = [
        {"epsilon": epsilon * unit, "strength": strength * unit}
        for epsilon, strength in itertools.product((0.01, 0.1), (0.01, 0.1, 1))
    ]
    return [
        [None],
        [TransportAdapter(penalty=None, epsilon=None)],
        [TransportAdapter(penalty=None, epsilon=epsilon * unit) for epsilon in (0.01, 0.1, 1)],
        [TransportAdapter(penalty="laplacian", strength=strength) for strength in (1e2, 1e3, 1e4)],
        [TransportAdapter(penalty="lp_l1", **pair) for pair in pairs],
        [TransportAdapter(penalty="group_lasso", **pair) for pair in pairs],
    ]


def hits(adapter, x, y, z, labels):
    moved = x if adapter is None else adapter.fit(x, y, X_target=z).transform(x)
    return y[euclidean_distances(z, moved, squared=True).argmin(axis=1)] == labels


def one_run(rng, per_class, x, y, z, labels):
    kept = np.concatenate([rng.permutation(np.flatnonzero(y == c))[:per_class] for c in range(10)])
    validation, test = np.split(rng.permutation(len(z)), [len(z) // 2])
    x, y = x[kept], y[kept]
    for grid in grids(euclidean_distances(x, z, squared=True).max()):
        tried = [hits(adapter, x, y, z, labels) for adapter in grid]
        yield 100 * max(tried, key=lambda right: right[validation].mean())[test].mean()


def print_row(name, ours, published):
    cells = (f"{own:.1f} ({theirs:.1f})" for own, theirs in zip(ours, published, strict=True))
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def table(published, pair_of, rng, runs):
    rows = []
    for (source, target), theirs in published.items():
        pair, per_class = pair_of(source, target), 8 if source == "dslr" else 20
        rows.append(np.mean([list(one_run(rng, per_class, *pair)) for _ in range(runs)], axis=0))
        print_row(f"{source} to {target}", rows[-1], theirs)
    # The mean that the paper prints is above that of its own rows, so the rows are used.
    means = np.mean(rows, axis=0), np.mean(list(published.values()), axis=0)
    print_row("**mean**", *means)
    return means


def digits(source, _target):
    x, y, z, labels = workloads.digits()
    return (x, y, z, labels) if source == "usps" else (z, labels, x, y)


def protocol(seed, runs=10):
    print(f"\nAccuracy in %, with the paper's in brackets\n\n| pair | {' | '.join(METHODS)} |")
    print(f"| --- |{' ---: |' * len(METHODS)}")
    rng = np.random.default_rng(seed)
    try:
        ours, theirs = table(PUBLISHED_OFFICE, workloads.office, rng, runs)
        table(PUBLISHED_DIGITS, digits, rng, runs)
    except MissingDataError as error:
        print(f"| skipped: {error} |")
    else:
        assert (ours > theirs - 1.5).all(), "an Office-Caltech mean is 1.5 under the paper's"


def whole_pairs():
    yield "Office-Caltech SURF", [workloads.office(*pair) for pair in PUBLISHED_OFFICE]
    for source, target in PUBLISHED_DIGITS:
        yield f"{source} to {target}", [digits(source, target)]
    data = load("office_googlenet")
    domains = [(data[f"X_{name}"], data[f"y_{name}"]) for name in ("amazon", "dslr", "webcam")]
    pairs = [(*source, *target) for source, target in itertools.permutations(domains, 2)]
    yield "Office GoogleNet", pairs
    yield "the same, with other class proportions", [thinned(*pair) for pair in pairs]


def thinned(x, y, z, labels):
    kept = (labels % 2 == 0) | (np.arange(len(z)) % 5 == 0)
    return x, y, z[kept], labels[kept]


def defaults(_seed):
    """All points and no tuning, with the number of pairs on which adaptation does harm."""
    print('\n| data | no adaptation | exact | default | relax="auto" | JDOT | pairs harmed |')
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    options = ({"penalty": None, "epsilon": None}, {}, {"relax": "auto"})
    models = [AdaptedClassifier(adapter=TransportAdapter(**option)) for option in options]
    models.append(JDOTClassifier())

    def scores(x, y, z, labels):
        adapted = (model.fit(x, y, X_target=z).score(z, labels) for model in models)
        return hits(None, x, y, z, labels).mean(), *adapted

    try:
        for name, pairs in whole_pairs():
            rows = np.array([scores(*pair) for pair in pairs])
            means = " | ".join(f"{100 * mean:.1f}" for mean in rows.mean(axis=0))
            print(f"| {name} | {means} | {(rows[:, 1:] < rows[:, :1]).sum(axis=0)} |", flush=True)
    except MissingDataError as error:
        print(f"| skipped: {error} |")


SUITES = {"adapt-accuracy": protocol, "adapt-defaults": defaults}
