"""Tag the Corel5k images (Duygulu et al. 2002), with costs from GloVe vectors of the tags.

The top-k cost is the mean distance from each of the k likeliest tags to the nearest true one. The
AUC ranks the tags of each image. Every loss is trained for the number of epochs that gives it the
least top-5 cost on a tenth of the training set.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.stats import rankdata

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.datasets import load
from benchmarks.loss_workloads import corel_cost
from kantor.nn import WassersteinLoss

SEEDS = 3
EPOCHS, BATCH, RATE = 20, 100, 0.01
TOP = 20


def cross_entropy(logits, tags):
    return torch.nn.functional.cross_entropy(logits, tags / tags.sum(1, keepdim=True).clamp(min=1))


def criteria(cost):
    exact = WassersteinLoss(cost)
    return {
        "cross-entropy": cross_entropy,
        "exact": exact,
        "epsilon 0.02": WassersteinLoss(cost, epsilon=0.02),
        "epsilon 0.02, relax 1": WassersteinLoss(cost, epsilon=0.02, relax=1),
        "exact + 0.1 cross-entropy": lambda *batch: exact(*batch) + 0.1 * cross_entropy(*batch),
    }


def top_costs(logits, tags, distances):
    nearest = np.where(tags[:, None] > 0, distances[np.argsort(-logits)[:, :TOP]], np.inf).min(2)
    return nearest.mean(axis=0).cumsum() / np.arange(1, TOP + 1)


def auc(logits, tags):
    true = tags.sum(axis=1)
    wins = (rankdata(logits, axis=1) * tags).sum(axis=1) - true * (true + 1) / 2
    return (wins / (true * (tags.shape[1] - true))).mean()


def tagged(data, part):
    X, tags = data[f"X_{part}"], data[f"Y_{part}"]
    return [torch.tensor(array[tags.any(axis=1)]).float() for array in (X, tags)]


def run(data, distances, criterion, seed):
    torch.manual_seed(seed)
    (X, tags), (X_test, tags_test) = tagged(data, "train"), tagged(data, "test")
    held, train = torch.randperm(len(X)).tensor_split([len(X) // 10])
    model = torch.nn.Linear(X.shape[1], tags.shape[1])
    optimiser = torch.optim.Adam(model.parameters(), RATE, weight_decay=1e-5)
    best = np.inf
    for _ in range(EPOCHS):
        for rows in train[torch.randperm(len(train))].split(BATCH):
            optimiser.zero_grad()
            criterion(model(X[rows]), tags[rows]).backward()
            optimiser.step()
        with torch.no_grad():
            score = top_costs(model(X[held]).numpy(), tags[held].numpy(), distances)[4]
            if score < best:
                best, logits = score, model(X_test).numpy()
    return [*top_costs(logits, tags_test.numpy(), distances), auc(logits, tags_test.numpy())]


def main(path):
    data = dict(load("corel5k"))
    cost = corel_cost(data)
    figure = Figure(figsize=(11, 4), layout="constrained")
    curves, bars = figure.subplots(1, 2)
    print("| loss | top-1 cost | top-5 cost | top-20 cost | AUC |\n| --- |" + " ---: |" * 4)
    for name, criterion in criteria(cost).items():
        runs = np.array([run(data, cost.matrix(), criterion, seed) for seed in range(SEEDS)])
        mean, spread = runs.mean(axis=0), runs.std(axis=0, ddof=1)
        cells = (f"{mean[k]:.3f} ± {spread[k]:.3f}" for k in (0, 4, 19, -1))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        curves.errorbar(range(1, TOP + 1), mean[:-1], spread[:-1], label=name)
        bars.errorbar(mean[-1], [name], xerr=spread[-1], marker="o")
    curves.set(title="top-k semantic cost (lower is better)", xlabel="k", xticks=[1, 5, 10, 15, 20])
    curves.legend()
    bars.set(title="AUC (higher is better)")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "corel_tags.png"))
