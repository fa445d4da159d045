"""Classes on a lattice, whose training labels are often a neighbour's (Frogner et al. 2015).

The score is the lattice distance from the predicted class to the true one, on clean test labels.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression

from kantor.classify import WassersteinClassifier
from kantor.losses import EmbeddingCost

SIDES = (3, 5, 7)
NOISE = (0.1, 0.3, 0.5, 0.7, 0.9)
SEEDS = 5
TRAIN, TEST = 20, 100  # examples of each class
SPREAD = 0.2
ALPHA = 1e-5
EPSILONS = {"exact": None, "epsilon 0.3": 0.3}
LOSSES = ("cross-entropy", *EPSILONS)


def sample(rng, sites, count):
    classes = np.arange(len(sites)).repeat(count)
    return sites[classes] + SPREAD * rng.normal(size=(len(classes), 2)), classes


def errors(side, noise, seed):
    rng = np.random.default_rng([side, seed])
    sites = np.indices((side, side)).reshape(2, -1).T - (side - 1) / 2
    cost = EmbeddingCost(sites)
    distances = cost.matrix()
    (X, y), (X_test, y_test) = sample(rng, sites, TRAIN), sample(rng, sites, TEST)
    neighbours = (np.isclose(distances[y], 1) * rng.random((len(y), len(sites)))).argmax(axis=1)
    noisy = np.where(rng.random(len(y)) < noise, neighbours, y)
    models = [
        LogisticRegression(C=1 / (ALPHA * len(y)), max_iter=5000),
        *(
            WassersteinClassifier(cost, classes=range(len(sites)), epsilon=epsilon, alpha=ALPHA)
            for epsilon in EPSILONS.values()
        ),
    ]
    return [distances[model.fit(X, noisy).predict(X_test), y_test].mean() for model in models]


def main(path):
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    print(f"| lattice | noise | {' | '.join(LOSSES)} |\n| --- |" + " ---: |" * 4)
    for axes, side in zip(figure.subplots(1, len(SIDES), sharey=True), SIDES, strict=True):
        runs = np.array([[errors(side, noise, seed) for noise in NOISE] for seed in range(SEEDS)])
        means, spreads = runs.mean(axis=0), runs.std(axis=0, ddof=1)
        for noise, *columns in zip(NOISE, means, spreads, strict=True):
            cells = (f"{mean:.3f} ± {spread:.3f}" for mean, spread in zip(*columns, strict=True))
            print(f"| {side} x {side} | {noise} | {' | '.join(cells)} |", flush=True)
        for k, name in enumerate(LOSSES):
            axes.errorbar(NOISE, means[:, k], spreads[:, k], marker="o", capsize=3, label=name)
        axes.set(title=f"{side} x {side} classes", xlabel="share of labels moved to a neighbour")
    figure.axes[0].set_ylabel("mean distance to the true class")
    figure.axes[0].legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "noisy_lattice.png"))
