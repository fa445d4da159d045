"""MNIST digits (LeCun, Cortes and Burges) under the cost |i - j|^p, as p varies."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.datasets import load
from kantor.classify import WassersteinClassifier
from kantor.losses import OrdinalCost

POWERS = (0.25, 0.5, 1, 2, 4)
SEEDS = 5
ALPHA = 1e-4
EPSILON = 0.02  # of the greatest cost
SHOWN = 4


def run(images, digits, seed):
    """Return each model's accuracy, mean error, and mean prediction for the digit `SHOWN`."""
    X, X_test, y, y_test = train_test_split(images, digits, stratify=digits, random_state=seed)
    pca = PCA(40, random_state=seed).fit(X)
    X, X_test = pca.transform(X), pca.transform(X_test)
    models = {"cross-entropy": LogisticRegression(C=1 / (ALPHA * len(y)), max_iter=1000)}
    for kind, epsilon in {"exact": None, "entropic": EPSILON}.items():
        for p in POWERS:
            cost = OrdinalCost(np.arange(10) / 9, p=p)
            models[f"{kind}, p = {p}"] = WassersteinClassifier(cost, epsilon=epsilon, alpha=ALPHA)
    results = {}
    for name, model in models.items():
        masses = model.fit(X, y).predict_proba(X_test)
        misses = np.abs(masses.argmax(axis=1) - y_test)
        results[name] = [(misses == 0).mean(), misses.mean(), *masses[y_test == SHOWN].mean(axis=0)]
    return results


def main(path):
    data = load("mnist5k")
    runs = [run(data["X"].reshape(-1, 784) / 255, data["y"], seed) for seed in range(SEEDS)]
    means = {name: np.mean([each[name] for each in runs], axis=0) for name in runs[0]}
    print(f"| loss | accuracy | mean error | mass of {SHOWN} on itself |")
    print("| --- | ---: | ---: | ---: |")
    for name, mean in means.items():
        spread = np.std([each[name] for each in runs], axis=0, ddof=1)
        cells = (f"{mean[k]:.3f} ± {spread[k]:.3f}" for k in (0, 1, 2 + SHOWN))
        print(f"| {name} | {' | '.join(cells)} |")

    figure = Figure(figsize=(13, 3.8), layout="constrained")
    *panels, errors = figure.subplots(1, 3)
    for axes, kind in zip(panels, ("exact", "entropic"), strict=True):
        for p in POWERS:
            axes.semilogy(means[f"{kind}, p = {p}"][2:], marker="o", label=f"p = {p}")
        axes.set(title=f"{kind}: mean prediction for a {SHOWN}", xticks=range(10))
        errors.plot(POWERS, [means[f"{kind}, p = {p}"][1] for p in POWERS], "o-", label=kind)
    errors.axhline(means["cross-entropy"][1], color="grey", label="cross-entropy")
    errors.set(title="mean |predicted - true|", xlabel="p")
    panels[0].legend()
    errors.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "ordinal_digits.png"))
