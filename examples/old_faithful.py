"""Compare Gaussian mixtures fitted to Old Faithful, and walk the geodesic between two of them.

The eruption and waiting times are from Azzalini and Bowman (1990), as in R's `datasets`.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats
from sklearn.mixture import GaussianMixture

from kantor import mixtures

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks.datasets import MissingDataError, load

MODELS = [(1, "full"), (2, "spherical"), (2, "diag"), (2, "tied"), (2, "full"), (3, "full")]


def draw_mixture(axes, mixture, data):
    grid = np.stack(np.meshgrid(*[np.linspace(-2.6, 2.6, 150)] * 2), axis=-1)
    density = sum(
        weight * stats.multivariate_normal(mean, covariance).pdf(grid)
        for weight, mean, covariance in zip(*mixture, strict=True)
    )
    axes.scatter(*data.T, s=5, color="0.7")
    axes.contour(grid[..., 0], grid[..., 1], density, levels=[0.01, 0.03, 0.1, 0.2, 0.4])
    axes.set(aspect="equal", xlabel="eruption, standardised", ylabel="wait, standardised")


def draw_table(axes, title, distance, models):
    table = np.array(
        [[distance(first, second) for second in models.values()] for first in models.values()]
    )
    axes.imshow(table, cmap="Blues", vmax=1.8 * table.max(), aspect="auto")
    for (row, col), value in np.ndenumerate(table):
        axes.text(col, row, f"{value:.2f}", ha="center", va="center")
    axes.set_xticks(range(len(models)), models)
    axes.set_yticks(range(len(models)), models)
    axes.set_title(title)


def main(path):
    data = stats.zscore(load("mixtures")["faithful"])
    models = {
        f"{k} {kind}": GaussianMixture(k, covariance_type=kind, n_init=5, random_state=0).fit(data)
        for k, kind in MODELS
    }
    figure = Figure(figsize=(13, 7.5), layout="constrained")
    top, bottom = figure.subfigures(2)
    top.suptitle("The geodesic from one Gaussian to two")
    for axes, t in zip(top.subplots(1, 4), np.linspace(0, 1, 4), strict=True):
        mixture = mixtures.gaussian_mixture_geodesic(models["1 full"], models["2 full"], t)
        draw_mixture(axes, mixture, data)
        travelled = mixtures.gaussian_mixture_distance(models["1 full"], mixture)
        axes.set_title(f"t = {t:.2f}, at distance {travelled:.2f}")
    left, right = bottom.subplots(1, 2)
    draw_table(left, "Mixture Wasserstein distance", mixtures.gaussian_mixture_distance, models)
    draw_table(right, "Composite squared Hellinger distance", mixtures.composite_distance, models)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
    print(f"Wrote {path}")


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else "old_faithful.png"))
    except MissingDataError as error:
        print(f"Skipped: {error}")
