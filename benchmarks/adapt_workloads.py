"""Pairs of domains, as ``(X, y, X_target, y_target)``."""

import numpy as np
from sklearn.datasets import make_moons

from . import datasets

OFFICE = ("caltech", "amazon", "webcam", "dslr")


def office(source, target):
    data = datasets.load("office_caltech_surf")
    return (
        datasets.office(source),
        data[f"y_{source}"],
        datasets.office(target),
        data[f"y_{target}"],
    )


def digits(step=1):
    """USPS to MNIST, with every `step`-th image."""
    data = datasets.load("usps_mnist")
    usps, mnist = datasets.digits()
    return tuple(a[::step] for a in (usps, data["y_usps"], mnist, data["y_mnist"]))


def moons(rng, n, m, degrees=30):
    """Two moons, and another sample of them rotated about their centre."""
    (x, y), (z, labels) = (
        make_moons(count, noise=0.1, random_state=rng.integers(2**31)) for count in (n, m)
    )
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    centre = [0.5, 0.25]
    return x - centre, y, (z - centre) @ [[cos, sin], [-sin, cos]], labels


def blobs(rng, n, m, d, classes=5):
    """Gaussian classes, stretched and shifted in the target."""
    centres = rng.normal(size=(classes, d)) * 4 / d**0.5
    y, labels = rng.integers(classes, size=n), rng.integers(classes, size=m)
    x, z = (centres[codes] + rng.normal(size=(len(codes), d)) for codes in (y, labels))
    return x, y, z * rng.uniform(0.7, 1.5, d) + 1, labels


PAIRS = {
    "Amazon to Webcam, 958 x 295, d=800": lambda _: office("amazon", "webcam"),
    "USPS to MNIST, 600 x 667, d=256": lambda _: digits(3),
    "moons, 500 x 600, d=2": lambda rng: moons(rng, 500, 600),
}
LARGE_PAIRS = {"Caltech to Amazon, 1123 x 958, d=800": lambda _: office("caltech", "amazon")}


def new_points(rng, x, count=100_000):
    """Unseen points, each about half way from a source point to independent noise."""
    return x[rng.integers(len(x), size=count)] / 2 + x.std(0) * rng.normal(size=(count, x.shape[1]))
