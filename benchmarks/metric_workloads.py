"""Labelled histograms to learn metrics from, for the examples, the comparisons and asv.

In each planted task the class shows in a few directions, and noise moves mass along the others.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

from kantor.losses import LabelTree
from kantor.metric_learning import (
    EditMetric,
    GraphMetric,
    GroundMetricLearner,
    MatrixMetric,
    TreeMetric,
)
from kantor.neighbors import WassersteinNeighbors

STAGES = ["start", "difference", "softmax"]


class Task(NamedTuple):
    structure: Any
    train: Any
    train_labels: np.ndarray
    test: Any
    test_labels: np.ndarray


def split(structure, histograms, labels, size):
    return Task(structure, histograms[:size], labels[:size], histograms[size:], labels[size:])


def error(task, structure, neighbours=5):
    """The share of held-out histograms that their nearest training ones outvote."""
    search = WassersteinNeighbors(neighbours, cost=structure.matrix()).fit(task.train)
    votes = task.train_labels[search.kneighbors(task.test)[1]]
    return np.mean(stats.mode(votes, axis=1).mode != task.test_labels)


def compare_losses(name, tasks):
    """Print and return the errors in percent, by task and stage. Also return the last learner."""
    errors = []
    for task in tasks:
        learners = [
            GroundMetricLearner(task.structure, loss=loss).fit(task.train, task.train_labels)
            for loss in STAGES[1:]
        ]
        structures = [task.structure, *(learner.structure_ for learner in learners)]
        errors.append([100 * error(task, structure) for structure in structures])
    errors = np.array(errors)
    for stage, column in zip(STAGES, errors.T, strict=True):
        wins = np.count_nonzero(column < errors[:, 0])
        print(
            f"{name}, {stage}: {column.mean():.1f} ± {column.std(ddof=1):.1f}, "
            f"lower than at the start in {wins} of {len(column)}",
            flush=True,
        )
    return errors, learners[-1]


def digits(rng, size=500, held_out=1297):
    """scikit-learn's 8 by 8 digits, starting with all pixels at distance 1."""
    images, labels = load_digits(return_X_y=True)
    chosen = rng.permutation(len(images))[: size + held_out]
    return split(MatrixMetric(64), images[chosen], labels[chosen], size)


def digits_from_pixels(rng, size=500, held_out=1297):
    """The same, starting from the distances between the pixels."""
    pixels = np.indices((8, 8)).reshape(2, -1).T
    return digits(rng, size, held_out)._replace(structure=MatrixMetric(cdist(pixels, pixels)))


def counts_by_group(rng, groups, size, classes, draws, concentration):
    """A class fixes the mass of each group of bins; each item spreads that in its own way."""
    labels = rng.integers(classes, size=size)
    profiles = rng.dirichlet(np.full(groups.max() + 1, concentration), classes)
    spread = rng.gamma(0.15, size=(size, len(groups))) + 1e-9
    spread /= spread @ (groups[:, None] == groups)
    return rng.multinomial(draws, profiles[labels][:, groups] * spread), labels


def blocks(rng, size=200, held_out=400):
    """64 bins in 8 hidden groups, and no structure to start from."""
    histograms, labels = counts_by_group(rng, np.arange(64) // 8, size + held_out, 4, 200, 6)
    return split(MatrixMetric(64), histograms, labels, size)


def tree(rng, size=200, held_out=400):
    """A binary tree of 64 leaves. Only the masses of its 8 subtrees at depth 3 tell the class."""
    histograms, labels = counts_by_group(rng, np.arange(64) // 8, size + held_out, 4, 200, 6)
    parents = (np.arange(127) - 1) // 2
    return split(TreeMetric(LabelTree(parents)), histograms, labels, size)


def graph(rng, size=200, held_out=400):
    """An 8 by 8 lattice. Only the masses of its 4 stripes, each 2 rows high, tell the class."""
    histograms, labels = counts_by_group(rng, np.arange(64) // 16, size + held_out, 4, 200, 10)
    line = sparse.eye_array(8, k=1)
    return split(GraphMetric(sparse.kronsum(line, line)), histograms, labels, size)


def strings(rng, size=120, held_out=240):
    """Single words. A class has its own consonants; vowels are redrawn and inserted at random."""
    vowels, consonants = list("aeiou"), list("bdgkt")
    stems = rng.choice(consonants, (6, 4))
    labels = rng.integers(len(stems), size=size + held_out)
    words = [
        "".join(letter + "".join(rng.choice(vowels, rng.integers(4))) for letter in stem)
        for stem in np.where(
            rng.random((len(labels), 4)) < 0.05,
            rng.choice(consonants, (len(labels), 4)),
            stems[labels],
        )
    ]
    structure = EditMetric(words, alphabet=vowels + consonants)
    return split(structure, sparse.eye_array(len(words), format="csr"), labels, size)


TASKS = {
    "digits": digits,
    "digits, from pixel distances": digits_from_pixels,
    "hidden groups": blocks,
    "tree": tree,
    "graph": graph,
    "strings": strings,
}
