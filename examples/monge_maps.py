"""Fit four maps, apply them to new points, and quantise a cloud."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from kantor import geometry, plot


def main(path):
    rng = np.random.default_rng(0)
    figure = Figure(figsize=(16, 4), layout="constrained")
    *panels, line, quantised = figure.subplots(1, 5)
    x, new, z = rng.normal(size=(1000, 2)), rng.normal(size=(40, 2)), rng.normal(size=(1000, 2))
    y = np.column_stack([6 + 0.4 * z[:, 0] + 0.4 * z[:, 1] ** 2, 1.5 * z[:, 1]])
    maps = {
        "Gaussian": geometry.gaussian_map(x.mean(0), np.cov(x.T), y.mean(0), np.cov(y.T)),
        "barycentric": geometry.barycentric_map(x, y),
        "entropic": geometry.entropic_map(x, y, epsilon=0.1),
    }
    for ax, (title, move) in zip(panels, maps.items(), strict=True):
        ax.scatter(*y.T, s=2, color="0.8")
        plot.plan_lines(np.eye(len(new)), new, move(new), ax=ax, linewidth=0.3).set_title(title)

    grid = np.linspace(-3, 3, 200)
    line.plot(grid, geometry.line_map(x[:, 0], y[:, 0])(grid))
    line.set_title("first coordinate, on a line")

    points, weights, error = geometry.quantise(y, 15, rng=0)
    quantised.scatter(*y.T, s=2, color="0.8")
    quantised.scatter(*points.T, s=1000 * weights)
    quantised.set_title(f"15 atoms, W2 error {error:.2f}")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "monge_maps.png"))
