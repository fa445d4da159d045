"""Sample a banana-shaped posterior through a triangular map, and check it by quadrature."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import norm

from kantor import geometry, plot


def log_likelihood(x):
    return norm.logpdf(x[:, 1] - x[:, 0] ** 2, -0.5, 0.4)


def main(path):
    posterior = geometry.posterior_map(log_likelihood, [0, 0], np.eye(2), rng=0)
    line = np.linspace(-5, 5, 251)
    grid = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
    density = np.exp(log_likelihood(grid) + norm.logpdf(grid).sum(axis=1))
    print(posterior, f"by quadrature {np.log(density.sum() * (line[1] - line[0]) ** 2):.4f}")

    figure = Figure(figsize=(10, 5), layout="constrained")
    left, right = figure.subplots(1, 2)
    prior = np.random.default_rng(1).normal(size=(60, 2))
    plot.plan_lines(np.eye(60), prior, posterior(prior), ax=left).set_title("prior to posterior")
    right.scatter(*posterior.sample(3000, rng=2).T, s=2, color="C1")
    right.contour(line, line, density.reshape(251, 251), colors="k", linewidths=0.6)
    right.set(title="samples, and the true density", xlim=(-3, 3), ylim=(-2.5, 3.5))
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "banana_posterior.png"))
