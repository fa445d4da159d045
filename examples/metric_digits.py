"""Learn a metric between the pixels of scikit-learn's digits, and count the neighbours' errors."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.neighbors import KNeighborsClassifier

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import metric_workloads as workloads

SEEDS = range(100, 108)
STARTS = {"zeros and ones": workloads.digits, "pixel distances": workloads.digits_from_pixels}
PIXELS = [(2, 2), (3, 5), (5, 2), (6, 4)]


def euclidean_error(task):
    model = KNeighborsClassifier().fit(task.train, task.train_labels)
    return 1 - model.score(task.test, task.test_labels)


def main(path):
    figure = Figure(figsize=(12, 5), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=[1, 1.5])
    ax, maps = left.subplots(), right.subplots(len(STARTS), len(PIXELS))
    for (name, make), row, colour in zip(STARTS.items(), maps, ["C0", "C1"], strict=True):
        tasks = [make(np.random.default_rng(seed)) for seed in SEEDS]
        errors, learner = workloads.compare_losses(name, tasks)
        ax.plot(workloads.STAGES, errors.T, color=colour, alpha=0.25)
        ax.plot(workloads.STAGES, errors.mean(axis=0), "o-", color=colour, label=f"from {name}")
        for panel, pixel in zip(row, PIXELS, strict=True):
            image = panel.imshow(learner.cost_.reshape(8, 8, 8, 8)[pixel], vmin=0)
            panel.plot(*pixel[::-1], "r+")
            panel.set(xticks=[], yticks=[])
            right.colorbar(image, ax=panel, location="bottom")
        row[0].set_ylabel(f"from {name}")

    plain = 100 * np.mean([euclidean_error(task) for task in tasks])
    print(f"Euclidean distance between the raw images: {plain:.1f}")
    ax.axhline(plain, color="k", linestyle=":", label="Euclidean, raw images")
    ax.set(ylabel="held-out 5-NN error, %", ylim=0)
    ax.legend()
    right.suptitle("learnt distances from the marked pixel")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "metric_digits.png"))
