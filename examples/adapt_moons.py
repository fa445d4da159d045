"""Classify two moons that have been rotated, with no labels on the rotated ones."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from sklearn.svm import SVC

from kantor.adapt import AdaptedClassifier, JDOTClassifier, MappingAdapter, TransportAdapter

DEGREES = 40
COLOURS = np.array(["tab:blue", "tab:orange"])
MODELS = {
    "exact": AdaptedClassifier(SVC(), TransportAdapter(penalty=None, epsilon=None)),
    "group lasso (the default)": AdaptedClassifier(SVC()),
    "Lp-L1": AdaptedClassifier(SVC(), TransportAdapter(penalty="lp_l1")),
    "Laplacian": AdaptedClassifier(SVC(), TransportAdapter(penalty="laplacian")),
    "relaxed": AdaptedClassifier(SVC(), TransportAdapter(relax="auto")),
    "kernel map": AdaptedClassifier(SVC(), MappingAdapter(kernel="rbf")),
    "JDOT": JDOTClassifier(SVC()),
}


def moons(seed, degrees):
    points, labels = make_moons(300, noise=0.08, random_state=seed)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return (points - [0.5, 0.25]) @ [[cos, sin], [-sin, cos]], labels


def draw(axes, title, model, trained_on, y, target, labels):
    """Show the target in grey, the points that were trained on, and the predicted regions."""
    grid = np.meshgrid(*[np.linspace(-2, 2, 150)] * 2)
    predicted = model.predict(np.stack(grid, axis=-1).reshape(-1, 2)).reshape(grid[0].shape)
    axes.contourf(*grid, predicted, [-0.5, 0.5, 1.5], colors=COLOURS, alpha=0.15)
    axes.scatter(*target.T, s=8, c="0.6")
    axes.scatter(*trained_on.T, s=8, c=COLOURS[y])
    axes.set(title=f"{title}: {model.score(target, labels):.0%}", aspect=1, xticks=[], yticks=[])
    print(axes.get_title())


def main(path):
    (source, y), (target, labels) = moons(0, 0), moons(1, DEGREES)
    figure = Figure(figsize=(13, 7), layout="constrained")
    first, *others = figure.subplots(2, 4).flat
    draw(first, "no adaptation", SVC().fit(source, y), source, y, target, labels)
    for axes, (title, model) in zip(others, MODELS.items(), strict=True):
        model.fit(source, y, X_target=target)
        if isinstance(model, AdaptedClassifier):
            moved = model.adapter_.transform(source)
        else:
            moved = len(source) * model.coupling_.apply(target)
        draw(axes, title, model, moved, y, target, labels)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "moons.png"))
