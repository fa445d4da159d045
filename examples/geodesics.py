"""Draw a plan, its longest step, and geodesics between clouds and between images."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import kantor
from kantor import geometry, plot


def main(path):
    rng = np.random.default_rng(0)
    figure = Figure(figsize=(11, 9), layout="constrained")
    axes = figure.subplot_mosaic("AB;CC;DD", height_ratios=[2, 1, 1])
    times = np.linspace(0, 1, 5)

    angles = rng.uniform(0, 2 * np.pi, 300)
    x, y = rng.normal(0, 0.3, (300, 2)), np.column_stack([np.cos(angles), np.sin(angles)])
    plot.plan_lines(kantor.solve_points(x[:50], y[:50]), x[:50], y[:50], ax=axes["A"])
    mean, longest = (kantor.wasserstein(x[:50], y[:50], p=p) for p in (2, np.inf))
    axes["A"].set(title=f"W2 = {mean:.2f}, bottleneck = {longest:.2f}", aspect="equal")
    plot.geodesic(*geometry.interpolate(x, y, times), t=times, ax=axes["C"])

    line = np.linspace(-3, 3, 120)
    a, b = np.exp(-(line**2)), np.exp(-4 * (np.abs(line) - 1.5) ** 2)
    plot.plan_matrix(
        kantor.solve_points(line, line, a / a.sum(), b / b.sum(), epsilon=0.2), ax=axes["B"]
    )

    rows, cols = np.abs(np.indices((64, 64)) - 31.5)
    ring = np.abs(np.hypot(rows, cols) - 24) < 4
    cross = (np.minimum(rows, cols) < 5) & (np.maximum(rows, cols) < 26)
    plot.geodesic(geometry.interpolate_grid(ring, cross, times), t=times, ax=axes["D"])
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "geodesics.png"))
