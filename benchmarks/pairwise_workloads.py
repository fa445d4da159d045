"""Collections to compare and to search, for the comparisons and for asv."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

from . import datasets


class Corpus(NamedTuple):
    """Histograms on a shared support, split into queries and the items that they search."""

    support: np.ndarray
    test: sparse.csr_array
    train: sparse.csr_array
    test_labels: np.ndarray
    train_labels: np.ndarray


def documents(name, split=0):
    """Word counts, with GloVe vectors scaled to unit length."""
    data = datasets.load(f"wmd_{name}")
    vectors = data["vectors"].astype(float)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    shape = len(data["y"]), len(vectors)
    counts = sparse.csr_array((data["counts"], data["indices"], data["indptr"]), shape)
    test, train = data["test"][split], data["train"][split]
    return Corpus(vectors, counts[test], counts[train], data["y"][test], data["y"][train])


def digits():
    """MNIST images as histograms on their pixels."""
    data = datasets.load("mnist5k")
    images, labels = sparse.csr_array(data["X"].reshape(-1, 28 * 28)), data["y"]
    test, train = slice(1, None, 100), slice(0, None, 10)
    return Corpus(datasets.pixels(28), images[test], images[train], labels[test], labels[train])


def clouds(rng, count, least, most, dims):
    """Point sets of uneven sizes, places and spreads, and their weights."""
    sizes = rng.integers(least, most + 1, count)
    points = [rng.normal(rng.normal(size=dims), rng.uniform(0.5, 2), (n, dims)) for n in sizes]
    return points, [rng.uniform(0.05, 1, n) for n in sizes]


def small_digits(rng):
    """scikit-learn's 8 by 8 digits, under a metric near that of their pixels."""
    images = rng.permutation(load_digits().data)
    points = datasets.pixels(8) + rng.normal(0, 0.3, (64, 2))
    return cdist(points, points), images[:200], images[200:700]


def one_way_digits(rng):
    """The same, under costs that are neither symmetric nor obey the triangle inequality."""
    cost, *sides = small_digits(rng)
    return cost * rng.uniform(0.5, 1.5, cost.shape), *sides


def sparse_counts(rng):
    """Counts of 30 draws from 1,000 bins, near one of 10 places."""
    points = rng.normal(size=(1000, 8))
    cost = cdist(points, points)
    odds = np.exp(-2 * cost[rng.integers(10, size=700)])
    counts = rng.multinomial(30, odds / odds.sum(axis=1, keepdims=True))
    return cost, counts[:200], counts[200:]


#: Each gives a cost matrix, 200 queries and 500 items.
COSTS = {
    "digits, a metric": small_digits,
    "digits, one-way costs": one_way_digits,
    "30 draws from 1,000 bins": sparse_counts,
}

CORPORA = {
    "Twitter": lambda: documents("twitter"),
    "BBCSport": lambda: documents("bbcsport"),
    "MNIST": digits,
}

CLOUDS = {
    "300 sets of 5 to 20 points, d = 3": lambda rng: clouds(rng, 300, 5, 20, 3),
    "60 sets of 50 to 150 points, d = 3": lambda rng: clouds(rng, 60, 50, 150, 3),
    "20 sets of 200 to 400 points, d = 32": lambda rng: clouds(rng, 20, 200, 400, 32),
}
