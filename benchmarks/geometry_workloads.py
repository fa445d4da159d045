"""Barycenter problems and two-sample tests, shared by the comparisons and asv."""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from . import datasets


def bumps(count, bins, epsilon, rng):
    """Mixtures of two Gaussians on [0, 1], with the squared distance."""
    x = np.linspace(0, 1, bins)
    means, widths = rng.uniform(0.1, 0.9, (2, count, 1)), rng.uniform(0.03, 0.1, (2, count, 1))
    histograms = np.exp(-0.5 * ((x - means) / widths) ** 2).sum(axis=0)
    return histograms / histograms.sum(axis=1, keepdims=True), (x[:, None] - x) ** 2, epsilon


def scattered(count, bins, epsilon, rng):
    """Random masses on random points of a cube."""
    points = rng.random((bins, 3))
    return rng.dirichlet(np.ones(bins), count), cdist(points, points, "sqeuclidean"), epsilon


def shapes(size, epsilon, rng):
    """A disc, a ring, a square and a cross in the unit square."""
    grid = np.indices((size, size)) / (size - 1)
    x, y = np.abs(grid[:, None] - rng.uniform(0.35, 0.65, (2, 4, 1, 1)))
    radius, far, near = np.hypot(x, y), np.maximum(x, y), np.minimum(x, y)
    masks = [
        radius[0] < 0.2,
        np.abs(radius[1] - 0.25) < 0.05,
        far[2] < 0.25,
        (far[3] < 0.3) & (near[3] < 0.06),
    ]
    return np.array([mask / mask.sum() for mask in masks]), epsilon


def photographs(epsilon, rng):
    images = rng.permutation(datasets.load("dotmark")["images256_real"][0])[:4].astype(float)
    return images / images.sum(axis=(1, 2), keepdims=True), epsilon


def clouds(count, size, dims, rng):
    """Stretched Gaussian samples, and a start for their barycenter."""
    samples = rng.normal(size=(count, size, dims)) @ rng.normal(size=(count, dims, dims))
    return list(samples), rng.normal(size=(size, dims))


def gaussians(count, dims, rng):
    factors = rng.normal(size=(count, dims, 2 * dims))
    return rng.normal(size=(count, dims)), factors @ factors.mT / dims


def samples(size, dims, rng):
    return rng.normal(size=(size, dims)), rng.normal(0.1, 1, size=(size, dims))


HISTOGRAMS = {
    "2 x 100 bins, epsilon 1e-2": partial(bumps, 2, 100, 1e-2),
    "3 x 100 bins, epsilon 1e-3": partial(bumps, 3, 100, 1e-3),
    "10 x 500 bins, epsilon 2e-3": partial(bumps, 10, 500, 2e-3),
    "5 x 1000 points, epsilon 1e-2": partial(scattered, 5, 1000, 1e-2),
}
IMAGES = {
    "4 shapes, 32 x 32": partial(shapes, 32, 4e-3),
    "4 shapes, 128 x 128": partial(shapes, 128, 2e-3),
    "4 shapes, 256 x 256": partial(shapes, 256, 2e-3),
    "4 photographs, 256 x 256": partial(photographs, 2e-3),
}
CLOUDS = {
    "3 x 50, d=2": partial(clouds, 3, 50, 2),
    "4 x 300, d=2": partial(clouds, 4, 300, 2),
    "3 x 1000, d=5": partial(clouds, 3, 1000, 5),
}
LINES = {"5 x 1000": partial(clouds, 5, 1000, 1)}
GAUSSIANS = {
    "3, d=2": partial(gaussians, 3, 2),
    "100, d=5": partial(gaussians, 100, 5),
    "10, d=64": partial(gaussians, 10, 64),
}
SAMPLES = {"200, d=2": partial(samples, 200, 2), "200, d=20": partial(samples, 200, 20)}
