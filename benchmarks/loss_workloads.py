"""Batches for the loss over labels: float32 logits, targets and a ground cost."""

from functools import partial

import numpy as np
from scipy.special import softmax

from kantor.losses import EmbeddingCost, LabelTree

from .datasets import load


def corel_cost(data):
    """Distances between the unit word vectors of Corel5k's tags."""
    vectors = data["label_vectors"].astype(float)
    return EmbeddingCost(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def random_batch(rng, labels, tags=None, *, dims=50, p=1, scale=1, batch=256):
    """Targets on `tags` labels each, or dense ones. The mean cost is about 1."""
    cost = EmbeddingCost(rng.normal(size=(labels, dims)) / np.sqrt(2 * dims), p=p)
    if tags is None:
        target = softmax(rng.normal(size=(batch, labels)), axis=1)
    else:
        target = (rng.random((batch, labels)).argsort(axis=1) < tags) / tags
    return np.float32(scale * rng.normal(size=(batch, labels))), np.float32(target), cost


def corel_batch(rng, *, dense=False):
    data = load("corel5k")
    logits = rng.normal(size=(100, 374))
    target = softmax(rng.normal(size=logits.shape), axis=1) if dense else data["Y_train"][::45]
    target = target / target.sum(axis=1, keepdims=True)
    return np.float32(logits), np.float32(target), corel_cost(data)


EXACT = {
    "30 labels, dense": partial(random_batch, labels=30),
    "30 labels, dense, p = 2": partial(random_batch, labels=30, dims=3, p=2),
    "100 labels, dense": partial(random_batch, labels=100),
    "100 labels, dense, p = 2": partial(random_batch, labels=100, dims=3, p=2),
    "100 labels, 10 tags": partial(random_batch, labels=100, tags=10),
    "Corel5k, 374 labels": corel_batch,
    "1,000 labels, 3 tags": partial(random_batch, labels=1000, tags=3),
    "1,000 labels, 5 tags, confident": partial(random_batch, labels=1000, tags=5, dims=8, scale=4),
}

#: Each with its epsilon.
SPARSE = {f"Corel5k tags, epsilon {e}": (corel_batch, e) for e in (0.02, 0.05, 0.1)}
DENSE = {
    **{f"Corel5k cost, epsilon {e}": (partial(corel_batch, dense=True), e) for e in (0.02, 0.1, 1)},
    "30 labels, epsilon 0.05": (partial(random_batch, labels=30), 0.05),
    "100 labels, d = 3, epsilon 0.05": (partial(random_batch, labels=100, dims=3), 0.05),
    "1,000 labels, epsilon 0.1": (partial(random_batch, labels=1000, batch=64), 0.1),
}

#: The shapes of logits whose targets are class indices, with the labels on axis 1.
CLASSES = [(32, 10), (8192, 10), (256, 1000), (4, 2, 256, 256), (8, 21, 128, 128), (2, 150, 64, 64)]


def class_batch(rng, shape):
    cost = EmbeddingCost(rng.normal(size=(shape[1], 8)))
    target = rng.integers(shape[1], size=shape[:1] + shape[2:])
    return rng.standard_normal(shape, np.float32), target, cost


LABELS, FEATURES, BATCH = 100_000, 256, 256


def taxonomy(rng, branches):
    """A complete tree over the labels, which are in no order along its leaves."""
    inner = -(-(LABELS - 1) // (branches - 1))
    parents = (np.arange(inner + LABELS) - 1) // branches
    return LabelTree(parents, rng.uniform(0.5, 1, len(parents)), inner + rng.permutation(LABELS))


def embeddings(rng, dims):
    return EmbeddingCost(rng.normal(size=(LABELS, dims)) / np.sqrt(2 * dims))


#: Each with its epsilon.
EXTREME = {
    "embeddings, d = 50": (partial(embeddings, dims=50), None),
    "embeddings, d = 256": (partial(embeddings, dims=256), None),
    "embeddings, d = 50, epsilon 0.02": (partial(embeddings, dims=50), 0.02),
    "tree, 10 branches": (partial(taxonomy, branches=10), None),
    "tree, binary": (partial(taxonomy, branches=2), None),
}


def extreme_tags(rng):
    """From one to five labels for each example, padded with -100."""
    tags = rng.integers(LABELS, size=(BATCH, 5))
    return np.where(np.arange(5) < rng.integers(1, 6, (BATCH, 1)), tags, -100)
